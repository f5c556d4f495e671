package kseq;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.text.Normalizer;
import java.util.Arrays;
import java.util.Map;
import java.util.regex.Pattern;

/** Text into a file's tokenizer, and out of it. */
final class Text {
  private static final Pattern LETTER_OR_DIGIT = Pattern.compile("[\\p{L}\\p{N}]");

  /** A text as the tokenizer read it, and the outputs of {@code tokenize}. */
  record Tokenized(byte[] utf8, Tensors outputs) {
    int length() {
      return outputs.first("length");
    }

    /** For the model's own signature. */
    Map<String, Object> inputs() {
      String name = outputs.ints("words") == null ? "tokens" : "words";
      return Map.of(name, outputs.ints(name), "length", length());
    }
  }

  private Text() {}

  static Tokenized tokenize(ModelFile file, String text) {
    int room = file.sizes("tokenize").get("bytes");
    // Left alone, getBytes would turn half of a surrogate pair into a question mark.
    if (!UTF_8.newEncoder().canEncode(text)) throw new KseqException(ModelFile.fault(3));
    var form = Normalizer.Form.valueOf(file.manifest.get("normalization").text());
    byte[] utf8 = Normalizer.normalize(text.strip(), form).getBytes(UTF_8);
    if (utf8.length > room) throw new KseqException(ModelFile.fault(4));
    int[] bytes = new int[utf8.length];
    Arrays.setAll(bytes, i -> utf8[i] & 0xff);
    return new Tokenized(utf8, file.run("tokenize", Map.of("bytes", bytes, "length", utf8.length)));
  }

  /** Broken bytes become U+FFFD. */
  static String detokenize(ModelFile file, int[] tokens, int length) {
    Tensors spelt =
        file.run("detokenize", Map.of("tokens", Arrays.copyOf(tokens, length), "length", length));
    int[] bytes = spelt.ints("bytes");
    byte[] utf8 = new byte[spelt.first("length")];
    for (int i = 0; i < utf8.length; i++) utf8[i] = (byte) bytes[i];
    return new String(utf8, UTF_8);
  }

  /** The text of a search's best result. */
  static String best(ModelFile file, Tensors found) {
    return detokenize(file, found.ints("tokens"), found.first("length"));
  }

  static boolean hasWords(String text) {
    return LETTER_OR_DIGIT.matcher(text).find();
  }
}
