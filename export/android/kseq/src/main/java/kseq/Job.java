package kseq;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.text.Normalizer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Answers a text by the protocol of FORMAT.md, one pass at a time. To stop, run no more. */
public final class Job {
  /** A pass answers a {@code source}. If its {@code fault} is not 0, the message explains it. */
  public record Pass(String source, int fault, String message, Tensors outputs) {}

  private final ModelFile file;
  private final Json protocol;
  private final Tensors table = new Tensors(new HashMap<>());
  private final ByteArrayOutputStream answer = new ByteArrayOutputStream();
  private final byte[] input;
  private int start;

  public Job(ModelFile file, String text, Map<String, String> choices) {
    this.file = file;
    protocol = file.manifest.get("protocol");
    if (!protocol.get("input").text().equals("text")) {
      throw new KseqException(
          "This file has no protocol for text. Run `kseq export` on its .keras file again.");
    }
    // Left alone, getBytes would turn half of a surrogate pair into a question mark.
    if (!UTF_8.newEncoder().canEncode(text)) throw new KseqException(ModelFile.fault(3));
    var form = Normalizer.Form.valueOf(file.manifest.get("normalization").text());
    input = Normalizer.normalize(text, form).getBytes(UTF_8);
    choices.forEach(this::choose);
  }

  public boolean isDone() {
    return table.first("done") == 1;
  }

  /** Returns the answer so far. */
  public String answer() {
    return new String(answer.toByteArray(), UTF_8);
  }

  /** Runs one pass. Its outputs are only those of the steps that it ran. */
  public Pass next() {
    if (isDone()) throw new KseqException("This job is done. Start another.");
    List<String> steps = protocol.get("steps").texts();
    int[] window = new int[Math.min(input.length - start, file.sizes(steps.get(0)).get("input"))];
    for (int i = 0; i < window.length; i++) window[i] = input[start + i] & 0xff;
    int isFinal = start + window.length == input.length ? 1 : 0;
    table.arrays().putAll(Map.of("input", window, "input_length", window.length, "final", isFinal));
    Tensors outputs = runSteps(steps);
    for (int i = 0; i < table.first("output_length"); i++) answer.write(table.ints("output")[i]);
    String source = new String(input, start, table.first("consumed"), UTF_8);
    start += table.first("consumed");
    int fault = table.first("fault");
    return new Pass(source, fault, protocol.get("faults").texts().get(fault), outputs);
  }

  /** Runs the remaining passes, and then throws if any had a fault but the tolerated one. */
  List<Pass> finish(int tolerated) {
    var passes = new ArrayList<Pass>();
    while (!isDone()) passes.add(next());
    var faults = new ArrayList<>(passes);
    faults.removeIf(pass -> pass.fault() == 0);
    if (faults.stream().allMatch(pass -> pass.fault() == tolerated)) return passes;
    throw new FaultException(answer(), faults);
  }

  private Tensors runSteps(List<String> steps) {
    var outputs = new HashMap<String, Object>();
    for (int step = 0, last = steps.size() - 1; ; ) {
      Tensors result = file.runStep(steps.get(step), table.arrays());
      table.arrays().putAll(result.arrays());
      outputs.putAll(result.arrays());
      if (step == last) return new Tensors(outputs);
      int next = result.has("next") ? result.first("next") : step + 1;
      step = result.first("status") == 0 ? next : last;
    }
  }

  private void choose(String name, String value) {
    List<String> values = protocol.get("choices").get(name).get("values").texts();
    if (!values.contains(value)) {
      throw new KseqException("The " + name + " must be in " + values + ", not " + value + ".");
    }
    table.arrays().put(name, values.indexOf(value) + 1);
  }
}
