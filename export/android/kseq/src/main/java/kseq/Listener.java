package kseq;

import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * Recognises one source of live sound with a CTC model, in constant memory. What it reports does
 * not depend on how the sound is cut into pieces. Use it from one thread.
 */
public final class Listener {
  /** The utterance so far or, once it has {@code ended}, its final text, which may be empty. */
  public record Heard(String text, boolean ended) {}

  private record Frame(int token, float[] logProbabilities) {}

  private static final double PAUSE_SECONDS = 1; // With no new token, this ends an utterance.
  private static final String BROKEN = "\uFFFD";

  private final ModelFile file;
  private final Consumer<Heard> report;
  private final int frameSamples;
  private final int delayFrames;
  private final int maxFrames;
  private final double pauseFrames;

  private final FloatBuffer chunk;
  private final List<Frame> utterance = new ArrayList<>();
  private float[] state = {};
  private long framesSinceSound = Integer.MAX_VALUE;
  private String partial = "";
  private boolean finished;

  public Listener(ModelFile file, int rate, Consumer<Heard> report) {
    this.file = file.expect("speech_ctc");
    this.report = report;
    Sound.checkRate(file, rate);
    Json framing = file.manifest.get("framing");
    frameSamples = framing.get("frame_samples").integer();
    delayFrames = framing.get("delay_frames").integer();
    maxFrames = framing.get("max_frames").integer();
    pauseFrames = PAUSE_SECONDS * rate / frameSamples;
    chunk = FloatBuffer.allocate(framing.get("chunk_frames").integer() * frameSamples);
  }

  /** Hears the first {@code count} samples of mono 16-bit PCM. */
  public void push(short[] pcm, int count) {
    if (finished) throw new KseqException("This listener has finished. Start another.");
    if (count < 0 || count > pcm.length) throw new KseqException(ModelFile.fault(1));
    for (int i = 0; i < count; i++) {
      chunk.put(Sound.sample(pcm[i]));
      if (!chunk.hasRemaining()) hearChunk();
    }
  }

  /** The sound has ended. Reports the last utterance. */
  public void finish() {
    if (finished) return;
    int silence = delayFrames * frameSamples;
    silence += Math.floorMod(chunk.remaining() - silence, chunk.capacity());
    push(new short[silence], silence);
    finished = true;
    if (lastToken() >= 0) end(utterance.size());
  }

  private void hearChunk() {
    float[] audio = chunk.array();
    chunk.clear();
    Tensors heard = file.run("stream", Map.of("audio", audio, "state", state));
    state = heard.floats("next_state");
    int[] tokens = heard.ints("tokens");
    float[] scores = heard.floats("log_probabilities");
    int width = scores.length / tokens.length;
    for (int i = 0; i < tokens.length; i++) {
      double power = Sound.power(audio, i * frameSamples, (i + 1) * frameSamples);
      framesSinceSound = power >= Sound.AUDIBLE ? 0 : framesSinceSound + 1;
      int token = framesSinceSound <= 2 * delayFrames + 1 ? tokens[i] : 0; // Silence says nothing.
      advance(new Frame(token, Arrays.copyOfRange(scores, i * width, (i + 1) * width)));
    }
    if (Arrays.stream(tokens).anyMatch(token -> token != 0)) reportPartial();
  }

  private void advance(Frame frame) {
    utterance.add(frame);
    int size = utterance.size();
    if (lastToken() < 0) { // Only what may belong to the next utterance is kept.
      utterance.subList(0, Math.max(0, size - delayFrames - 1)).clear();
    } else if (size - 1 - lastToken() >= pauseFrames) {
      end(size);
    } else if (size == maxFrames) {
      end(lastBreak());
    }
  }

  private void reportPartial() {
    String text = greedyText(utterance.size());
    // A character of several bytes waits for its last one.
    while (text.endsWith(BROKEN)) text = text.substring(0, text.length() - 1).strip();
    if (!text.isEmpty() && !text.equals(partial)) report.accept(new Heard(text, false));
    partial = text;
  }

  /** Searches the first {@code count} frames, and keeps the rest for the next utterance. */
  private void end(int count) {
    List<Frame> frames = utterance.subList(0, count);
    FloatBuffer scores = FloatBuffer.allocate(count * frames.get(0).logProbabilities().length);
    for (Frame frame : frames) scores.put(frame.logProbabilities());
    frames.clear();
    partial = "";
    Tensors found =
        file.run("search", Map.of("log_probabilities", scores.array(), "length", count));
    report.accept(new Heard(tidy(Tokens.best(file, found)), true));
  }

  /** The frame where the last word begins or, in a script without spaces, the last character. */
  private int lastBreak() {
    String whole = greedyText(utterance.size());
    int lastCharacter = 0;
    for (int frame = lastToken(); frame > 0; frame--) {
      if (utterance.get(frame).token() == 0) continue;
      String before = greedyText(frame);
      if (before.isEmpty() || before.endsWith(BROKEN)) continue;
      if (whole.startsWith(before + " ")) return frame;
      lastCharacter = Math.max(lastCharacter, frame);
    }
    return lastCharacter > 0 ? lastCharacter : utterance.size();
  }

  /** Its frame, or -1. */
  private int lastToken() {
    int frame = utterance.size() - 1;
    while (frame >= 0 && utterance.get(frame).token() == 0) frame--;
    return frame;
  }

  private String greedyText(int frames) {
    int[] tokens =
        utterance.stream().limit(frames).mapToInt(Frame::token).filter(id -> id != 0).toArray();
    return tidy(Tokens.detokenize(file, tokens, tokens.length));
  }

  private static String tidy(String text) {
    return text.strip().replaceAll(" +", " ");
  }
}
