// A time is in seconds since 1970 on the wall clock or, without dates, a step's number.

import { Temporal } from "temporal-polyfill";
import type { Frequency, Schema } from "./manifest.js";
import { quote } from "./table.js";

export const DAY = 86_400;
const FIRST_MONDAY = 4; // 5 January 1970.

const ISO = /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?<zone>Z|[+-]\d\d:?\d\d)?)?$/;
const HOUR = /^(\d\d?)(?::([0-5]\d)(?::([0-5]\d))?)?$/;

export interface Time {
  wall: number;
  /** Only if the cell has a zone. It tells apart the two readings of an hour that came twice. */
  instant?: number;
}

/** From a row's time cell and, if the model has one, its cell of hours. */
export function toTime([cell, hour]: string[], { frequency, columns }: Schema): Time {
  if (frequency.unit === "step") {
    if (!/^-?\d{1,15}$/.test(cell)) throw new Error(`${quote(cell)} is not a step's number.`);
    return { wall: Number(cell) };
  }
  const time = toDate(cell, columns.timezone);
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
    return { wall: toWall(local.toPlainDateTime()), instant: instant.epochMilliseconds };
  } catch (cause) {
    throw new Error(`${quote(cell)} is not on the calendar.`, { cause });
  }
}

/** How many steps `wall` is after `anchor`; not whole if it lies between two. */
export function stepsBetween({ unit, count }: Frequency, anchor: number, wall: number): number {
  if (unit === "month") return (monthOf(wall) - monthOf(anchor)) / count;
  if (unit === "business day") {
    return (businessDayOf(wall) - Math.floor(businessDayOf(anchor))) / count;
  }
  return (wall - anchor) / count;
}

/** The time `steps` after `anchor`. The end of a month leads to the ends of months. */
export function timeAfter({ unit, count }: Frequency, anchor: number, steps: number): number {
  if (unit === "month") {
    const start = fromWall(anchor);
    const later = start.add({ months: steps * count });
    return toWall(start.day === start.daysInMonth ? later.with({ day: later.daysInMonth }) : later);
  }
  if (unit === "business day") {
    const later = businessDayOf(anchor) + steps * count;
    const day = later + 2 * Math.floor(later / 5) + FIRST_MONDAY;
    return anchor + (day - dayOf(anchor)) * DAY;
  }
  return anchor + steps * count;
}

export const dayOf = (wall: number) => Math.floor(wall / DAY);

/** Counts Mondays to Fridays. A weekend lies between two of them. */
function businessDayOf(wall: number): number {
  const days = dayOf(wall) - FIRST_MONDAY;
  const weeks = Math.floor(days / 7);
  return 5 * weeks + Math.min(days - 7 * weeks, 4.5);
}

function monthOf(wall: number): number {
  const date = new Date(1000 * wall);
  return 12 * date.getUTCFullYear() + date.getUTCMonth();
}

const toWall = (time: Temporal.PlainDateTime) =>
  Math.round(time.toZonedDateTime("UTC").epochMilliseconds / 1000);

const fromWall = (wall: number) =>
  Temporal.Instant.fromEpochMilliseconds(1000 * wall)
    .toZonedDateTimeISO("UTC")
    .toPlainDateTime();
