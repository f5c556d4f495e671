package org.tensorflow.lite;

import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A stand-in for the class of this name in LiteRT's Android library, which runs on no desktop. It
 * has the methods that the host uses, with their checks, on the real runtime's C API.
 */
public final class Interpreter implements AutoCloseable {
  public static class Options {
    private final List<Delegate> delegates = new ArrayList<>();

    /** The delegate runs no operator here. It can only fail, by throwing. */
    public Options addDelegate(Delegate delegate) {
      delegates.add(delegate);
      return this;
    }

    /** The stand-in always has one. */
    public Options setNumThreads(int numThreads) {
      return this;
    }
  }

  private record Signature(long index, Map<String, Buffer> inputs, Map<String, Buffer> outputs) {}

  private record Buffer(Pointer handle, DataType dataType, int numBytes) implements Tensor {
    ByteBuffer memory() {
      Pointer start = LiteRt.pointer("GetTensorBufferHostMemory", handle);
      return start.getByteBuffer(0, numBytes).order(ByteOrder.nativeOrder());
    }

    @Override
    public ByteBuffer asReadOnlyBuffer() {
      return memory().asReadOnlyBuffer().order(ByteOrder.nativeOrder());
    }

    void write(Object source) {
      if (source instanceof IntBuffer ints && fits(DataType.INT32, ints.capacity())) {
        memory().asIntBuffer().put(ints);
      } else if (source instanceof FloatBuffer reals && fits(DataType.FLOAT32, reals.capacity())) {
        memory().asFloatBuffer().put(reals);
      } else {
        throw new IllegalArgumentException("Cannot copy " + source + " to " + this);
      }
    }

    private boolean fits(DataType type, int count) {
      return type == dataType && 4 * count == numBytes;
    }
  }

  private static final int CPU = 1;
  private static final int HOST_MEMORY = 1;
  private static final Map<Integer, DataType> TYPES =
      Map.of(1, DataType.FLOAT32, 2, DataType.INT32);
  private static final int TENSOR_TYPE_SIZE = 72; // Of a LiteRtRankedTensorType.
  private static final Pointer ENVIRONMENT = LiteRt.pointer("CreateEnvironment", 0, null);

  private final ByteBuffer content; // LiteRT reads it in place, so it must stay mapped.
  private final List<Delegate> delegates;
  private final Pointer model;
  private final Pointer compiled;
  private final Map<String, Signature> signatures = new LinkedHashMap<>();

  public Interpreter(ByteBuffer byteBuffer, Options options) {
    content = byteBuffer;
    delegates = options.delegates;
    delegates.forEach(Delegate::getNativeHandle);
    Pointer start = Native.getDirectBufferPointer(content);
    model = LiteRt.pointer("CreateModelFromBuffer", ENVIRONMENT, start, (long) content.capacity());
    Pointer settings = LiteRt.pointer("CreateOptions");
    LiteRt.call("SetOptionsHardwareAccelerators", settings, CPU);
    compiled = LiteRt.pointer("CreateCompiledModel", ENVIRONMENT, model, settings);
    LiteRt.destroy("Options", settings);
    for (long i = 0; i < LiteRt.number("GetNumModelSignatures", model); i++) {
      Pointer signature = LiteRt.pointer("GetModelSignature", model, i);
      signatures.put(
          LiteRt.pointer("GetSignatureKey", signature).getString(0),
          new Signature(i, buffers(signature, "Input"), buffers(signature, "Output")));
    }
  }

  public String[] getSignatureKeys() {
    return signatures.keySet().toArray(String[]::new);
  }

  public String[] getSignatureInputs(String signatureKey) {
    return signatures.get(signatureKey).inputs().keySet().toArray(String[]::new);
  }

  public String[] getSignatureOutputs(String signatureKey) {
    return signatures.get(signatureKey).outputs().keySet().toArray(String[]::new);
  }

  public Tensor getInputTensorFromSignature(String inputName, String signatureKey) {
    return signatures.get(signatureKey).inputs().get(inputName);
  }

  public Tensor getOutputTensorFromSignature(String outputName, String signatureKey) {
    return signatures.get(signatureKey).outputs().get(outputName);
  }

  public void runSignature(
      Map<String, Object> inputs, Map<String, Object> outputs, String signatureKey) {
    if (!outputs.isEmpty()) throw new UnsupportedOperationException("Read the output tensors.");
    Signature signature = signatures.get(signatureKey);
    signature.inputs().forEach((name, buffer) -> buffer.write(inputs.get(name)));
    delegates.forEach(Delegate::getNativeHandle);
    Pointer[] in = handles(signature.inputs());
    Pointer[] out = handles(signature.outputs());
    long index = signature.index();
    LiteRt.call("RunCompiledModel", compiled, index, (long) in.length, in, (long) out.length, out);
  }

  @Override
  public void close() {
    LiteRt.destroy("CompiledModel", compiled);
    LiteRt.destroy("Model", model);
    for (Signature signature : signatures.values()) {
      for (Pointer handle : handles(signature.inputs())) LiteRt.destroy("TensorBuffer", handle);
      for (Pointer handle : handles(signature.outputs())) LiteRt.destroy("TensorBuffer", handle);
    }
    signatures.clear();
  }

  private static Map<String, Buffer> buffers(Pointer signature, String side) {
    var buffers = new LinkedHashMap<String, Buffer>();
    for (long i = 0; i < LiteRt.number("GetNumSignature" + side + "s", signature); i++) {
      String name = LiteRt.pointer("GetSignature" + side + "Name", signature, i).getString(0);
      if (buffers.containsKey(name)) { // The C API then loses the other name.
        throw new UnsupportedOperationException("The file gives " + name + " a second name.");
      }
      Pointer tensor = LiteRt.pointer("GetSignature" + side + "TensorByIndex", signature, i);
      // The element type, the rank in seven bits, and then the dimensions.
      Memory type = LiteRt.result(TENSOR_TYPE_SIZE, "GetRankedTensorType", tensor);
      long bytes = 4;
      for (int dimension : type.getIntArray(8, type.getByte(4) & 0x7f)) bytes *= dimension;
      Pointer handle =
          LiteRt.pointer("CreateManagedTensorBuffer", ENVIRONMENT, HOST_MEMORY, type, bytes);
      buffers.put(name, new Buffer(handle, TYPES.get(type.getInt(0)), (int) bytes));
    }
    return buffers;
  }

  private static Pointer[] handles(Map<String, Buffer> buffers) {
    return buffers.values().stream().map(Buffer::handle).toArray(Pointer[]::new);
  }
}
