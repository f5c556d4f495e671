package kseq;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** Answers a text by the protocol of FORMAT.md, one pass at a time. To stop, run no more. */
public final class Job {
  /**
   * A pass answers a {@code source}, which for sound is a range of times. If its {@code fault} is
   * not 0, the message explains it.
   */
  public record Pass(String source, int fault, String message, Tensors outputs) {}

  private final Table table;
  private final Conversation conversation;
  private final ByteArrayOutputStream answer = new ByteArrayOutputStream();
  private final int[] input;
  private int start;

  public Job(ModelFile file, String text, Map<String, ?> choices) {
    this(file, text, choices, null);
  }

  /** Starts from the memory of a {@code conversation}, if there is one, and keeps that up to date. */
  Job(ModelFile file, String text, Map<String, ?> choices, Conversation conversation) {
    this.conversation = conversation;
    table = new Table(file, "text", choices);
    if (conversation != null) table.arrays.arrays().put("memory", conversation.memory);
    input = Table.encode(text);
  }

  public boolean isDone() {
    return table.arrays.first("done") == 1;
  }

  /** Returns the answer so far. */
  public String answer() {
    return new String(answer.toByteArray(), UTF_8);
  }

  /** Runs one pass. Its outputs are only those of the steps that it ran. */
  public Pass next() {
    if (isDone()) throw new KseqException("This job is done. Start another.");
    int end = Math.min(input.length, start + table.capacity);
    Tensors outputs =
        table.runPass(Arrays.copyOfRange(input, start, end), end - start, end == input.length);
    if (conversation != null) conversation.update(table.arrays);
    byte[] output = table.output();
    answer.write(output, 0, output.length);
    int consumed = table.arrays.first("consumed");
    start += consumed;
    return table.describe(new String(table.bytes("input", 0, consumed), UTF_8), outputs);
  }

  /** Runs the remaining passes, and then throws if any had a fault but the tolerated one. */
  List<Pass> finish(int tolerated) {
    return finish(tolerated, partial -> {});
  }

  /** Does the same, and gives {@code onPartial} the answer so far after each pass. */
  List<Pass> finish(int tolerated, Consumer<String> onPartial) {
    var passes = new ArrayList<Pass>();
    while (!isDone()) {
      passes.add(next());
      onPartial.accept(answer());
    }
    var faults = new ArrayList<>(passes);
    faults.removeIf(pass -> pass.fault() == 0);
    if (faults.stream().allMatch(pass -> pass.fault() == tolerated)) return passes;
    throw new FaultException(answer(), faults);
  }
}
