package kseq;

import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.tensorflow.lite.DataType;
import org.tensorflow.lite.Interpreter;
import org.tensorflow.lite.Tensor;

/** The only class that knows LiteRT. */
final class LiteRtEngine implements Engine {
  private final Interpreter interpreter;

  LiteRtEngine(ByteBuffer content, int threads) {
    interpreter = new Interpreter(content, new Interpreter.Options().setNumThreads(threads));
  }

  @Override
  public List<String> signatures() {
    return List.of(interpreter.getSignatureKeys());
  }

  @Override
  public Map<String, Object> emptyInputs(String signature) {
    var inputs = new HashMap<String, Object>();
    for (String name : interpreter.getSignatureInputs(signature)) {
      inputs.put(name, zeros(interpreter.getInputTensorFromSignature(name, signature)));
    }
    return inputs;
  }

  @Override
  public Map<String, Object> run(String signature, Map<String, Object> inputs) {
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

  @Override
  public void close() {
    interpreter.close();
  }

  private static Object zeros(Tensor tensor) {
    int size = tensor.numBytes() / 4;
    return tensor.dataType() == DataType.INT32 ? new int[size] : new float[size];
  }
}
