package kseq;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Classifies a text, or tags its words. */
public record Labeller(ModelFile file) {
  public record Labelled(String text, String label, float confidence) {}

  /** Returns a classifier's one label, or a tagger's for each word; and none for blank text. */
  public List<Labelled> label(String text) {
    Job.Pass pass = new Job(file.expect("classify", "tag"), text, Map.of()).finish(0).get(0);
    Tensors found = pass.outputs();
    if (!found.has("label")) return List.of();
    if (file.task().equals("classify")) return List.of(labelled(text, found, 0));
    byte[] source = pass.source().getBytes(UTF_8);
    int[] spans = found.ints("spans");
    var words = new ArrayList<Labelled>();
    for (int i = 0; i < found.first("length"); i++) {
      String word = new String(source, spans[2 * i], spans[2 * i + 1] - spans[2 * i], UTF_8);
      words.add(labelled(word, found, i));
    }
    return words;
  }

  private Labelled labelled(String text, Tensors found, int place) {
    List<Json> labels = file.manifest.get("labels").items();
    int label = found.ints("label")[place];
    float confidence = found.floats("probabilities")[place * labels.size() + label];
    return new Labelled(text, labels.get(label).text(), confidence);
  }
}
