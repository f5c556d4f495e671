package kseq;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import org.tensorflow.lite.Interpreter;

/** An open kseq file. Threads may share it, and take turns. */
public final class ModelFile implements AutoCloseable {
  public final Json manifest;
  private final LiteRtEngine engine;

  /** Opens {@code content}, a mapped file or a direct buffer in native order, on the CPU. */
  public ModelFile(ByteBuffer content, int threads) {
    this(content, threads, null);
  }

  /**
   * Opens {@code content} with a delegate. If that fails, now or later, the CPU takes over.
   *
   * @param addDelegate adds a delegate to LiteRT's options; or null, for none
   */
  public ModelFile(ByteBuffer content, int threads, Consumer<Interpreter.Options> addDelegate) {
    manifest = Manifest.read(content); // First, as a damaged graph could crash LiteRT.
    try {
      engine = new LiteRtEngine(content, threads, addDelegate);
    } catch (IllegalArgumentException | IllegalStateException error) {
      String needed = "TensorFlow Lite " + manifest.get("min_runtime").text() + " or later";
      throw new KseqException(
          "LiteRT cannot load the file, which needs " + needed + ": " + error.getMessage(), error);
    }
  }

  public static ModelFile open(File path, int threads) throws IOException {
    return open(path, threads, null);
  }

  public static ModelFile open(File path, int threads, Consumer<Interpreter.Options> addDelegate)
      throws IOException {
    try (FileChannel channel = new FileInputStream(path).getChannel()) {
      ByteBuffer content = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size());
      return new ModelFile(content, threads, addDelegate);
    }
  }

  /** Returns the error that made the CPU take over from the delegate, if there was one. */
  public synchronized Optional<Throwable> delegateFailure() {
    return Optional.ofNullable(engine.delegateFailure());
  }

  public String task() {
    return manifest.get("task").text();
  }

  /**
   * Runs a signature, and throws if its status names a fault.
   *
   * @param given for each input an {@code Integer}, an {@code int[]} or a {@code float[]}. Zeros
   *     fill up a short array, and stand in for an input that is left out.
   */
  public synchronized Tensors run(String signature, Map<String, ?> given) {
    Map<String, Object> inputs = emptyInputs(signature);
    given.forEach(
        (name, value) -> {
          int size = copy(name, value, inputs.get(name));
          int room = Array.getLength(inputs.get(name));
          if (size <= room) return;
          throw new KseqException("The input " + name + " holds " + room + ", not " + size + ".");
        });
    var outputs = new Tensors(engine.run(signature, inputs));
    // A forecast's status holds warnings, not faults.
    if (outputs.first("status") != 0 && !isForecaster()) {
      throw new KseqException(fault(outputs.first("status")));
    }
    return outputs;
  }

  /** How many values each input of a signature holds. */
  public synchronized Map<String, Integer> sizes(String signature) {
    var sizes = new HashMap<String, Integer>();
    emptyInputs(signature).forEach((name, array) -> sizes.put(name, Array.getLength(array)));
    return sizes;
  }

  @Override
  public synchronized void close() {
    engine.close();
  }

  /** Runs a signature on those arrays of a job's table that it asks for, whatever its status. */
  synchronized Tensors runStep(String signature, Map<String, Object> table) {
    Map<String, Object> inputs = emptyInputs(signature);
    inputs.forEach((name, input) -> copy(name, table.getOrDefault(name, input), input));
    return new Tensors(engine.run(signature, inputs));
  }

  ModelFile expect(String... tasks) {
    if (List.of(tasks).contains(task())) return this;
    throw new KseqException(
        "The file's task is " + task() + ", not " + String.join(" or ", tasks) + ".");
  }

  static String fault(int status) {
    return switch (status) {
      case 1 -> "A length is outside its buffer.";
      case 2 -> "An id or a number is out of range.";
      case 3 -> "The text is not valid UTF-8.";
      case 4 -> "The text is longer than the model reads. Split it.";
      default -> "The model gave the status " + status + ".";
    };
  }

  private boolean isForecaster() {
    return task().equals("forecast");
  }

  private Map<String, Object> emptyInputs(String signature) {
    if (engine.signatures().contains(signature)) return engine.emptyInputs(signature);
    throw new KseqException(
        "The file has no signature " + signature + ", only " + engine.signatures() + ".");
  }

  /** Copies as much of {@code value} as {@code input} holds. Returns the size of all of it. */
  private static int copy(String name, Object value, Object input) {
    Object array = value instanceof Integer number ? new int[] {number} : value;
    if (input == null || input.getClass() != array.getClass()) {
      throw new KseqException("There is no " + array.getClass().getSimpleName() + " " + name + ".");
    }
    int size = Array.getLength(array);
    System.arraycopy(array, 0, input, 0, Math.min(size, Array.getLength(input)));
    return size;
  }
}
