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

/** Throws if some rows are marked as totals of the others, as `aggregate` would count both. */
export function refuseTotals(rows: Row[], id: string[]): void {
  const isMark = ([name, cell]: [string, unknown]) =>
    !id.includes(name) && /^\s*(grand |sub-?)?totals?:?\s*$/i.test(String(cell));
  const marked = rows.map((row) => Object.entries(row).some(isMark));
  const index = marked.indexOf(true);
  if (index >= 0 && marked.includes(false)) {
    throw new Error(`Row ${rowNumber(rows[index], index)} is a total. Remove the rows of totals.`);
  }
}

/** In order of time. */
export function readEntries(
  rows: Row[],
  { id, time, target, timezone }: Schema["columns"],
  covariates: Covariate[],
  dated: boolean,
): Entry[] {
  const [ids, times, targets] = [id, time, target].map((names) =>
    names.map((name) => column(rows, name)),
  );
  const readers = covariates.map((one) => covariateReader(one, rows));

  const entries = rows.map((row, index): Entry => {
    const cells = (columns: typeof ids) => columns.map((read) => read(row));
    const warnings: string[] = [];
    try {
      if (cells(ids).includes("")) throw new Error(`The id (${id.join(", ")}) is empty.`);
      return {
        ...toTime(cells(times), dated, timezone),
        row: rowNumber(row, index),
        id: cells(ids),
        targets: cells(targets).map(toNumber),
        covariates: readers.map((read) => read(row, warnings)),
        warnings,
      };
    } catch (cause) {
      throw new Error(`Row ${rowNumber(row, index)}: ${(cause as Error).message}`, { cause });
    }
  });
  if (entries[0].wall > entries.at(-1)!.wall) entries.reverse(); // Rows may share a time.
  entries.sort((one, other) => one.wall - other.wall);
  const unzoned = entries.find(({ offset }) => offset === undefined);
  if (unzoned && entries.some(({ offset }) => offset !== undefined)) {
    throw new Error(`Row ${unzoned.row}: Its time has no zone, but others have one.`);
  }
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
