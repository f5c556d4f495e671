package kseq;

import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.tensorflow.lite.DataType;
import org.tensorflow.lite.Interpreter;
import org.tensorflow.lite.Tensor;

/**
 * Runs signatures on LiteRT, and moves to the CPU for good if a delegate fails. A tensor is a flat
 * {@code int[]} or {@code float[]}.
 */
final class LiteRtEngine {
  private final ByteBuffer content;
  private final int threads;
  private Interpreter interpreter;
  private boolean delegated;
  private Throwable delegateFailure;

  LiteRtEngine(ByteBuffer content, int threads, Consumer<Interpreter.Options> addDelegate) {
    this.content = content;
    this.threads = threads;
    if (addDelegate != null) {
      try {
        Interpreter.Options options = cpuOptions();
        addDelegate.accept(options);
        interpreter = new Interpreter(content, options);
        delegated = true;
      } catch (RuntimeException | LinkageError failure) { // A phone may lack the native library.
        delegateFailure = failure;
      }
    }
    if (!delegated) interpreter = new Interpreter(content, cpuOptions());
  }

  Throwable delegateFailure() {
    return delegateFailure;
  }

  List<String> signatures() {
    return List.of(interpreter.getSignatureKeys());
  }

  /** Returns a new array of zeros for each input, by name. */
  Map<String, Object> emptyInputs(String signature) {
    return withFallback(
        () -> {
          var inputs = new HashMap<String, Object>();
          for (String name : interpreter.getSignatureInputs(signature)) {
            inputs.put(name, zeros(interpreter.getInputTensorFromSignature(name, signature)));
          }
          return inputs;
        });
  }

  Map<String, Object> run(String signature, Map<String, Object> inputs) {
    return withFallback(() -> invoke(signature, inputs));
  }

  void close() {
    interpreter.close();
  }

  /** A signature keeps nothing but a cache, so a call that failed can simply be made again. */
  private <T> T withFallback(Supplier<T> call) {
    try {
      return call.get();
    } catch (RuntimeException failure) {
      if (!delegated) throw failure;
      delegated = false;
      delegateFailure = failure;
      interpreter.close();
      interpreter = new Interpreter(content, cpuOptions());
      return call.get();
    }
  }

  private Map<String, Object> invoke(String signature, Map<String, Object> inputs) {
    // Given a flat array, LiteRT would reshape the tensor to match. A buffer has no shape.
    var buffers = new HashMap<>(inputs);
    buffers.replaceAll(
        (name, array) ->
            array instanceof int[] ints ? IntBuffer.wrap(ints) : FloatBuffer.wrap((float[]) array));
    interpreter.runSignature(buffers, Map.of(), signature);

    var outputs = new HashMap<String, Object>();
    for (String name : interpreter.getSignatureOutputs(signature)) {
      Tensor tensor = interpreter.getOutputTensorFromSignature(name, signature);
      Object array = zeros(tensor);
      if (array instanceof int[] ints) tensor.asReadOnlyBuffer().asIntBuffer().get(ints);
      else tensor.asReadOnlyBuffer().asFloatBuffer().get((float[]) array);
      outputs.put(name, array);
    }
    return outputs;
  }

  private Interpreter.Options cpuOptions() {
    return new Interpreter.Options().setNumThreads(threads);
  }

  private static Object zeros(Tensor tensor) {
    int size = tensor.numBytes() / 4;
    return tensor.dataType() == DataType.INT32 ? new int[size] : new float[size];
  }
}
