package org.tensorflow.lite;

import java.nio.ByteBuffer;

/** A stand-in: see {@link Interpreter}. */
public interface Tensor {
  DataType dataType();

  int numBytes();

  ByteBuffer asReadOnlyBuffer();
}
