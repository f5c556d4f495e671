package kseq;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.Map;

/** Turns a recogniser's tokens into text. */
final class Tokens {
  private Tokens() {}

  /** Broken bytes become U+FFFD. */
  static String detokenize(ModelFile file, int[] tokens, int length) {
    Tensors spelt =
        file.run("detokenize", Map.of("tokens", Arrays.copyOf(tokens, length), "length", length));
    int[] bytes = spelt.ints("bytes");
    byte[] utf8 = new byte[spelt.first("length")];
    for (int i = 0; i < utf8.length; i++) utf8[i] = (byte) bytes[i];
    return new String(utf8, UTF_8);
  }

  /** Returns the text of a search's best result. */
  static String best(ModelFile file, Tensors found) {
    return detokenize(file, found.ints("tokens"), found.first("length"));
  }
}
