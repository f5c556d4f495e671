package org.tensorflow.lite;

/** A stand-in: see {@link Interpreter}, which asks for the handle at load and before each run. */
public interface Delegate {
  long getNativeHandle();
}
