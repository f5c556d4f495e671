package kseq;

import java.util.List;

/**
 * What a model wrote.
 *
 * @param logProbability of the whole text; 0 if the model was not needed, or is a CTC model
 * @param truncated whether the text hit the length limit, and so may be incomplete
 * @param segments a transcript's parts, with their times
 * @param language the code of the language that Whisper was given or detected; otherwise null
 */
public record Answer(
    String text, float logProbability, boolean truncated, List<Segment> segments, String language) {
  public Answer(String text, float logProbability, boolean truncated) {
    this(text, logProbability, truncated, List.of(), null);
  }
}
