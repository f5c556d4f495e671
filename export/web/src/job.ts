// Runs a file's job, and knows no task. ../../FORMAT.md defines the protocol.

import type { ModelFile, Outputs } from "./file.js";
import { protocolOf, type Choices, type InputKind, type Protocol } from "./manifest.js";
import { newQueue } from "./runtime.js";

/** The passes of two jobs must not mix, or each could keep emptying the other's cache. */
const inTurn = newQueue();

/** The table of one job, on which it runs passes. The caller keeps the input. */
export class Job {
  readonly protocol: Protocol;
  readonly table: Outputs = {};
  /** The number of elements that a pass takes at most. */
  readonly capacity: number;

  constructor(
    private readonly file: ModelFile,
    input: InputKind,
    choices: Choices,
  ) {
    this.protocol = protocolOf(file.manifest, input);
    this.capacity = file.capacity(this.protocol.steps[0], "input");
    for (const [name, value] of Object.entries(choices)) {
      if (value !== undefined) this.choose(name, value);
    }
  }

  /** Returns an array's first value, or 0 if the table lacks it. */
  first(name: string): number {
    return this.table[name]?.[0] ?? 0;
  }

  /** Runs one pass. Unlike the table, its `arrays` hold nothing of an earlier one. */
  async pass(input: Outputs[string], final: boolean) {
    const { steps, faults } = this.protocol;
    Object.assign(this.table, { input, input_length: [input.length], final: [Number(final)] });
    const arrays: Outputs = { input };
    await inTurn(async () => {
      for (let step = 0, last = steps.length - 1; step <= last;) {
        const outputs = await this.file.invoke(steps[step], this.table);
        Object.assign(this.table, Object.assign(arrays, outputs));
        step = outputs.status?.[0] && step < last ? last : (outputs.next?.[0] ?? step + 1);
      }
    });
    const [code, length] = [this.first("fault"), this.first("output_length")];
    return {
      output: length ? decode(this.table.output, 0, length) : "",
      consumed: this.first("consumed"),
      fault: code ? { code, message: faults[code] } : undefined,
      arrays,
    };
  }

  private choose(name: string, value: string | number): void {
    const { kind, values = [] } = this.protocol.choices[name] ?? {};
    const text = String(value);
    if (kind === "text" || kind === "number") {
      this.table[name] = kind === "text" ? encode(text) : Float32Array.of(numberOf(name, text));
      this.table[`${name}_length`] = Int32Array.of(this.table[name].length);
    } else if (values.includes(text)) {
      this.table[name] = Int32Array.of(values.indexOf(text) + 1);
    } else {
      const listed = values.join(", ") || "none";
      throw new Error(`This file has no ${name} "${value}". It has: ${listed}.`);
    }
  }
}

/** Yields each pass's `output`, its `fault` if any, and its `arrays`. Leave the loop to stop. */
export async function* passes(
  file: ModelFile,
  text: string,
  choices: Choices = {},
  memory?: Outputs[string],
) {
  const job = new Job(file, "text", choices);
  if (memory) job.table.memory = memory;
  for (let rest = encode(text); !job.first("done");) {
    const input = rest.subarray(0, job.capacity);
    const { output, consumed, fault, arrays } = await job.pass(input, input.length === rest.length);
    rest = rest.subarray(consumed);
    yield { output, fault: fault && { ...fault, source: decode(input, 0, consumed) }, arrays };
  }
}

export const decode = (bytes: Outputs[string], start: number, end: number) =>
  new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.from(bytes.subarray(start, end)));

export function encode(text: string): Int32Array {
  if (!text.isWellFormed()) throw new Error("The text holds half of a surrogate pair.");
  return Int32Array.from(new TextEncoder().encode(text.normalize("NFC")));
}

function numberOf(name: string, text: string): number {
  if (text.trim() && Number.isFinite(Number(text))) return Number(text);
  throw new Error(`The ${name} is a number, not "${text}".`);
}
