// Checks and times a model on the visitor's device, and writes a report of plain text.

import type { Remote } from "comlink";
import type { OpenOptions } from "../src";
import { decodeAudio } from "../src/audio";
import { messageOf } from "../src/errors";
import { loadSample, SAMPLES, type Kind } from "./samples";
import { Session } from "./session";
import type { Input, Model } from "./worker";

type Answer = string | number[];

const REPEATS = 3;
const MOST_THREADS = 4; // A phone's further cores are its slow ones.
const TOLERANCE = 1e-3;
const SHOWN_NUMBERS = 5;

/** Yields the report's lines, each as soon as it is known. */
export async function* report(
  file: File,
  input: Input,
  stopped: AbortSignal,
): AsyncIterable<string> {
  const cores = navigator.hardwareConcurrency;
  yield `Browser: ${navigator.userAgent}`;
  yield `Cores: ${cores}`;
  yield `Input: ${describeInput(input)}`;

  const settings: [string, OpenOptions][] = [["1 thread", {}]];
  const threads = Math.min(cores, MOST_THREADS);
  if (threads > 1) settings.push([`${threads} threads`, { threads }]);
  settings.push(["WebGPU", { delegate: "webgpu" }]);

  let reference: Answer | undefined;
  for (const [name, options] of settings) {
    const start = performance.now();
    const line = await inNewSession(file, options, stopped, async (model) => {
      const load = performance.now() - start;
      const { answers, times } = await timeRuns(model, input);
      const { warnings } = await model.execution();
      if (warnings.length) return `not used. ${warnings.join(" ")}`;
      reference ??= answers[0];
      const agreement = answers.every((answer) => agree(answer, reference!)) ? "same" : "DIFFERENT";
      const median = times.slice(1).sort((one, other) => one - other)[REPEATS >> 1];
      const spent = `load ${spell(load)}, first run ${spell(times[0])}, then ${spell(median)}`;
      return `${spent}; ${agreement} answers`;
    });
    yield `${name}: ${line}`;
  }
  if (reference !== undefined) yield `Answer: ${describeAnswer(reference)}`;

  // Only the samples have answers from Python, so only they show that this device computes rightly.
  for (const kind of Object.keys(SAMPLES) as Kind[]) {
    yield `The ${kind} sample: ${await checkSample(kind, stopped)}`;
  }
}

/** Times a first run and `REPEATS` more. A setting that has fallen back to another is not timed. */
async function timeRuns(model: Remote<Model>, input: Input) {
  const [answers, times]: [Answer[], number[]] = [[], []];
  while (times.length <= REPEATS && !(await model.execution()).warnings.length) {
    const start = performance.now();
    answers.push(await model.answer(input));
    times.push(performance.now() - start);
  }
  return { answers, times };
}

async function checkSample(kind: Kind, stopped: AbortSignal): Promise<string> {
  const { model: file, input, expected } = await loadSample(kind, stopped);
  return inNewSession(file, {}, stopped, async (model) => {
    const answer = await model.answer(await readInput(input, model));
    if (agree(answer, expected)) return "the same answer as Python's";
    return `DIFFERENT: ${describeAnswer(answer)}, but Python has ${describeAnswer(expected)}`;
  });
}

async function readInput(file: File, model: Remote<Model>): Promise<Input> {
  const manifest = await model.manifest();
  if (manifest.task === "forecast") return { table: file };
  if (!("sample_rate" in manifest)) return { text: await file.text(), choices: {} };
  return {
    samples: await decodeAudio(await file.arrayBuffer(), manifest.sample_rate),
    choices: {},
  };
}

/** Each setting needs a worker of its own, as it needs another build of LiteRT.js. */
async function inNewSession(
  file: File,
  options: OpenOptions,
  stopped: AbortSignal,
  work: (model: Remote<Model>) => Promise<string>,
): Promise<string> {
  const session = new Session(file, options);
  try {
    return await session.use(stopped, work);
  } catch (error) {
    stopped.throwIfAborted();
    return `FAILED. ${messageOf(error)}`;
  } finally {
    session.close();
  }
}

function agree(answer: Answer, expected: Answer): boolean {
  if (typeof answer === "string" || typeof expected === "string") return answer === expected;
  const isClose = (value: number, at: number) =>
    Math.abs(value - expected[at]) <= TOLERANCE * Math.abs(expected[at]);
  return answer.length === expected.length && answer.every(isClose);
}

function describeInput(input: Input): string {
  if ("table" in input) return `a table of ${input.table.size} bytes`;
  if ("samples" in input) return `${input.samples.length} samples of sound`;
  const choices = Object.entries(input.choices).map(([name, value]) => `, ${name} "${value}"`);
  return JSON.stringify(input.text) + choices.join("");
}

function describeAnswer(answer: Answer): string {
  if (typeof answer === "string") return JSON.stringify(answer);
  const first = answer.slice(0, SHOWN_NUMBERS).map((value) => value.toPrecision(6));
  return `${answer.length} medians, which start ${first.join(", ")}`;
}

const spell = (milliseconds: number) => `${Math.round(milliseconds)} ms`;
