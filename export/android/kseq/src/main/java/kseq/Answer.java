package kseq;

/**
 * What a model wrote.
 *
 * @param logProbability of the whole text; 0 if the model was not needed
 * @param truncated whether the text hit the length limit, and so may be incomplete
 */
public record Answer(String text, float logProbability, boolean truncated) {
  static final Answer EMPTY = new Answer("", 0, false);

  static Answer best(ModelFile file, Tensors found) {
    if (found.first("count") == 0) {
      throw new KseqException("The search's constraints leave no output.");
    }
    return new Answer(
        Tokens.best(file, found), found.floats("raw_score")[0], found.first("truncated") == 1);
  }
}
