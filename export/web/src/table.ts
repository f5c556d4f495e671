// A table's rows and cells. Whatever could be read in two ways is refused.

import Papa from "papaparse";

export type Row = Record<string, string | number | boolean | null | undefined>;

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/;
const MISSING = new Set(["", "-", "na", "n/a", "#n/a", "nan", "null", "none"]);
const LARGEST = 1e30;

const rowNumbers = new WeakMap<Row, number>();

/** Returns the number that a spreadsheet shows beside a row: the header and blank rows count. */
export const rowNumber = (row: Row, index: number) => rowNumbers.get(row) ?? index + 2;

/** Returns the rows of text with a header. Its cells have commas between them, or tabs. */
export function readCsv(text: string): Row[] {
  const delimiter = /^[\r\n]*[^\n,]*\t/.test(text) ? "\t" : ","; // A spreadsheet copies with tabs.
  const { data, errors } = Papa.parse<string[]>(text, { delimiter });
  const [header, ...records] = data
    .map((cells, index) => ({ cells, number: index + 1 }))
    .filter(({ cells }) => cells.some((cell) => cell.trim()));
  const names = header?.cells ?? [];
  // Where semicolons are the custom, 1.234 is more than a thousand.
  const columns =
    delimiter === "\t" ? names.map((_, at) => records.map(({ cells }) => cells[at])) : [];
  if ((names.length === 1 && names[0].includes(";")) || columns.some(mayHaveThousands)) {
    throw new Error("Save the table with commas between its cells, and with decimal points.");
  }
  const repeated = names.find((name, place) => name && names.indexOf(name) < place);
  if (repeated) throw new Error(`The table has several columns named ${repeated}.`);
  for (const { row = 0, message } of errors) {
    throw new Error(`Row ${row + 1} is not valid CSV. ${message}.`);
  }
  return records.map(({ cells, number }) => {
    if (cells.length !== names.length) {
      const counts = `It has ${cells.length} cells, but the header has ${names.length}.`;
      throw new Error(`Row ${number} is not valid CSV. ${counts}`);
    }
    const row = Object.fromEntries(names.map((name, place) => [name, cells[place]]));
    rowNumbers.set(row, number);
    return row;
  });
}

/** Whether a column such as 987, 1.234 would change its shape if its points marked thousands. */
function mayHaveThousands(cells: string[]): boolean {
  const numbers = cells.filter((cell) => NUMBER.test(cell));
  const marked = numbers.filter((cell) => cell.includes("."));
  const isMixed = marked.length > 0 && marked.length < numbers.length;
  return isMixed && marked.every((cell) => /^-?[1-9]\d{0,2}\.\d{3}$/.test(cell));
}

/** Reads the column that has this name, whatever its letter case, as trimmed text. */
export function column(rows: Row[], name: string): (row: Row) => string {
  const plain = (text: string) => fold(text).replace(/[\s_]+/g, " ");
  const names = [...new Set(rows.flatMap(Object.keys))];
  const found = names.includes(name) ? [name] : names.filter((one) => plain(one) === plain(name));
  if (found.length !== 1) {
    const has = names.join(", ").slice(0, 300);
    throw new Error(`The table needs one column named ${name}. It has: ${has}.`);
  }
  return (row) => String(row[found[0]] ?? "").trim();
}

/** NaN for a missing value. */
export function toNumber(cell: string): number {
  const text = fold(cell);
  if (MISSING.has(text)) return NaN;
  if (NUMBER.test(text) && Math.abs(Number(text)) <= LARGEST) return Number(text);
  throw new Error(`${quote(cell)} is not a number such as 1234.5.`);
}

/** Gives a category's place from 1, 0 for a new one, and NaN for a missing one. */
export function categoryReader(categories: string[]): (cell: string) => number {
  const places = new Map(categories.map((one, place) => [fold(one), place + 1]));
  return (cell) => places.get(fold(cell)) ?? (cell ? (places.get(hashed(fold(cell))) ?? 0) : NaN);
}

/** What a file lists in place of an id or a rare category. */
function hashed(text: string): string {
  let crc = ~0;
  for (const byte of new TextEncoder().encode(text)) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return `crc32:${(~crc >>> 0).toString(16).padStart(8, "0")}`;
}

export const quote = (cell: string) => JSON.stringify(cell.slice(0, 60));

function fold(cell: string): string {
  const composed = cell.trim().normalize().replaceAll("\u00a0", " ");
  const text = composed.toUpperCase().toLowerCase(); // The detour turns ß into ss.
  return text === "true" ? "1" : text === "false" ? "0" : text;
}
