// Holds one model, so that the page never waits for it.

import { expose } from "comlink";
import * as kseq from "../src";

let file: kseq.ModelFile;
let listener: kseq.Listener;

const model = {
  async open(content: Blob) {
    file = await kseq.ModelFile.open(await content.arrayBuffer());
    return file.manifest;
  },
  generate: (text: string, onPartial: (text: string) => void) =>
    kseq.generate(file, text, onPartial),
  reply: (text: string) => kseq.reply(file, text),
  classify: (text: string) => kseq.classify(file, text),
  tag: (text: string) => kseq.tag(file, text),
  forecast: async (table: Blob) => kseq.forecast(file, kseq.readCsv(await utf8(table))),
  listen: (language?: string) => void (listener = kseq.listen(file, language)),
  push: (samples: Float32Array) => listener.push(samples),
  partial: () => listener.partial(),
  finish: () => listener.finish(),
};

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
