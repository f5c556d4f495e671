// Raw table rows in, and forecasts out.

import { readEntries } from "./entries.js";
import type { ModelFile } from "./file.js";
import { hasReading, Series } from "./series.js";
import type { Row } from "./table.js";
import { DAY, dayOf } from "./times.js";

export interface Reading {
  /** Seconds since 1970 on the wall clock, so show it as UTC. Without dates, a step's number. */
  time: number;
  value: number | null;
}

export interface Prediction {
  time: number;
  median: number;
  mean: number;
  /** At the manifest's `levels`. */
  quantiles: number[];
  /** The same, of the sum up to and with this step. */
  total: number[];
}

export interface Forecast {
  /** The series' cells in the id columns. */
  id: string[];
  target: string;
  /** What the model read. */
  history: Reading[];
  /** One for each of the series' future rows. If it has none, the whole horizon. */
  predictions: Prediction[];
  warnings: string[];
}

const STATUS_BITS = [
  [1, "These days lie outside the years whose holidays the model has."],
  [2, "The series has no recent reading, and is forecast as a new item."],
] as const;

/**
 * Forecasts each target of each series from its last reading on. Later rows give known columns.
 * A series with no such rows is refused, unless `holdKnown` lets their last values stay.
 */
export async function forecast(
  file: ModelFile,
  rows: Row[],
  { holdKnown = false } = {},
): Promise<Forecast[]> {
  const { schema } = file.manifestOf("forecast");
  const entries = readEntries(schema, rows);
  const latest = entries.findLast(hasReading)?.wall;
  const groups = [...Map.groupBy(entries, ({ id }) => JSON.stringify(id))];
  const { compare } = new Intl.Collator("en", { numeric: true });

  const forecasts = [];
  for (const [, own] of groups.sort(([one], [other]) => compare(one, other))) {
    const series = new Series(schema, own, latest, holdKnown);
    const unknown = new Set(own.flatMap(({ warnings }) => warnings));
    for (const [place, target] of schema.columns.target.entries()) {
      const found = await forecastOne(file, series, place);
      forecasts.push({
        ...found,
        id: own[0].id,
        target,
        warnings: [...found.warnings, ...unknown],
      });
    }
  }
  return forecasts;
}

async function forecastOne(file: ModelFile, series: Series, target: number) {
  const { schema, levels } = file.manifestOf("forecast");
  const [{ context, horizon }, { origin, future }] = [schema, series];
  const steps = Array.from({ length: context + horizon }, (_, row) => origin - context + row);
  const values = steps.flatMap((step) => series.valuesAt(step, target));
  const walls = schema.frequency.unit === "step" ? [] : steps.map((step) => series.timeAt(step));
  const found = await file.run("forecast", {
    values: values.map((value) => value || 0),
    observed: values.map((value) => Number(!isNaN(value))),
    day: walls.map(dayOf),
    second: walls.map((wall) => wall - dayOf(wall) * DAY),
  });

  const history = steps
    .filter((step) => step >= 0 && step < origin)
    .map((step): Reading => {
      const [value] = series.valuesAt(step, target);
      return { time: series.shownTimeAt(step), value: isNaN(value) ? null : value };
    });
  const wanted = future.length ? future : steps.slice(context);
  const predictions = wanted
    .filter((step) => step < origin + horizon)
    .map((step): Prediction => {
      const lead = step - origin;
      const [quantiles, total] = [found.quantiles, found.total].map((all) => [
        ...all.subarray(lead * levels.length, (lead + 1) * levels.length),
      ]);
      const median = quantiles[levels.indexOf(0.5)];
      return { time: series.shownTimeAt(step), median, mean: found.mean[lead], quantiles, total };
    });

  const warnings: string[] = STATUS_BITS.flatMap(([bit, text]) =>
    found.status[0] & bit ? text : [],
  );
  if (series.held.size) {
    const names = [...series.held.keys()].map((place) => schema.covariates[place].name);
    const assumption = `the last values of ${names.join(" and ")} stay`;
    warnings.push(
      `No future rows follow, so the forecast assumes that ${assumption}. ` +
        "To plan other values, add rows with those columns filled in, and with no target.",
    );
  }
  if (predictions.length < wanted.length) {
    const surplus = wanted.length - predictions.length;
    warnings.push(
      `Rows past the horizon of ${horizon} steps get no forecast: the last ${surplus}.`,
    );
  }
  return { history, predictions, warnings };
}
