// Runs a file's job for a text, and knows no task. ../../FORMAT.md defines the protocol.

import type { ModelFile, Outputs } from "./file.js";
import { startJob, type Choices } from "./manifest.js";

/** Yields each pass's `output`, its `fault` if any, and its `arrays`. Leave the loop to stop. */
export async function* passes(file: ModelFile, text: string, choices: Choices = {}) {
  const { steps, faults, table } = startJob(file.manifest, choices);
  if (!text.isWellFormed()) throw new Error("The text holds half of a surrogate pair.");
  let rest = Int32Array.from(new TextEncoder().encode(text.normalize(file.manifest.normalization)));
  while (!table.done?.[0]) {
    const input = rest.subarray(0, file.capacity(steps[0], "input"));
    const final = Number(input.length === rest.length);
    Object.assign(table, { input, input_length: [input.length], final: [final] });
    const arrays: Outputs = { input }; // Unlike the table, it holds nothing of an earlier pass.
    for (let step = 0, last = steps.length - 1; step <= last;) {
      const outputs = await file.invoke(steps[step], table);
      Object.assign(table, Object.assign(arrays, outputs));
      step = outputs.status?.[0] && step < last ? last : (outputs.next?.[0] ?? step + 1);
    }
    const [code, source] = [table.fault[0], decode(input, 0, table.consumed[0])];
    const fault = code ? { code, message: faults[code], source } : undefined;
    rest = rest.subarray(table.consumed[0]);
    yield { output: decode(table.output, 0, table.output_length[0]), fault, arrays };
  }
}

export const decode = (bytes: Outputs[string], start: number, end: number) =>
  new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.from(bytes.subarray(start, end)));
