package kseq;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * A conversation with a Transformer language model, which reads each message only once. If the
 * context is full, the oldest exchanges are forgotten. An opening system message stays.
 */
public final class Conversation {
  /** A word or a reply. */
  public record Suggestion(String text, float confidence) {}

  /** All that the file needs to go on. Store it, and set it again, to resume the conversation. */
  public int[] memory = new int[0];

  private int forgotten;
  private final ModelFile file;
  private final Map<String, ?> choices;

  public Conversation(ModelFile file) {
    this(file, Map.of());
  }

  /** Takes {@code choices} such as a {@code seed}, for a file whose search samples. */
  public Conversation(ModelFile file, Map<String, ?> choices) {
    this.file = file.expect("lm");
    this.choices = choices;
  }

  /** Returns the number of exchanges that no longer fit in the context. */
  public int forgotten() {
    return forgotten;
  }

  /** Returns the answer to the user's message. {@code onPartial} gets the answer so far. */
  public Answer send(String message, Consumer<String> onPartial) {
    return Generator.finish(start(message), onPartial);
  }

  /** Returns the job that answers the user's message. If you stop it, the part so far is kept. */
  public Job start(String message) {
    return job(message, Map.of("answer", "chat"));
  }

  /** Adds text with no answer. Its role is "system", "user", "assistant", or a keyboard's "line". */
  public void add(String role, String text) {
    job(text, Map.of("role", role)).finish(0);
  }

  /** Returns whole words that complete the last one of {@code typed}, or that follow it. */
  public List<Suggestion> suggest(String typed, int results) {
    return best(job(typed, Map.of("answer", "words", "results", results)));
  }

  /** Returns those of {@code replies} that best follow the last message. */
  public List<Suggestion> choose(List<String> replies, int results) {
    var lines = new StringBuilder();
    for (String reply : replies) lines.append(reply.replaceAll("\\s+", " ")).append('\n');
    return best(job("", Map.of("answer", "replies", "replies", lines, "results", results)));
  }

  /** Takes what a job's table holds of the conversation. */
  void update(Tensors table) {
    memory = table.ints("memory");
    if (table.has("forgotten")) forgotten = table.first("forgotten");
  }

  private Job job(String text, Map<String, ?> own) {
    var all = new HashMap<String, Object>(choices);
    all.putAll(own);
    return new Job(file, text, all, this);
  }

  private static List<Suggestion> best(Job job) {
    Tensors ranked = job.finish(0).get(0).outputs();
    String[] lines = job.answer().split("\n");
    var best = new ArrayList<Suggestion>();
    for (int i = 0; i < ranked.first("count"); i++) {
      best.add(new Suggestion(lines[i], ranked.floats("confidence")[i]));
    }
    return best;
  }
}
