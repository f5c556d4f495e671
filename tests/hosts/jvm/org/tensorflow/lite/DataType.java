package org.tensorflow.lite;

/** A stand-in: see {@link Interpreter}. */
public enum DataType {
  FLOAT32,
  INT32
}
