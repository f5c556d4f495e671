package kseq;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.List;

/** A classifier of texts, or a tagger of their words. */
public final class Labeller {
  public record Labelled(String text, String label, float confidence) {}

  private final ModelFile file;
  private final List<String> labels;

  public Labeller(ModelFile file) {
    this.file = file.expect("classify", "tag");
    labels = file.manifest.get("labels").texts();
  }

  /** A classifier's one label, or a tagger's for each word; none for blank text. */
  public List<Labelled> label(String text) {
    Text.Tokenized tokens = Text.tokenize(file, text);
    if (tokens.length() == 0) return List.of();
    Tensors found = file.run(file.task(), tokens.inputs());
    if (file.task().equals("classify")) return List.of(labelled(text, found, 0));
    var words = new ArrayList<Labelled>();
    int[] spans = tokens.outputs().ints("spans");
    for (int i = 0; i < tokens.length(); i++) {
      String word = new String(tokens.utf8(), spans[2 * i], spans[2 * i + 1] - spans[2 * i], UTF_8);
      words.add(labelled(word, found, i));
    }
    return words;
  }

  private Labelled labelled(String text, Tensors found, int place) {
    int label = found.ints("label")[place];
    float confidence = found.floats("probabilities")[place * labels.size() + label];
    return new Labelled(text, labels.get(label), confidence);
  }
}
