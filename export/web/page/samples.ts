// The toy models that build.js copies beside the page, each with an input and Python's answer.

import { untilStopped } from "./activity";

/** An entry of the tests' stored records, which lie beside the models. */
type Answers = { text: string; numbers: number[] }[];

export interface Sample {
  model: File;
  input: File;
  expected: string | number[];
}

export const SAMPLES = {
  text: {
    task: "seq2seq",
    input: "One two. Five three four.",
    note: "It knows only the words one to five, which it puts into German.",
  },
  forecast: {
    task: "forecast",
    input: "forecast.csv",
    note: "It has learnt the sales of three made-up shops.",
  },
  speech: {
    task: "speech_ctc",
    input: "high-middle-low.wav",
    note: "It knows only three whistled tones: low, middle and high.",
  },
};

export type Kind = keyof typeof SAMPLES;

export async function loadSample(kind: Kind, stopped: AbortSignal): Promise<Sample> {
  const { task, input } = SAMPLES[kind];
  const files = Promise.all([
    download(`${task}.float.tflite`),
    download(`${task}.json`),
    kind === "text" ? new File([input], "sample.txt") : download(input),
  ]);
  const [model, record, inputFile] = await untilStopped(files, stopped);
  const { inputs, outputs } = JSON.parse(await record.text());
  const answers: Answers = outputs[model.name];
  const medians = answers.map(({ numbers }) => numbers[0]);
  const expected = kind === "forecast" ? medians : answers[inputs.indexOf(input)].text;
  return { model, input: inputFile, expected };
}

export async function download(name: string): Promise<File> {
  try {
    const response = await fetch(`samples/${name}`);
    if (!response.ok) throw new Error(`The server answered ${response.status}.`);
    return new File([await response.blob()], name);
  } catch (cause) {
    const mend = "Check the connection, and try again.";
    throw new Error(`The file ${name} could not be downloaded. ${mend}`, { cause });
  }
}
