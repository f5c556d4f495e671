package kseq;

import java.util.ArrayList;
import java.util.List;

/** Chooses from the replies that the file lists. */
public final class Replier {
  public record Reply(String text, float confidence) {}

  private final ModelFile file;
  private final List<String> replies;

  public Replier(ModelFile file) {
    this.file = file.expect("reply");
    replies = file.manifest.get("replies").texts();
  }

  /** Best first; none for a blank message. */
  public List<Reply> replies(String message) {
    Text.Tokenized tokens = Text.tokenize(file, message);
    if (tokens.length() == 0) return List.of();
    Tensors ranked = file.run("reply", tokens.inputs());
    var best = new ArrayList<Reply>();
    for (int i = 0; i < ranked.first("count"); i++) {
      best.add(new Reply(replies.get(ranked.ints("index")[i]), ranked.floats("confidence")[i]));
    }
    return best;
  }
}
