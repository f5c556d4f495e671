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
 * @param wall as {@link Frequency} counts it
 * @param offset from UTC, or null if the cell has none
 */
record Moment(long wall, ZoneOffset offset) {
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

  /** Whether the two are the same time on a clock that was put back between them. */
  boolean cameTwice(Moment other, ZoneId zone) {
    if (wall != other.wall) return false;
    if (offset != null) return !offset.equals(other.offset);
    return zone != null
        && zone.getRules().getValidOffsets(LocalDateTime.ofEpochSecond(wall, 0, UTC)).size() > 1;
  }
}
