// Holds one model, so that the page never waits for it.

import { expose } from "comlink";
import * as kseq from "../src";
import { guessColumns, ROW_NUMBER } from "./columns";

/** What a model is given: a table, or else a text or sound with the user's choices. */
export type Input =
  | { text: string; choices: kseq.Choices }
  | { table: Blob; options?: kseq.ForecastOptions }
  | { samples: Float32Array; choices: kseq.Choices };

let file: kseq.ModelFile;
let job: ReturnType<typeof kseq.passes>;
let listener: kseq.Listener;

const model = {
  async open(content: Blob, options: kseq.OpenOptions) {
    file = await kseq.ModelFile.open(await content.arrayBuffer(), "litert/", options);
  },
  manifest: () => file.manifest,
  execution: () => file.execution,

  startJob(text: string, choices: kseq.Choices, memory?: Int32Array | Float32Array) {
    job = kseq.passes(file, text, choices, memory);
  },
  async nextPass() {
    const { value } = await job.next();
    return (
      value && {
        output: value.output,
        fault: value.fault,
        memory: value.arrays.memory,
        forgotten: value.arrays.forgotten?.[0],
      }
    );
  },
  reply: (text: string) => kseq.reply(file, text),
  classify: (text: string) => kseq.classify(file, text),
  tag: (text: string) => kseq.tag(file, text),

  forecast,
  columns: async (table: Blob) => guessColumns(kseq.readCsv(await utf8(table))),

  listen: (choices: kseq.Choices, live: boolean) =>
    void (listener = kseq.listen(file, choices, { live })),
  push: (samples: Float32Array) => listener.push(samples),
  partial: () => listener.partial(),
  finish: () => listener.finish(),

  /** Returns the whole answer in a form that can be compared: a text, or a forecast's medians. */
  async answer(input: Input): Promise<string | number[]> {
    if ("samples" in input) return (await kseq.transcribe(file, input.samples, input.choices)).text;
    if ("table" in input) {
      const forecasts = await forecast(input.table, input.options);
      return forecasts.flatMap(({ predictions }) => predictions.map(({ median }) => median));
    }
    let answer = "";
    for await (const { output, fault } of kseq.passes(file, input.text, input.choices)) {
      answer += fault ? `${output} [${fault.message}] ` : output;
    }
    return answer;
  },
};

async function forecast(table: Blob, options: kseq.ForecastOptions = {}) {
  const rows = kseq.readCsv(await utf8(table));
  if (options.time === ROW_NUMBER) rows.forEach((row, index) => (row[ROW_NUMBER] = index + 1));
  return kseq.forecast(file, rows, { ...options, holdKnown: true });
}

/** `Blob.text` would turn another encoding's categories into unknown ones. */
async function utf8(content: Blob): Promise<string> {
  const bytes = await content.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error("This table is not text in UTF-8. Save it as “CSV UTF-8”.");
  }
}

export type Model = typeof model;
expose(model);
