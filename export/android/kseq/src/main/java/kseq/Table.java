package kseq;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigDecimal;
import java.text.Normalizer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The arrays of one job, on which it runs the passes of FORMAT.md. It knows no task. */
final class Table {
  /** This fault leaves an answer, so it is reported as a flag, and is not thrown. */
  static final int CUT_SHORT = 3;

  final Tensors arrays = new Tensors(new HashMap<>());
  final Json protocol;
  final int capacity; // The most elements that a pass takes.

  private final ModelFile file;
  private final List<String> steps;

  Table(ModelFile file, String input, Map<String, ?> choices) {
    this.file = file;
    protocol = file.manifest.get("protocol");
    if (!protocol.get("input").text().equals(input)) {
      String mend = "Run `kseq export` on its .keras file again.";
      throw new KseqException("This file has no protocol for " + input + ". " + mend);
    }
    steps = protocol.get("steps").texts();
    capacity = file.sizes(steps.get(0)).get("input");
    choices.forEach((name, value) -> choose(name, value.toString()));
  }

  /** Returns the bytes of a text as a file takes them, one in each element. */
  static int[] encode(String text) {
    // Left alone, getBytes would turn half of a surrogate pair into a question mark.
    if (!UTF_8.newEncoder().canEncode(text)) throw new KseqException(ModelFile.fault(3));
    byte[] utf8 = Normalizer.normalize(text, Normalizer.Form.NFC).getBytes(UTF_8);
    int[] values = new int[utf8.length];
    for (int i = 0; i < utf8.length; i++) values[i] = utf8[i] & 0xff;
    return values;
  }

  /** Returns a range of an array of bytes. */
  byte[] bytes(String name, int start, int end) {
    byte[] bytes = new byte[end - start];
    for (int i = start; i < end; i++) bytes[i - start] = (byte) arrays.ints(name)[i];
    return bytes;
  }

  byte[] output() {
    return bytes("output", 0, arrays.first("output_length"));
  }

  /** Runs one pass on an array of {@code length} elements. Returns the outputs of its steps. */
  Tensors runPass(Object input, int length, boolean isFinal) {
    arrays.arrays().putAll(Map.of("input", input, "input_length", length));
    arrays.arrays().put("final", isFinal ? 1 : 0);
    var outputs = new HashMap<String, Object>();
    // The passes of two jobs must not mix, or each could keep emptying the other's cache.
    synchronized (file) {
      for (int step = 0, last = steps.size() - 1; ; ) {
        Tensors result = file.runStep(steps.get(step), arrays.arrays());
        arrays.arrays().putAll(result.arrays());
        outputs.putAll(result.arrays());
        if (step == last) return new Tensors(outputs);
        int next = result.has("next") ? result.first("next") : step + 1;
        step = result.first("status") == 0 ? next : last;
      }
    }
  }

  /** Describes the pass that has just run. */
  Job.Pass describe(String source, Tensors outputs) {
    int fault = arrays.first("fault");
    return new Job.Pass(source, fault, protocol.get("faults").texts().get(fault), outputs);
  }

  private void choose(String name, String value) {
    Json choice = protocol.get("choices").get(name);
    List<String> values = choice.get("values").texts();
    if (choice.get("kind").text().equals("text")) {
      int[] text = encode(value);
      arrays.arrays().putAll(Map.of(name, text, name + "_length", text.length));
    } else if (choice.get("kind").text().equals("number")) {
      arrays.arrays().putAll(Map.of(name, new float[] {number(name, value)}, name + "_length", 1));
    } else if (values.contains(value)) {
      arrays.arrays().put(name, new int[] {values.indexOf(value) + 1});
    } else {
      throw new KseqException("The " + name + " must be in " + values + ", not " + value + ".");
    }
  }

  private static float number(String name, String value) {
    try {
      return new BigDecimal(value).floatValue(); // Float.parseFloat would take "NaN" and "1f".
    } catch (NumberFormatException error) {
      throw new KseqException("The " + name + " must be a number, not " + value + ".", error);
    }
  }
}
