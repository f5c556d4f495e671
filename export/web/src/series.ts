// Lay one series' rows on a grid of steps.

import { refuse, type Entry } from "./entries.js";
import type { Schema } from "./manifest.js";
import { stepsBetween, timeAfter } from "./times.js";

export class Series {
  /** The number of steps before the forecast. */
  readonly origin: number;
  /** The steps from `origin` on that have a row. */
  readonly future: number[];
  /** The known columns' last values, by their places, if they stand in for future rows. */
  readonly held = new Map<number, number>();
  private readonly anchor: number;
  private readonly rows = new Map<number, Entry>();
  private readonly statics: Map<number, number>;

  /**
   * @param entries In order of time.
   * @param latest The time of the last reading in the whole table.
   * @param holdKnown Whether known columns keep their last values if there are no future rows.
   */
  constructor(
    private readonly schema: Schema,
    entries: Entry[],
    latest: number | undefined,
    holdKnown: boolean,
  ) {
    this.anchor = entries[0].wall;
    for (const entry of entries) this.place(entry);
    this.checkFrequency();
    this.statics = staticValues(schema, entries);
    this.origin = this.findOrigin(latest);
    this.future = [...this.rows.keys()].filter((step) => step >= this.origin);
    if (holdKnown && !this.future.length) this.holdKnown(entries);
    this.checkFuture(entries.at(-1)!);
  }

  timeAt(step: number): number {
    return timeAfter(this.schema.frequency, this.anchor, step);
  }

  /** As the table has it, if it has a row for this step. */
  shownTimeAt(step: number): number {
    return this.rows.get(step)?.wall ?? this.timeAt(step);
  }

  /** One of the targets, and then the covariates. NaN is a missing value. */
  valuesAt(step: number, target: number): number[] {
    const { absent, covariates } = this.schema;
    const row = this.rows.get(step);
    const isZero = absent === "zero" && step >= 0 && step < this.origin;
    const held = step >= this.origin ? this.held : undefined;
    return [
      row?.targets[target] ?? (isZero ? 0 : NaN),
      ...covariates.map(
        (_, place) => this.statics.get(place) ?? held?.get(place) ?? row?.covariates[place] ?? NaN,
      ),
    ];
  }

  private place(entry: Entry): void {
    const { frequency } = this.schema;
    const step = stepsBetween(frequency, this.anchor, entry.wall);
    if (!Number.isInteger(step)) {
      refuse(entry, `Its time is out of step. The model takes ${describe(this.schema)}.`);
    }
    const earlier = this.rows.get(step);
    if (!earlier) return void this.rows.set(step, entry);
    const cameTwice =
      entry.wall === earlier.wall && entry.instant !== earlier.instant && earlier.instant;
    if (!cameTwice) refuse(entry, `It repeats the time of row ${earlier.row}.`);
    this.rows.set(step, merged(this.schema, earlier, entry));
  }

  private checkFrequency(): void {
    const steps = [...this.rows.keys()];
    if (this.schema.absent === "zero" || steps.length <= 10) return;
    if (steps.some((step) => this.rows.has(step + 1))) return;
    throw new Error(
      `The table's rows are too far apart. The model takes ${describe(this.schema)}.`,
    );
  }

  /** As a rule, the step after the last reading. */
  private findOrigin(latest: number | undefined): number {
    if (latest === undefined) return 0;
    const { frequency, horizon, absent } = this.schema;
    const steps = [...this.rows.keys()];
    const now = Math.floor(stepsBetween(frequency, this.anchor, latest)) + 1;
    const lastRead = steps.findLast((step) => hasReading(this.rows.get(step)!)) ?? -1;
    // Empty rows that are too many to be the future, and are past for other series, are missing.
    const origin = Math.max(lastRead + 1, Math.min(now, steps.at(-1)! + 1 - horizon));
    if (absent === "missing") return origin;
    // An item that has not sold lately has no recent rows.
    return Math.max(origin, Math.min(now, steps.find((step) => step >= origin) ?? now));
  }

  private holdKnown(entries: Entry[]): void {
    this.schema.covariates.forEach(({ role }, place) => {
      const last = entries.findLast(({ covariates }) => !isNaN(covariates[place]));
      if (role === "known" && last) this.held.set(place, last.covariates[place]);
    });
  }

  private checkFuture(last: Entry): void {
    this.schema.covariates.forEach(({ name, role }, place) => {
      if (role !== "known" || this.held.has(place)) return;
      if (!this.future.length) {
        refuse(last, `No future rows follow. Add some, with ${name} and with no target.`);
      }
      for (const step of this.future.filter((one) => one < this.origin + this.schema.horizon)) {
        const row = this.rows.get(step)!;
        if (isNaN(row.covariates[place])) refuse(row, `${name} must be known to forecast.`);
      }
    });
  }
}

export const hasReading = ({ targets }: Entry) => !targets.every(isNaN);

const describe = ({ frequency: { count, unit } }: Schema) =>
  count === 86_400 && unit === "second"
    ? "a row for each day"
    : `a row for each ${count === 1 ? unit : `${count} ${unit}s`}`;

/** By their places among the covariates. One row is enough to give such a value. */
function staticValues({ covariates }: Schema, entries: Entry[]): Map<number, number> {
  const values = new Map<number, number>();
  covariates.forEach(({ name, role, categories }, place) => {
    if (role !== "static") return;
    const valueOf = (entry: Entry) => entry.covariates[place];
    const isGiven = (value: number) => !isNaN(value) && categories?.[value - 1] !== "";
    const [first = entries[0], ...others] = entries.filter((one) => isGiven(valueOf(one)));
    const changed = others.find((one) => valueOf(one) !== valueOf(first));
    if (changed) refuse(changed, `${name} differs from row ${first.row}, but is static.`);
    values.set(place, valueOf(first));
  });
  return values;
}

/** The two rows of an hour that came twice, whatever their order. It takes no third. */
function merged({ covariates }: Schema, one: Entry, other: Entry): Entry {
  const merge = (a: number, b: number, isCategory = false) =>
    isNaN(a) ? b : isNaN(b) ? a : isCategory ? Math.max(a, b) : (a + b) / 2;
  return {
    ...one,
    instant: undefined,
    targets: one.targets.map((value, place) => merge(value, other.targets[place])),
    covariates: one.covariates.map((value, place) =>
      merge(value, other.covariates[place], Boolean(covariates[place].categories)),
    ),
  };
}
