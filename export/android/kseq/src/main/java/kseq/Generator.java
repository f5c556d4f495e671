package kseq;

import java.util.Map;
import java.util.function.Consumer;

/** Writes text for a text: a translation, a summary, a continuation or a parse. */
public record Generator(ModelFile file) {
  public Answer generate(String source) {
    return generate(source, Map.of());
  }

  public Answer generate(String source, Map<String, ?> choices) {
    return finish(new Job(file.expect("seq2seq", "lm", "parse"), source, choices), partial -> {});
  }

  static Answer finish(Job job, Consumer<String> onPartial) {
    float logProbability = 0;
    boolean truncated = false;
    for (Job.Pass pass : job.finish(Table.CUT_SHORT, onPartial)) {
      Tensors found = pass.outputs();
      if (!found.has("raw_score")) continue;
      logProbability += found.floats("raw_score")[found.first("rank")];
      truncated |= found.ints("truncated")[found.first("rank")] == 1;
    }
    return new Answer(job.answer(), logProbability, truncated);
  }
}
