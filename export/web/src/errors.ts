// The errors that a caller may want to tell apart. The model can still be used after each.

const STATUSES: Record<number, string> = {
  1: "A length is outside its buffer.",
  2: "An id or a number is out of range.",
  3: "The bytes are not UTF-8.",
  4: "The text is longer than the model reads. Shorten it, or split it.",
};

/** The status of a text that is over the model's limit. */
export const TOO_LONG = 4;

/** A signature has refused its input. */
export class StatusError extends Error {
  override name = "StatusError";

  constructor(readonly status: number) {
    super(STATUSES[status] ?? `The model reports the status ${status}.`);
  }
}

/** This fault leaves an answer, so it is reported as `truncated`, and is not thrown. */
export const CUT_SHORT = 3;

/** A fault that a file reports, and its `source`: the text that it concerns, or a sound's times. */
export type Fault = { code: number; message: string; source: string };

/** Parts of the input had `faults`. `partial` is the answer to the rest. */
export class FaultError extends Error {
  override name = "FaultError";

  constructor(
    readonly faults: Fault[],
    readonly partial: string,
  ) {
    super(`${JSON.stringify(faults[0].source.trim().slice(0, 60))}: ${faults[0].message}`);
  }
}

export const messageOf = (error: unknown) => (error as Error | undefined)?.message ?? String(error);
