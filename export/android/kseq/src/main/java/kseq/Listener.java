package kseq;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.IntToDoubleFunction;

/**
 * Recognises one source of sound, in constant memory. The utterances that end do not depend on how
 * the sound is cut into pieces. Use it from one thread.
 */
public final class Listener {
  /**
   * The utterance so far or, once it has {@code ended}, its final text. With the choice {@code
   * phrases}, that is the accepted one, or is empty.
   */
  public record Heard(String text, boolean ended, List<Segment> segments) {}

  static final double FULL_SCALE = 32768;
  float logProbability;

  private final Table table;
  private final int rate;
  private final boolean isLive;
  private final Consumer<Heard> report;
  private final float[] window; // Its first `length` samples are not yet consumed.
  private int length;
  private long consumed;
  private boolean truncated;
  // These two are of the current call.
  private final StringBuilder output = new StringBuilder();
  private final List<Job.Pass> faults = new ArrayList<>();

  /** Listens to live sound, and leaves every choice to the file. */
  public Listener(ModelFile file, int rate, Consumer<Heard> report) {
    this(file, rate, Map.of(), report);
  }

  /** Listens to live sound. */
  public Listener(ModelFile file, int rate, Map<String, ?> choices, Consumer<Heard> report) {
    this(file, rate, choices, report, true);
    runPass(false); // A pass that is not full tells the file that the sound is live.
  }

  /** Takes a recording in pieces. It gets the results of {@link Transcriber}, none partial. */
  public static Listener ofRecording(
      ModelFile file, int rate, Map<String, ?> choices, Consumer<Heard> report) {
    return new Listener(file, rate, choices, report, false);
  }

  private Listener(
      ModelFile file, int rate, Map<String, ?> choices, Consumer<Heard> report, boolean isLive) {
    table = new Table(file.expect("speech_ctc", "speech_attention", "speech_enrolled", "whisper"), "sound", choices);
    this.rate = file.manifest.get("sample_rate").integer();
    if (rate != this.rate) {
      throw new KseqException(
          "The model hears " + this.rate + " samples a second, not " + rate + ".");
    }
    this.report = report;
    this.isLive = isLive;
    window = new float[table.capacity];
  }

  /** Hears the first {@code count} samples of mono 16-bit PCM. */
  public void push(short[] pcm, int count) {
    check(count, pcm.length);
    hear(i -> pcm[i] / FULL_SCALE, count, false);
  }

  /** Hears the first {@code count} mono samples, which lie from -1 to 1. */
  public void push(float[] samples, int count) {
    check(count, samples.length);
    hear(i -> samples[i], count, false);
  }

  /** Ends the sound, and reports the last utterances. */
  public void finish() {
    hear(i -> 0, 0, true);
  }

  /** Returns whether the model's length limit has cut the text of an utterance short. */
  public boolean truncated() {
    return truncated;
  }

  /** Returns the code of the language that Whisper was given or has detected by now, or null. */
  public String language() {
    Json choice = table.protocol.get("choices").get("language");
    int number = first("language");
    String code =
        number > 0 ? choice.get("values").texts().get(number - 1) : choice.get("default").text();
    return code.isEmpty() || code.equals("auto") ? null : code;
  }

  /** Returns what the sound adds to the answer. It throws for a fault only when all is heard. */
  String hear(IntToDoubleFunction sound, int count, boolean isFinal) {
    output.setLength(0);
    faults.clear();
    for (int i = 0; i < count; i++) {
      while (length == window.length) runPass(false);
      window[length++] = (float) sound.applyAsDouble(i);
    }
    while (isFinal && first("done") == 0) runPass(true);
    for (boolean goesOn = isLive; goesOn && length > 0; ) goesOn = runPass(false) > 0;
    if (faults.stream().allMatch(pass -> pass.fault() == Table.CUT_SHORT)) return output.toString();
    throw new FaultException(output.toString(), new ArrayList<>(faults));
  }

  private void check(int count, int size) {
    if (first("done") == 1) throw new KseqException("This listener has finished. Start another.");
    if (count < 0 || count > size) throw new KseqException(ModelFile.fault(1));
  }

  /** Returns how many samples the pass consumed. */
  private int runPass(boolean isFinal) {
    table.runPass(Arrays.copyOf(window, length), length, isFinal);
    int used = first("consumed");
    if (first("fault") != 0) {
      String times = String.format(Locale.ROOT, "%.2f s to %.2f s", seconds(0), seconds(used));
      faults.add(table.describe(times, new Tensors(Map.of()))); // Its arrays are too large to keep.
    }
    truncated |= first("fault") == Table.CUT_SHORT;
    String text = new String(table.output(), UTF_8);
    output.append(text);
    List<Segment> segments = segments(text.trim());
    length -= used;
    consumed += used;
    System.arraycopy(window, used, window, 0, length);

    if (first("partial") == 1) {
      String soFar = segments.stream().map(Segment::text).collect(joining(" "));
      if (isLive) report.accept(new Heard(soFar, false, segments));
    } else if (!segments.isEmpty()) {
      if (table.arrays.has("raw_score")) logProbability += table.arrays.floats("raw_score")[0];
      report.accept(new Heard(text.trim(), true, segments));
    }
    return used;
  }

  private List<Segment> segments(String phrase) {
    var segments = new ArrayList<Segment>();
    for (int row = 0, count = first("segment_count"); row < count; row++) {
      int[] spans = table.arrays.ints("segments");
      var words = new ArrayList<Segment.Word>();
      for (int word = 0; word < first("word_count"); word++) {
        int place = table.arrays.ints("words")[4 * word];
        if (spans[4 * row] <= place && place < spans[4 * row + 1]) words.add(timed("words", word));
      }
      Segment.Match match = null;
      if (row == count - 1 && first("matched") == 1 && first("partial") == 0) {
        float confidence = table.arrays.floats("confidence")[0];
        match = new Segment.Match(phrase.isEmpty() ? null : phrase, confidence);
      }
      Segment.Word whole = timed("segments", row);
      segments.add(new Segment(whole.text(), whole.start(), whole.end(), words, match));
    }
    return segments;
  }

  private Segment.Word timed(String name, int row) {
    int[] span = Arrays.copyOfRange(table.arrays.ints(name), 4 * row, 4 * row + 4);
    String text = new String(table.bytes("text", span[0], span[1]), UTF_8);
    return new Segment.Word(text, seconds(span[2]), seconds(span[3]));
  }

  private double seconds(int sample) {
    return (double) (consumed + sample) / rate;
  }

  private int first(String name) {
    return table.arrays.first(name);
  }
}
