package kseq;

import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;

/** One series' rows, laid on the model's grid of steps. Step 0 is the earliest row's. */
final class Series {
  private record Row(Moment time, Map<String, String> cells) {}

  private static final int ENOUGH_TO_JUDGE_SPACING = 11;

  /** The target, then the covariates. */
  final List<Column> columns = new ArrayList<>();

  final Frequency frequency;

  /** The step after the last reading. */
  final long origin;

  private final NavigableMap<Long, float[]> steps = new TreeMap<>();
  private final Map<Column, Float> statics = new HashMap<>();
  private final boolean absentIsZero;
  private final ZoneId zone;
  private final long firstTime;

  Series(Json schema, List<Map<String, String>> table, String target) {
    Json names = schema.get("columns");
    Json step = schema.get("frequency");
    frequency = new Frequency(step.get("unit").text(), step.get("count").integer());
    absentIsZero = schema.get("absent").text().equals("zero");
    zone = names.get("timezone").isNull() ? null : ZoneId.of(names.get("timezone").text());
    columns.add(new Column(target, "target", null));
    for (Json covariate : schema.get("covariates").items()) columns.add(Column.of(covariate));
    checkColumns(table, names);

    List<Row> rows = inOrder(table, names.get("time").texts());
    firstTime = rows.get(0).time().wall();
    place(rows);
    checkSpacing();
    for (Column column : columns) {
      if (column.role().equals("static")) statics.put(column, onlyValue(table, column));
    }
    origin = afterLastReading(rows, names.get("target").texts());
  }

  long time(long step) {
    return frequency.after(firstTime, step);
  }

  /** NaN if it is missing. */
  float value(long step, int column) {
    Float fixed = statics.get(columns.get(column));
    if (fixed != null) return fixed;
    if (steps.containsKey(step)) return steps.get(step)[column];
    return absentIsZero && column == 0 && 0 <= step && step < origin ? 0 : Float.NaN;
  }

  /** The steps of the rows after the last reading. */
  List<Long> future() {
    return new ArrayList<>(steps.tailMap(origin).keySet());
  }

  private void checkColumns(List<Map<String, String>> table, Json names) {
    if (table.isEmpty()) throw new KseqException("The table has no rows.");
    List<String> needed = names.get("time").texts();
    for (Column column : columns) needed.add(column.name());
    for (String name : needed) {
      if (table.stream().noneMatch(row -> row.containsKey(name))) {
        throw new KseqException("The table has no column " + name + ".");
      }
    }
    for (String id : names.get("id").texts()) {
      if (table.stream().map(row -> Column.cell(row, id)).distinct().count() > 1) {
        throw new KseqException("The rows differ in " + id + ". Give one series at a time.");
      }
    }
  }

  private List<Row> inOrder(List<Map<String, String>> table, List<String> timeColumns) {
    var rows = new ArrayList<Row>();
    for (Map<String, String> cells : table) {
      String time = Column.cell(cells, timeColumns.get(0));
      if (timeColumns.size() > 1) {
        String hour = Column.cell(cells, timeColumns.get(1));
        if (hour.matches("[0-9]{1,2}")) hour += ":00";
        time += (hour.indexOf(':') == 1 ? " 0" : " ") + hour;
      }
      rows.add(new Row(Moment.parse(time, frequency.isDated(), zone), cells));
    }
    if (rows.stream().map(row -> row.time().offset() == null).distinct().count() > 1) {
      throw new KseqException("Some times have an offset from UTC, and others have none.");
    }
    rows.sort(Comparator.comparingLong(row -> row.time().wall()));
    return rows;
  }

  private void place(List<Row> rows) {
    for (int i = 0; i < rows.size(); i++) {
      Moment time = rows.get(i).time();
      float[] values = new float[columns.size()];
      for (int c = 0; c < values.length; c++) values[c] = columns.get(c).value(rows.get(i).cells());
      float[] earlier = steps.put(frequency.steps(firstTime, time.wall()), values);
      if (earlier == null) continue;
      boolean third = i >= 2 && rows.get(i - 2).time().wall() == time.wall();
      if (third || !frequency.isHourlyOrFiner() || !time.cameTwice(rows.get(i - 1).time(), zone)) {
        throw new KseqException("There are two rows for " + frequency.spell(time.wall()) + ".");
      }
      for (int c = 0; c < values.length; c++) {
        values[c] = columns.get(c).merged(values[c], earlier[c]);
      }
    }
  }

  /** Weekly rows fit a daily grid too, but mean something else. */
  private void checkSpacing() {
    if (absentIsZero || steps.size() < ENOUGH_TO_JUDGE_SPACING) return;
    if (steps.keySet().stream().noneMatch(step -> steps.containsKey(step + 1))) {
      throw new KseqException("The rows are too far apart: there is one every " + frequency + ".");
    }
  }

  private static float onlyValue(List<Map<String, String>> table, Column column) {
    double[] values =
        table.stream()
            .filter(row -> !Column.cell(row, column.name()).isEmpty())
            .mapToDouble(column::value)
            .distinct()
            .toArray();
    if (values.length > 1) {
      throw new KseqException("The column " + column.name() + " is static, but its cells differ.");
    }
    return values.length == 1 ? (float) values[0] : column.value(Map.of());
  }

  /** Several targets share one origin. */
  private long afterLastReading(List<Row> rows, List<String> targets) {
    long after = 0;
    for (Row row : rows) {
      if (targets.stream().anyMatch(target -> !Column.cell(row.cells(), target).isEmpty())) {
        after = frequency.steps(firstTime, row.time().wall()) + 1;
      }
    }
    return after;
  }
}
