package kseq;

import java.text.BreakIterator;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** Text in and text out: a translator, a summariser or a language model. */
public final class Generator {
  private final ModelFile file;
  private final Json codec;

  public Generator(ModelFile file) {
    this.file = file.expect("seq2seq", "lm");
    codec = file.manifest.get("codec");
  }

  public Answer generate(String source) {
    if (codec.get("copy_wordless").isTrue() && !Text.hasWords(source) && !isBlank(source)) {
      return new Answer(source, 0, false);
    }
    Answer whole = Answer.EMPTY;
    for (String part : parts(source.strip())) {
      Text.Tokenized tokens = Text.tokenize(file, part);
      if (tokens.length() > 0) {
        whole = whole.then(Answer.best(file, file.run("generate", tokens.inputs())));
      }
    }
    return whole;
  }

  /** A model that learnt from single sentences would drop all but the first of a paragraph. */
  private List<String> parts(String source) {
    String prefix = translationPrefix(source);
    boolean translates = !(prefix + translationPrefix(codec.get("source_prefix").text())).isEmpty();
    Json splits = codec.get("split_sentences");
    if (!(splits.isNull() ? translates : splits.isTrue())) return List.of(source);
    List<String> sentences = sentences(source.substring(prefix.length()));
    sentences.replaceAll(sentence -> prefix + " " + sentence.strip());
    return sentences;
  }

  private String translationPrefix(String text) {
    for (String prefix : codec.get("translation_prefixes").texts()) {
      if (text.regionMatches(true, 0, prefix, 0, prefix.length())) return prefix;
    }
    return "";
  }

  /** A piece with no word, such as a closing emoji, stays with its neighbour. */
  private static List<String> sentences(String text) {
    BreakIterator ends = BreakIterator.getSentenceInstance(Locale.ROOT);
    ends.setText(text);
    var sentences = new ArrayList<String>();
    int start = 0;
    for (int end = ends.next(); end != BreakIterator.DONE; end = ends.next()) {
      if (Text.hasWords(text.substring(start, end)) && Text.hasWords(text.substring(end))) {
        sentences.add(text.substring(start, end));
        start = end;
      }
    }
    sentences.add(text.substring(start));
    return sentences;
  }

  /** Unlike String.isBlank, this counts no-break spaces. */
  private static boolean isBlank(String text) {
    return text.chars().allMatch(c -> Character.isWhitespace(c) || Character.isSpaceChar(c));
  }
}
