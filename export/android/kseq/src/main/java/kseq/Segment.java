package kseq;

import java.util.List;

/**
 * An utterance, or a stretch of a long one. Times are seconds from the start of the sound.
 *
 * @param words none if the model cannot time its words
 * @param match null unless the choice {@code phrases} was given
 */
public record Segment(String text, double start, double end, List<Word> words, Match match) {
  public record Word(String text, double start, double end) {}

  /** The accepted {@code phrase}, or null; and the probability of the likeliest one. */
  public record Match(String phrase, float confidence) {}
}
