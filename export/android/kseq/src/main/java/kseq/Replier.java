package kseq;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Chooses from the replies that the file lists. */
public record Replier(ModelFile file) {
  public record Reply(String text, float confidence) {}

  /** Returns the best replies first, and none for a blank message. */
  public List<Reply> replies(String message) {
    Tensors ranked = new Job(file.expect("reply"), message, Map.of()).finish(0).get(0).outputs();
    List<Json> listed = file.manifest.get("replies").items();
    var best = new ArrayList<Reply>();
    for (int i = 0; i < ranked.first("count"); i++) {
      String text = listed.get(ranked.ints("index")[i]).text();
      best.add(new Reply(text, ranked.floats("confidence")[i]));
    }
    return best;
  }
}
