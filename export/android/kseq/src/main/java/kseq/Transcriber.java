package kseq;

import java.util.ArrayList;
import java.util.Map;
import java.util.function.IntToDoubleFunction;

/** Writes down a whole recording, of any length, with its times. */
public record Transcriber(ModelFile file, Map<String, ?> choices) {
  /** Leaves every choice to the file. */
  public Transcriber(ModelFile file) {
    this(file, Map.of());
  }

  /** {@code language} is one of Whisper's codes, such as "de", or "" to detect it. */
  public Transcriber(ModelFile file, String language) {
    this(file, Map.of("language", language.isEmpty() ? "auto" : language));
  }

  /** Takes mono 16-bit PCM. */
  public Answer transcribe(short[] pcm, int rate) {
    return transcribe(i -> pcm[i] / Listener.FULL_SCALE, pcm.length, rate);
  }

  /** Takes mono samples from -1 to 1. */
  public Answer transcribe(float[] samples, int rate) {
    return transcribe(i -> samples[i], samples.length, rate);
  }

  private Answer transcribe(IntToDoubleFunction sound, int count, int rate) {
    var segments = new ArrayList<Segment>();
    var listener =
        Listener.ofRecording(file, rate, choices, heard -> segments.addAll(heard.segments()));
    String text = listener.hear(sound, count, true);
    return new Answer(
        text, listener.logProbability, listener.truncated(), segments, listener.language());
  }
}
