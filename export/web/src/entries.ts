// A table's rows as the numbers that a forecaster takes.

import type { Covariate, Schema } from "./manifest.js";
import { categoryReader, column, quote, rowNumber, toNumber, type Row } from "./table.js";
import { toTime, type Time } from "./times.js";

/** A parsed row. NaN is a missing value. */
export interface Entry extends Time {
  /** The row's number in a spreadsheet. */
  row: number;
  id: string[];
  targets: number[];
  covariates: number[];
  /** Of the categories in this row that the model has never seen. */
  warnings: string[];
}

/** In order of time. */
export function readEntries(schema: Schema, rows: Row[]): Entry[] {
  if (!rows.length) throw new Error("The table has no rows.");
  const { id, time, target } = schema.columns;
  const [ids, times, targets] = [id, time, target].map((names) =>
    names.map((name) => column(rows, name)),
  );
  const covariates = schema.covariates.map((one) => covariateReader(one, rows));

  const entries = rows.map((row, index): Entry => {
    const cells = (columns: typeof ids) => columns.map((read) => read(row));
    const warnings: string[] = [];
    try {
      if (cells(ids).includes("")) throw new Error(`The id (${id.join(", ")}) is empty.`);
      return {
        ...toTime(cells(times), schema),
        row: rowNumber(row, index),
        id: cells(ids),
        targets: cells(targets).map(toNumber),
        covariates: covariates.map((read) => read(row, warnings)),
        warnings,
      };
    } catch (cause) {
      throw new Error(`Row ${rowNumber(row, index)}: ${(cause as Error).message}`, { cause });
    }
  });
  entries.sort((one, other) => one.wall - other.wall);
  checkTimes(entries);
  return entries;
}

function covariateReader({ name, categories }: Covariate, rows: Row[]) {
  const cellOf = column(rows, name);
  const parse = categories ? categoryReader(categories) : toNumber;
  return (row: Row, warnings: string[]) => {
    const value = parse(cellOf(row));
    if (categories && value === 0) {
      warnings.push(
        `The ${name} ${quote(cellOf(row))} is new to the model, and counts as unknown.`,
      );
    }
    return value;
  };
}

function checkTimes(entries: Entry[]): void {
  const unzoned = entries.find(({ instant }) => instant === undefined);
  if (unzoned && entries.some(({ instant }) => instant !== undefined)) {
    refuse(unzoned, "Its time has no zone, but others have one.");
  }
  // One mistyped year would move the start of a history, or that of every forecast.
  const times = [...new Set(entries.map(({ wall }) => wall))];
  if (times.length < 10) return;
  const [first, second, beforeLast, last] = [0, 1, -2, -1].map((place) => times.at(place)!);
  const far = "Its time is far from all others. Is it mistyped?";
  if (second - first > last - second) refuse(entries[0], far);
  if (last - beforeLast > beforeLast - first) refuse(entries.at(-1)!, far);
}

export function refuse(entry: Entry, reason: string): never {
  throw new Error(`Row ${entry.row}: ${reason}`);
}
