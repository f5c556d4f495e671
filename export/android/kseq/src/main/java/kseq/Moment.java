package kseq;

import static java.time.ZoneOffset.UTC;

import java.time.DateTimeException;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.time.temporal.TemporalAccessor;

/**
 * A row's time.
 *
 * @param wall the seconds since 1970 on the wall clock, or a step's number
 * @param offset from UTC, or null if the cell has none
 */
record Moment(long wall, ZoneOffset offset) {
  static final long DAY = 86_400;

  /** Takes ISO 8601 alone, as 03/04/2025 has two meanings. {@code zone} may be null. */
  static Moment parse(String cell, boolean dated, ZoneId zone) {
    try {
      if (!dated) return new Moment(Long.parseLong(cell), null);
      String iso = cell.length() == 10 ? cell + "T00:00" : cell.replace(' ', 'T');
      TemporalAccessor time =
          DateTimeFormatter.ISO_DATE_TIME.parseBest(iso, OffsetDateTime::from, LocalDateTime::from);
      ZoneOffset offset = null;
      if (time instanceof OffsetDateTime given) {
        time = zone == null ? given : given.atZoneSameInstant(zone);
        offset = ZoneOffset.from(time);
      }
      return new Moment(LocalDateTime.from(time).toEpochSecond(UTC), offset);
    } catch (DateTimeException | NumberFormatException error) {
      String expected = dated ? "a time such as 2025-03-31 or 2025-03-31 14:00" : "a step's number";
      throw new KseqException("\"" + cell + "\" is not " + expected + ".", error);
    }
  }

  /** Whether a table of no known form counts its steps. 20250331 is more likely a date. */
  static boolean isStepNumber(String cell) {
    return cell.matches("-?[0-9]{1,12}") && !cell.matches("(19|20)[0-9]{4}([0-9]{2}){0,2}");
  }

  /** Returns a time in ISO 8601, or as a number. */
  static String spell(long wall, boolean dated) {
    return dated ? LocalDateTime.ofEpochSecond(wall, 0, UTC).toString() : Long.toString(wall);
  }

  /** Returns the offset in seconds, or NaN if the cell has none and the time came twice. */
  float offsetIn(ZoneId zone) {
    if (offset != null) return offset.getTotalSeconds();
    if (zone == null) return 0;
    var offsets = zone.getRules().getValidOffsets(LocalDateTime.ofEpochSecond(wall, 0, UTC));
    return offsets.size() > 1 ? Float.NaN : 0;
  }
}
