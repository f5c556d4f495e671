package kseq;

import java.util.ArrayList;
import java.util.Arrays;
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

  public record Forecast(List<Step> steps, List<String> warnings) {}

  private static final int OUTSIDE_HOLIDAYS = 1;
  private static final int NO_HISTORY = 2;

  private final ModelFile file;
  private final Json schema;
  private final int context;
  private final int horizon;

  public Forecaster(ModelFile file) {
    this.file = file.expect("forecast");
    schema = file.manifest.get("schema");
    context = schema.get("context").integer();
    horizon = schema.get("horizon").integer();
  }

  /** Of the quantiles, rising. */
  public double[] levels() {
    return file.manifest.get("levels").items().stream().mapToDouble(Json::number).toArray();
  }

  /** For a model with one target. */
  public Forecast forecast(List<Map<String, String>> rows) {
    if (targets().size() > 1) throw new KseqException("Name one of the targets " + targets() + ".");
    return forecast(rows, targets().get(0));
  }

  /**
   * Rows after the last reading are the future: they give the known columns, and each gets a
   * forecast. With no such rows, the whole horizon does.
   */
  public Forecast forecast(List<Map<String, String>> rows, String target) {
    if (!targets().contains(target)) {
      throw new KseqException("The model forecasts " + targets() + ", not " + target + ".");
    }
    var series = new Series(schema, rows, target);
    List<Long> wanted = wantedSteps(series);
    Tensors found = file.run("forecast", window(series));
    var steps = new ArrayList<Step>();
    for (long step : wanted) {
      int lead = (int) (step - series.origin);
      steps.add(
          new Step(
              series.frequency.spell(series.time(step)),
              row(found.floats("quantiles"), lead),
              row(found.floats("total"), lead),
              found.floats("mean")[lead]));
    }
    return new Forecast(steps, warnings(series, rows, found.first("status")));
  }

  private List<String> targets() {
    return schema.get("columns").get("target").texts();
  }

  private List<Long> wantedSteps(Series series) {
    List<Long> future = series.future();
    if (future.stream().anyMatch(step -> step >= series.origin + horizon)) {
      throw new KseqException("The rows go on past the horizon of " + horizon + " steps.");
    }
    for (int c = 0; c < series.columns.size(); c++) {
      Column column = series.columns.get(c);
      if (!column.role().equals("known")) continue;
      if (future.isEmpty()) {
        throw new KseqException("Add future rows, with " + column.name() + " and no target.");
      }
      for (long step : future) {
        if (Float.isNaN(series.value(step, c))) {
          String time = series.frequency.spell(series.time(step));
          throw new KseqException(column.name() + " is empty at " + time + ", but must be known.");
        }
      }
    }
    if (future.isEmpty()) {
      for (int lead = 0; lead < horizon; lead++) future.add(series.origin + lead);
    }
    return future;
  }

  private Map<String, Object> window(Series series) {
    int length = context + horizon;
    int width = series.columns.size();
    float[] values = new float[length * width];
    int[] observed = new int[length * width];
    int[] day = new int[length];
    int[] second = new int[length];
    for (int row = 0; row < length; row++) {
      long step = series.origin - context + row;
      long time = series.frequency.isDated() ? series.time(step) : 0;
      day[row] = (int) Math.floorDiv(time, Frequency.DAY);
      second[row] = (int) Math.floorMod(time, Frequency.DAY);
      for (int column = 0; column < width; column++) {
        float value = series.value(step, column);
        if (Float.isNaN(value)) continue;
        values[row * width + column] = value;
        observed[row * width + column] = 1;
      }
    }
    return Map.of("values", values, "observed", observed, "day", day, "second", second);
  }

  private float[] row(float[] matrix, int lead) {
    int width = matrix.length / horizon;
    return Arrays.copyOfRange(matrix, lead * width, (lead + 1) * width);
  }

  private static List<String> warnings(Series series, List<Map<String, String>> rows, int status) {
    var warnings = new ArrayList<String>();
    if ((status & OUTSIDE_HOLIDAYS) != 0) {
      warnings.add("The model has no holidays for these days, and takes them as ordinary.");
    }
    if ((status & NO_HISTORY) != 0) {
      warnings.add("There is no reading in the context, so this is forecast as a new item.");
    }
    for (Column column : series.columns) {
      if (column.categories() != null && rows.stream().anyMatch(row -> column.value(row) == 0)) {
        warnings.add(column.name() + " has a new category, which counts as unknown.");
      }
    }
    return warnings;
  }
}
