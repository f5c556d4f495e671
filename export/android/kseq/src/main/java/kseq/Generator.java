package kseq;

import java.util.Map;

/** Writes text for a text: a translation, a summary, a continuation or a parse. */
public record Generator(ModelFile file) {
  public Answer generate(String source) {
    return generate(source, Map.of());
  }

  public Answer generate(String source, Map<String, ?> choices) {
    var job = new Job(file.expect("seq2seq", "lm", "parse"), source, choices);
    float logProbability = 0;
    boolean truncated = false;
    for (Job.Pass pass : job.finish(Table.CUT_SHORT)) {
      Tensors found = pass.outputs();
      if (!found.has("raw_score")) continue;
      logProbability += found.floats("raw_score")[found.first("rank")];
      truncated |= found.ints("truncated")[found.first("rank")] == 1;
    }
    return new Answer(job.answer(), logProbability, truncated);
  }
}
