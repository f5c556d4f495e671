package kseq;

import java.util.Map;

/** Turns a text into a vector, with the file of an embedder, a replier or a classifier. */
public record Embedder(ModelFile file) {
  /** Returns a text's vector of length 1, so that a dot product is a cosine. */
  public float[] embed(String text) {
    return vector("embed", text);
  }

  float[] vector(String signature, String text) {
    int[] bytes = Table.encode(text);
    if (bytes.length > file.sizes("tokenize").get("bytes")) {
      throw new KseqException(ModelFile.fault(4));
    }
    Tensors tokens = file.run("tokenize", Map.of("bytes", bytes, "length", bytes.length));
    if (tokens.first("length") == 0) throw new KseqException("A blank text has no vector.");
    if (tokens.first("num_unknown") > 0) {
      throw new KseqException("The vocabulary cannot spell this text.");
    }
    return file.runStep(signature, tokens.arrays()).floats("vector");
  }
}
