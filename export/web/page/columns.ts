// A first guess at the roles of a table's columns, which the visitor can change.

import type { Row } from "../src";

/** The name of a column that the page adds, for a table that has no times. */
export const ROW_NUMBER = "(row number)";

const DATE = /^\d{4}-\d\d|^\d\d?[./-]\d\d?[./-]\d{2}/;

export function guessColumns(rows: Row[]) {
  if (!rows.length) throw new Error("The table has no rows.");
  const names = Object.keys(rows[0]).filter(Boolean);
  const cells = (name: string) => rows.map((row) => String(row[name]).trim()).filter(Boolean);
  const isNumeric = (name: string) =>
    2 * cells(name).filter((cell) => !isNaN(+cell)).length > cells(name).length;
  const isRising = (name: string) =>
    cells(name).every((cell, at, all) => /^\d+$/.test(cell) && (!at || +cell > +all[at - 1]));
  const count = (...some: string[]) =>
    new Set(rows.map((row) => JSON.stringify(some.map((name) => row[name])))).size;

  const counter = names.length > 1 && isRising(names[0]) ? names[0] : ROW_NUMBER;
  const time = names.find((name) => DATE.test(cells(name)[0])) ?? counter;
  const others = names.filter((name) => name !== time);
  const repeats = time !== ROW_NUMBER && count(time) < rows.length;
  const id = others.find(
    (name) => repeats && 3 * count(name) <= rows.length && count(time, name) === rows.length,
  );
  const target = others.find((name) => name !== id && isNumeric(name)) ?? others[0];
  return { names, time, target, id };
}
