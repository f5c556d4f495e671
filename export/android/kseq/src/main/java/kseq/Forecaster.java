package kseq;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Forecasts one series from its rows, as a CSV file has them: a cell's text for each column. */
public final class Forecaster {
  /**
   * @param time on the wall clock, in ISO 8601; or the step's number
   * @param quantiles at the forecaster's {@link #levels}
   * @param total quantiles of the sum from the first step to this one
   */
  public record Step(String time, float[] quantiles, float[] total, float mean) {
    public float median() {
      return quantiles[quantiles.length / 2];
    }
  }

  /**
   * @param outside -1 or 1 if the value is below or above the 80% interval, and otherwise 0
   * @param anomaly the same for the 99.9% interval
   */
  public record Verdict(float value, float expected, int outside, int anomaly) {}

  /**
   * @param verdict of {@link #update} on the latest reading, or null if it was not judged
   * @param memory what the file keeps of the series' errors, for the next {@link #update}
   */
  public record Forecast(List<Step> steps, List<String> warnings, Verdict verdict, float[] memory) {}

  private static final int FORECAST = 2;

  private final ModelFile file;
  private final Json schema;

  public Forecaster(ModelFile file) {
    this.file = file.expect("forecast");
    schema = file.manifest.get("schema");
  }

  /** Of the quantiles, rising. */
  public double[] levels() {
    return file.manifest.get("levels").items().stream().mapToDouble(Json::number).toArray();
  }

  /** For a model with one target. */
  public Forecast forecast(List<Map<String, String>> rows) {
    return forecast(rows, Map.of());
  }

  public Forecast forecast(List<Map<String, String>> rows, String target) {
    return forecast(rows, Map.of("target", target));
  }

  /**
   * Rows after the last reading are the future: they give the known columns, and each gets a
   * forecast. With no such rows, the whole horizon does.
   *
   * @param options the file's choices, such as "horizon"; the "target", if the model has several;
   *     and for a general file, the names of the "time" and the "target"
   */
  public Forecast forecast(List<Map<String, String>> rows, Map<String, ?> options) {
    return run(rows, new HashMap<>(options), null);
  }

  /**
   * Forecasts after each new reading, judges that reading, and adapts the intervals to the errors.
   *
   * @param memory that of the last result, or null at first
   */
  public Forecast update(List<Map<String, String>> rows, Map<String, ?> options, float[] memory) {
    var choices = new HashMap<String, Object>(options);
    choices.put("adapt", "yes");
    return run(rows, choices, memory);
  }

  private Forecast run(List<Map<String, String>> rows, Map<String, ?> choices, float[] memory) {
    List<String> time = names("time", choices.remove("time"));
    List<String> targets = names("target", choices.remove("target"));
    if (targets.size() > 1) throw new KseqException("Name one of the targets " + targets + ".");
    var table = new Table(file, "rows", choices);
    if (choices.get("aggregate") != null || !schema.get("aggregate").isNull()) {
      Rows.refuseTotals(rows, schema.get("columns").get("id").texts());
    }
    var series = new Rows(schema, rows, time, targets.get(0));
    table.arrays.arrays().put("dated", series.dated ? 1 : 0);
    if (memory != null) table.arrays.arrays().put("memory", memory);

    var found = new Forecast(new ArrayList<>(), new ArrayList<>(), null, null);
    for (int start = 0; table.arrays.first("done") == 0; start += table.arrays.first("consumed")) {
      int end = Math.min(series.input.length, start + table.capacity);
      float[] input = Arrays.copyOfRange(series.input, start, end);
      Tensors outputs = table.runPass(input, input.length, end == series.input.length);
      if (table.arrays.first("fault") != 0) {
        int row = table.arrays.first("fault_row");
        String place = row == 0 ? "" : "The row for " + series.time(row) + ": ";
        throw new KseqException(place + table.describe("", outputs).message());
      }
      if (outputs.has("kinds")) collect(found, series, table);
    }
    List<String> warnings = table.protocol.get("warnings").texts();
    for (int bit = 0; bit < warnings.size(); bit++) {
      if ((table.arrays.first("warnings") >> bit & 1) == 1) found.warnings.add(warnings.get(bit));
    }
    for (Column column : series.columns) {
      if (column.categories() != null && rows.stream().anyMatch(row -> column.value(row) == 0)) {
        found.warnings.add(column.name() + " has a new category, which counts as unknown.");
      }
    }
    float[] judged = table.arrays.floats("verdict");
    Verdict verdict = null;
    if (judged != null && judged[0] == 1) {
      verdict = new Verdict(judged[3], judged[4], (int) judged[1], (int) judged[2]);
    }
    return new Forecast(found.steps, found.warnings, verdict, table.arrays.floats("memory"));
  }

  /** Returns the columns in a role: the one that the caller names, or else those of training. */
  private List<String> names(String role, Object given) {
    List<String> own = schema.get("columns").get(role).texts();
    if (schema.get("general").isTrue()) {
      if (given == null) throw new KseqException("Name the " + role + " in the options.");
    } else if (given != null && !own.contains(given.toString())) {
      throw new KseqException("The model's " + role + " is " + own + ", not " + given + ".");
    }
    return given == null ? own : List.of(given.toString());
  }

  /** Adds the steps of the table's window to {@code found}. */
  private void collect(Forecast found, Rows series, Table table) {
    Tensors outputs = table.arrays;
    for (int step = 0; step < outputs.ints("kinds").length; step++) {
      int note = outputs.ints("notes")[step];
      if (note == 0 && outputs.ints("kinds")[step] != FORECAST) continue;
      int row = outputs.ints("rows")[step];
      long wall = outputs.ints("day")[step] * Moment.DAY + outputs.ints("second")[step];
      String time = row > 0 ? series.time(row) : Moment.spell(wall, series.dated);
      if (note > 0) {
        found.warnings.add(time + ": " + table.protocol.get("notes").texts().get(note));
        continue;
      }
      int lead = step - schema.get("context").integer();
      float[] quantiles = row(outputs.floats("quantiles"), lead);
      float[] total = row(outputs.floats("total"), lead);
      found.steps.add(new Step(time, quantiles, total, outputs.floats("mean")[lead]));
    }
  }

  private float[] row(float[] matrix, int lead) {
    int width = matrix.length / schema.get("horizon").integer();
    return Arrays.copyOfRange(matrix, lead * width, (lead + 1) * width);
  }
}
