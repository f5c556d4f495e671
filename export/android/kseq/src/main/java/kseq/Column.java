package kseq;

import java.nio.charset.StandardCharsets;
import java.text.Normalizer;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.zip.CRC32;

/** The target or a covariate. One of numbers has no {@code categories}. */
record Column(String name, List<String> categories) {
  // No thousands marks and no decimal commas, as 1,234 has two meanings.
  private static final Pattern NUMBER =
      Pattern.compile("[-+]?([0-9]+(\\.[0-9]*)?|\\.[0-9]+)(e[-+]?[0-9]+)?");
  private static final double LARGEST = 1e30;

  static Column of(Json covariate) {
    Json listed = covariate.get("categories");
    List<String> categories = listed.texts();
    categories.replaceAll(Column::folded);
    return new Column(covariate.get("name").text(), listed.isNull() ? null : categories);
  }

  /** A row's cell, trimmed; "" if it has none. */
  static String cell(Map<String, String> row, String name) {
    String cell = row.get(name);
    return cell == null ? "" : cell.strip();
  }

  /** As the model takes it: NaN if it is missing, and 0 for a new category. */
  float value(Map<String, String> row) {
    String cell = folded(cell(row, name));
    if (categories != null) {
      int place = categories.indexOf(cell) + 1;
      if (place > 0) return place;
      return cell.isEmpty() ? Float.NaN : categories.indexOf(hashed(cell)) + 1;
    }
    if (cell.isEmpty()) return Float.NaN;
    if (NUMBER.matcher(cell).matches() && Math.abs(Double.parseDouble(cell)) <= LARGEST) {
      return (float) Double.parseDouble(cell);
    }
    throw new KseqException(
        "In " + name + ", \"" + cell(row, name) + "\" is not a number such as -1234.5.");
  }

  /** What a file lists in place of an id or a rare category. */
  private static String hashed(String text) {
    var crc = new CRC32();
    crc.update(text.getBytes(StandardCharsets.UTF_8));
    return String.format(Locale.ROOT, "crc32:%08x", crc.getValue());
  }

  /** Going through capitals folds "ß" to "ss", as the listed categories were. */
  private static String folded(String text) {
    String composed = Normalizer.normalize(text, Normalizer.Form.NFC).replace('\u00a0', ' ');
    String folded = composed.toUpperCase(Locale.ROOT).toLowerCase(Locale.ROOT);
    return folded.equals("true") ? "1" : folded.equals("false") ? "0" : folded;
  }
}
