// Table rows in, and forecasts out. The file places the rows in time, by ../../FORMAT.md#rows.

import { readEntries, refuseTotals, type Entry } from "./entries.js";
import type { ModelFile, Outputs } from "./file.js";
import { Job } from "./job.js";
import { protocolOf, type Choices, type Schema } from "./manifest.js";
import { column, type Row } from "./table.js";
import { areStepNumbers, DAY, spellTime, splitTime } from "./times.js";

export interface ForecastOptions {
  /** The number of steps to forecast. By default, that of training. */
  horizon?: number;
  /** Whether known columns keep their last values in a series that has no future rows. */
  holdKnown?: boolean;
  /**
   * For readings that come one at a time: the results of the last call, or `[]` at first. The new
   * reading gets a `verdict`, and the intervals adapt to the errors so far.
   */
  previous?: Forecast[];
  /** The names of the columns. These and the options below are for a general file. */
  time?: string | string[];
  target?: string | string[];
  id?: string | string[];
  /** How the rows within one step are merged. */
  aggregate?: string;
  /** The step, such as "day" or "15 minutes". By default the file finds it. */
  frequency?: string;
}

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

export interface Verdict {
  value: number;
  expected: number;
  /** -1 or 1 if the value is below or above the 80% interval, and otherwise 0. */
  outside: number;
  /** The same for the 99.9% interval. */
  anomaly: number;
}

export interface Forecast {
  /** The series' cells in the id columns. */
  id: string[];
  target: string;
  /** Whether the times are dates, and not step numbers. */
  dated: boolean;
  /** What the model read. */
  history: Reading[];
  /** One for each of the series' future rows. If it has none, the whole horizon. */
  predictions: Prediction[];
  warnings: string[];
  /** How the latest reading compares with `previous`, if that ended one step before it. */
  verdict?: Verdict;
  /** What the file keeps of the series' errors, for the next call. */
  memory?: number[];
}

const [HISTORY, FORECAST] = [1, 2];

/** Forecasts each target of each series from its last reading on. Later rows give known columns. */
export async function forecast(
  file: ModelFile,
  rows: Row[],
  { time, target, id, holdKnown, previous, ...choices }: ForecastOptions = {},
): Promise<Forecast[]> {
  const manifest = file.manifestOf("forecast");
  protocolOf(manifest, "rows");
  if (!rows.length) throw new Error("The table has no rows.");
  const columns = columnsOf(manifest.schema, { time, target, id });
  const { general, frequency, covariates } = manifest.schema;
  const dated = general
    ? !areStepNumbers(rows.map(column(rows, columns.time[0])))
    : frequency.unit !== "step";
  if (choices.aggregate || manifest.schema.aggregate) refuseTotals(rows, columns.id);
  const entries = readEntries(rows, columns, covariates, dated);
  const groups = [...Map.groupBy(entries, ({ id }) => JSON.stringify(id))];
  const chosen: Choices = {
    ...choices,
    hold_known: holdKnown ? "yes" : "no",
    adapt: previous && "yes",
  };
  const { compare } = new Intl.Collator("en", { numeric: true });
  const start = (table: Outputs) => {
    const job = new Job(file, "rows", chosen);
    Object.assign(job.table, table, { dated: Int32Array.of(Number(dated)) });
    return job;
  };
  const whole = start({ whole: Int32Array.of(1) });
  if (groups.length > 1) await windows(whole, entries, 0).next();

  const memories = new Map(previous?.map((one) => [keyOf(one), one.memory]));
  const forecasts = [];
  for (const [, own] of groups.sort(([one], [other]) => compare(one, other))) {
    for (const [place, target] of columns.target.entries()) {
      const found: Forecast = { id: own[0].id, target, dated, ...emptyResults(own) };
      const memory = Float32Array.from(memories.get(keyOf(found)) ?? []);
      const job = start({ overview: whole.table.overview, memory });
      for await (const _ of windows(job, own, place)) collect(found, job, own, manifest);
      const { warnings = [] } = job.protocol;
      found.warnings.unshift(...warnings.filter((_, bit) => (job.first("warnings") >> bit) & 1));
      const [isJudged, outside, anomaly, value, expected] = job.table.verdict ?? [];
      if (isJudged) found.verdict = { value, expected, outside, anomaly };
      forecasts.push(previous ? { ...found, memory: [...job.table.memory] } : found);
    }
  }
  return forecasts;
}

function columnsOf({ general, columns }: Schema, names: ForecastOptions): Schema["columns"] {
  const [time, target, id] = [names.time, names.target, names.id].map((one) => [one ?? []].flat());
  if (general && time.length && target.length) return { time, target, id, timezone: null };
  if (general) throw new Error("This file forecasts any table. Name its time and its target.");
  if (![time, target, id].flat().length) return columns;
  throw new Error("This file was trained on its own columns. Leave out time, target and id.");
}

const keyOf = ({ id, target }: Forecast) => JSON.stringify([id, target]);

const emptyResults = (entries: Entry[]) => ({
  history: [],
  predictions: [],
  warnings: [...new Set(entries.flatMap(({ warnings }) => warnings))],
});

/** Runs the job on one target of a series, and yields whenever its table has a new window. */
async function* windows(job: Job, entries: Entry[], target: number) {
  const input = Float32Array.from(
    entries.flatMap((entry) => [
      ...[...splitTime(entry.wall), entry.offset ?? 0, Number(!entry.targets.every(isNaN))],
      ...[entry.targets[target], ...entry.covariates],
    ]),
  );
  for (let start = 0; !job.first("done");) {
    const end = start + job.capacity;
    const { consumed, fault, arrays } = await job.pass(
      input.subarray(start, end),
      end >= input.length,
    );
    const entry = entries[job.first("fault_row") - 1];
    if (fault) throw new Error(`${entry ? `Row ${entry.row}: ` : ""}${fault.message}`);
    start += consumed;
    if (arrays.kinds) yield;
  }
}

/** Adds the steps of the table's window to `found`. */
function collect(
  found: Forecast,
  { table, protocol }: Job,
  entries: Entry[],
  { schema, levels }: { schema: Schema; levels: number[] },
): void {
  const { kinds, notes, rows, day, second, targets, quantiles, total, mean } = table;
  kinds.forEach((kind, step) => {
    if (!kind) return;
    const [entry, lead] = [entries[rows[step] - 1], step - schema.context];
    const time = entry?.wall ?? day[step] * DAY + second[step];
    if (kind === HISTORY) {
      found.history.push({ time, value: isNaN(targets[step]) ? null : targets[step] });
    }
    if (notes[step]) {
      const place = entry ? `Row ${entry.row}` : spellTime(time, found.dated);
      found.warnings.push(`${place}: ${protocol.notes![notes[step]]}`);
    }
    if (kind === FORECAST) {
      const [own, sums] = [quantiles, total].map((all) => [
        ...all.subarray(lead * levels.length, (lead + 1) * levels.length),
      ]);
      const median = own[levels.indexOf(0.5)];
      found.predictions.push({ time, median, mean: mean[lead], quantiles: own, total: sums });
    }
  });
}
