package kseq;

import static java.time.ZoneOffset.UTC;

import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.YearMonth;
import java.time.temporal.ChronoUnit;

/** The step between rows. A time is in seconds since 1970 on the wall clock, or a step's number. */
record Frequency(String unit, int count) {
  static final long DAY = 86_400;
  private static final long MONDAY = 4; // The first of 1970, in days.

  boolean isDated() {
    return !unit.equals("step");
  }

  boolean isHourlyOrFiner() {
    return unit.equals("second") && count <= 3600;
  }

  /** How many steps {@code time} is after {@code first}. Refuses one that lies between two. */
  long steps(long first, long time) {
    long units =
        switch (unit) {
          case "month" -> ChronoUnit.MONTHS.between(month(first), month(time));
          case "business day" -> businessDay(time) - businessDay(first);
          default -> time - first;
        };
    if (units % count != 0) throw outOfStep(time);
    return units / count;
  }

  /** The end of a month leads to the ends of months. */
  long after(long first, long steps) {
    long units = steps * count;
    long clock = Math.floorMod(first, DAY);
    switch (unit) {
      case "month":
        LocalDate later = date(first).plusMonths(units);
        boolean atEnd = date(first).equals(month(first).atEndOfMonth());
        return (atEnd ? YearMonth.from(later).atEndOfMonth() : later).toEpochDay() * DAY + clock;
      case "business day":
        long day = businessDay(first) + units;
        return (MONDAY + Math.floorDiv(day, 5L) * 7 + Math.floorMod(day, 5L)) * DAY + clock;
      default:
        return first + units;
    }
  }

  /** In ISO 8601, or as a number. */
  String spell(long time) {
    return isDated() ? LocalDateTime.ofEpochSecond(time, 0, UTC).toString() : Long.toString(time);
  }

  @Override
  public String toString() {
    return count == 1 ? unit : count + " " + unit + "s";
  }

  private long businessDay(long time) {
    long day = date(time).toEpochDay() - MONDAY;
    if (Math.floorMod(day, 7L) >= 5) throw outOfStep(time);
    return Math.floorDiv(day, 7L) * 5 + Math.floorMod(day, 7L);
  }

  private KseqException outOfStep(long time) {
    return new KseqException(spell(time) + " is out of step: there is a row every " + this + ".");
  }

  private static LocalDate date(long time) {
    return LocalDate.ofEpochDay(Math.floorDiv(time, DAY));
  }

  private static YearMonth month(long time) {
    return YearMonth.from(date(time));
  }
}
