package kseq;

import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** One series' rows, parsed and in order of time, as the protocol of FORMAT.md takes them. */
final class Rows {
  private static final Pattern TOTAL = Pattern.compile("(?i)(grand |sub-?)?totals?:?");

  /** The target, then the covariates. */
  final List<Column> columns = new ArrayList<>();

  final float[] input;
  final boolean dated;
  private final List<Moment> times = new ArrayList<>();

  /** A general file has no names of its own, so {@code time} and {@code target} give them. */
  Rows(Json schema, List<Map<String, String>> table, List<String> time, String target) {
    Json names = schema.get("columns");
    columns.add(new Column(target, null));
    for (Json covariate : schema.get("covariates").items()) columns.add(Column.of(covariate));
    checkColumns(table, time, names.get("id").texts());
    dated =
        schema.get("general").isTrue()
            ? !Moment.isStepNumber(Column.cell(table.get(0), time.get(0)))
            : !schema.get("frequency").get("unit").text().equals("step");
    ZoneId zone = names.get("timezone").isNull() ? null : ZoneId.of(names.get("timezone").text());

    var rows = new ArrayList<Map.Entry<Moment, Map<String, String>>>();
    for (var row : table) rows.add(Map.entry(Moment.parse(cell(row, time), dated, zone), row));
    if (rows.stream().map(row -> row.getKey().offset() == null).distinct().count() > 1) {
      throw new KseqException("Some times have an offset from UTC, and others have none.");
    }
    // Rows may share a time, and then the table's direction says which is last.
    long span = rows.get(rows.size() - 1).getKey().wall() - rows.get(0).getKey().wall();
    if (span < 0) Collections.reverse(rows);
    rows.sort(Comparator.comparingLong(row -> row.getKey().wall()));

    List<String> targets = names.get("target").texts(); // Several share one origin.
    targets.add(target);
    input = new float[rows.size() * (4 + columns.size())];
    int next = 0;
    for (var row : rows) {
      Moment moment = row.getKey();
      Map<String, String> cells = row.getValue();
      times.add(moment);
      input[next++] = Math.floorDiv(moment.wall(), Moment.DAY);
      input[next++] = Math.floorMod(moment.wall(), Moment.DAY);
      input[next++] = moment.offsetIn(zone);
      input[next++] = targets.stream().allMatch(name -> Column.cell(cells, name).isEmpty()) ? 0 : 1;
      for (Column column : columns) input[next++] = column.value(cells);
    }
  }

  /** Throws if some rows are marked as totals of the others, as aggregating would count both. */
  static void refuseTotals(List<Map<String, String>> table, List<String> ids) {
    var marked = new ArrayList<Boolean>();
    for (var row : table) {
      var names = row.keySet().stream().filter(name -> !ids.contains(name));
      marked.add(names.anyMatch(name -> TOTAL.matcher(Column.cell(row, name)).matches()));
    }
    if (marked.contains(true) && marked.contains(false)) {
      int number = marked.indexOf(true) + 1;
      throw new KseqException("Row " + number + " is a total. Remove the rows of totals.");
    }
  }

  /** Returns the time of a row, which the file counts from 1. */
  String time(int row) {
    return Moment.spell(times.get(row - 1).wall(), dated);
  }

  private void checkColumns(List<Map<String, String>> table, List<String> time, List<String> ids) {
    if (table.isEmpty()) throw new KseqException("The table has no rows.");
    var needed = new ArrayList<>(time);
    for (Column column : columns) needed.add(column.name());
    for (String name : needed) {
      if (table.stream().noneMatch(row -> row.containsKey(name))) {
        throw new KseqException("The table has no column " + name + ".");
      }
    }
    for (String id : ids) {
      if (table.stream().map(row -> Column.cell(row, id)).distinct().count() > 1) {
        throw new KseqException("The rows differ in " + id + ". Give one series at a time.");
      }
    }
  }

  /** Returns a row's time as one text, even if it has a column of hours. */
  private static String cell(Map<String, String> cells, List<String> time) {
    if (time.size() == 1) return Column.cell(cells, time.get(0));
    if (time.size() > 2 || Column.cell(cells, time.get(0)).matches("\\w+")) {
      throw new KseqException("This host takes times as one column, or as a date and an hour.");
    }
    String hour = Column.cell(cells, time.get(1));
    if (hour.matches("[0-9]{1,2}")) hour += ":00";
    return Column.cell(cells, time.get(0)) + (hour.indexOf(':') == 1 ? " 0" : " ") + hour;
  }
}
