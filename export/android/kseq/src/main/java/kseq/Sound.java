package kseq;

import java.util.Arrays;

/** Mono samples, from -1 to 1. Models write words for silence, so it has to be found first. */
record Sound(float[] samples, int rate) {
  /** The least power of a sound: 70 dB below full scale. */
  static final double AUDIBLE = 1e-7;

  private static final int FRAMES_A_SECOND = 50;
  private static final double BACKGROUND = 2.5; // Times the power of the quietest frames.
  private static final double STEADY = 4; // Hiss and hum vary by less; speech by hundreds.

  static void checkRate(ModelFile file, int rate) {
    int needed = file.manifest.get("sample_rate").integer();
    if (rate != needed) {
      throw new KseqException("The model hears " + needed + " samples a second, not " + rate + ".");
    }
  }

  static float sample(short pcm) {
    return pcm / 32768f;
  }

  /** The variance of a range, so that a constant offset counts for nothing. */
  static double power(float[] samples, int start, int end) {
    double sum = 0;
    double squares = 0;
    for (int i = start; i < end; i++) {
      sum += samples[i];
      squares += (double) samples[i] * samples[i];
    }
    double mean = sum / (end - start);
    return squares / (end - start) - mean * mean;
  }

  double seconds() {
    return (double) samples.length / rate;
  }

  /** Without zeros at its end, and with at most a second of background at either end. */
  Sound trimmed() {
    double[] rise = rise();
    int first = 0;
    int last = rise.length - 1;
    while (first <= last && rise[first] <= BACKGROUND) first++;
    while (first <= last && rise[last] <= BACKGROUND) last--;
    int start = first <= last ? Math.max(0, first * frame() - rate) : 0;
    int end = Math.min(samples.length, (last + 1) * frame() + rate);
    while (end > start && samples[end - 1] == 0) end--;
    return new Sound(Arrays.copyOfRange(samples, start, end), rate);
  }

  /** Whether it is too faint for speech or, for a second or more, too steady. */
  boolean isSilent() {
    return Arrays.stream(powers(samples, frame())).allMatch(power -> power < AUDIBLE)
        || (seconds() >= 1 && Arrays.stream(rise()).allMatch(rise -> rise < STEADY));
  }

  /** Under hiss speech shows in the sound itself, and under hum in its differences. */
  private double[] rise() {
    float[] differences = new float[samples.length];
    for (int i = 1; i < samples.length; i++) differences[i - 1] = samples[i] - samples[i - 1];
    double[] plain = overQuietest(powers(samples, frame()));
    double[] sharp = overQuietest(powers(differences, frame() - 1));
    Arrays.setAll(plain, i -> Math.max(plain[i], sharp[i]));
    return plain;
  }

  /** Of the first {@code count} values of each frame. */
  private double[] powers(float[] values, int count) {
    double[] powers = new double[values.length / frame()];
    Arrays.setAll(powers, i -> power(values, i * frame(), i * frame() + count));
    return powers;
  }

  /** Each power over their fifth percentile. */
  private static double[] overQuietest(double[] powers) {
    if (powers.length == 0) return powers;
    double[] sorted = Arrays.stream(powers).sorted().toArray();
    double place = 0.05 * (sorted.length - 1);
    double below = sorted[(int) place];
    double floor = below + place % 1 * (sorted[(int) Math.ceil(place)] - below) + AUDIBLE / 1000;
    return Arrays.stream(powers).map(power -> power / floor).toArray();
  }

  private int frame() {
    return rate / FRAMES_A_SECOND;
  }
}
