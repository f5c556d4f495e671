// A time is in seconds since 1970 on the wall clock or, without dates, a step's number.

import { Temporal } from "temporal-polyfill";
import { quote } from "./table.js";

export const DAY = 86_400;

const ISO = /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?<zone>Z|[+-]\d\d:?\d\d)?)?$/;
const STEP = /^-?\d{1,12}$/;
const COMPACT_DATE = /^(19|20)\d{4}(\d\d){0,2}$/;
const YEAR_SPAN = /^(\d{4})-(\d\d)$/;
const HOUR = /^(\d\d?)(?::([0-5]\d)(?::([0-5]\d))?)?$/;

export interface Time {
  wall: number;
  /** The seconds ahead of UTC, if the cell has a zone. */
  offset?: number;
}

/** From a row's time cell and, if the model has one, its cell of hours. */
export function toTime(cells: string[], dated: boolean, timezone: string | null): Time {
  const [cell, hour] = cells;
  if (cells.length > 2 || (cells.length > 1 && /^\w+$/.test(cell))) {
    throw new Error("This host takes times as one column of dates, or as a date and an hour.");
  }
  if (!dated) {
    if (!STEP.test(cell)) throw new Error(`${quote(cell)} is not a step's number.`);
    return { wall: Number(cell) };
  }
  const time = toDate(cell, timezone);
  if (hour === undefined) return time;
  const [, hours, minutes = 0, seconds = 0] = HOUR.exec(hour) ?? [];
  const clock = 3600 * Number(hours) + 60 * Number(minutes) + Number(seconds);
  if (!(clock <= DAY)) throw new Error(`${quote(hour)} is not an hour such as 13 or 13:30.`);
  return { wall: dayOf(time.wall) * DAY + clock };
}

function toDate(cell: string, timezone: string | null): Time {
  const text = /^\d{4}-\d\d$/.test(cell) ? `${cell}-01` : cell;
  const match = ISO.exec(text);
  if (!match) throw new Error(`${quote(cell)} is not an ISO date, as in 2024-01-31 13:30.`);
  const zone = match.groups?.zone;
  try {
    if (!zone) return { wall: toWall(Temporal.PlainDateTime.from(text)) };
    const instant = Temporal.Instant.from(text);
    const local = instant.toZonedDateTimeISO(timezone ?? (zone === "Z" ? "UTC" : zone));
    return { wall: toWall(local.toPlainDateTime()), offset: local.offsetNanoseconds / 1e9 };
  } catch (cause) {
    throw new Error(`${quote(cell)} is not on the calendar.`, { cause });
  }
}

/** Whether a table of no known form counts its steps. */
export function areStepNumbers(cells: string[]): boolean {
  if (new Set(cells).size > 1 && cells.every(spansTwoYears)) {
    throw new Error(`${quote(cells[0])} is a fiscal year. Write each year as one number.`);
  }
  if (!cells.every((cell) => COMPACT_DATE.test(cell))) return STEP.test(cells[0]);
  throw new Error(`${quote(cells[0])} may be a date or a number. Write dates as in 2024-01-31.`);
}

function spansTwoYears(cell: string): boolean {
  const [, first, second] = YEAR_SPAN.exec(cell) ?? [];
  return (Number(first) + 1) % 100 === Number(second);
}

/** Returns the day and the second, as a file takes a time. */
export const splitTime = (wall: number) => [dayOf(wall), wall - dayOf(wall) * DAY];

export const spellTime = (wall: number, dated: boolean) =>
  dated ? new Date(1000 * wall).toISOString().replace("T", " ").slice(0, 19) : String(wall);

const dayOf = (wall: number) => Math.floor(wall / DAY);

const toWall = (time: Temporal.PlainDateTime) =>
  Math.round(time.toZonedDateTime("UTC").epochMilliseconds / 1000);
