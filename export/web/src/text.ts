// Typed answers for the tasks that read text.

import { CUT_SHORT, FaultError } from "./errors.js";
import type { ModelFile, Outputs } from "./file.js";
import { decode, passes } from "./job.js";
import type { Choices } from "./manifest.js";

type Options = [onPartial?: (text: string) => void, choices?: Choices];

/** Returns the best translation, continuation or tree. `onPartial` gets the text so far. */
export async function generate(file: ModelFile, text: string, ...options: Options) {
  file.manifestOf("seq2seq", "lm", "parse");
  const { answer, results, truncated } = await finishJob(file, text, ...options);
  const score = results.reduce((sum, { score, rank }) => sum + (score?.[rank?.[0] ?? 0] ?? 0), 0);
  return { text: answer, score, truncated };
}

/** Returns the best replies, best first. Blank text has none. */
export async function reply(file: ModelFile, text: string) {
  const { replies } = file.manifestOf("reply");
  const [{ index = [], confidence }] = (await finishJob(file, text)).results;
  return [...index].map((id, rank) => ({ text: replies[id], confidence: confidence[rank] }));
}

/** Returns every label, likeliest first. Blank text has none. */
export async function classify(file: ModelFile, text: string) {
  const { labels } = file.manifestOf("classify");
  const [{ probabilities = [] }] = (await finishJob(file, text)).results;
  const scored = [...probabilities].map((confidence, id) => ({ text: labels[id], confidence }));
  return scored.sort((one, other) => other.confidence - one.confidence);
}

/** Returns each word with its label. */
export async function tag(file: ModelFile, text: string): Promise<[string, string][]> {
  const { labels } = file.manifestOf("tag");
  const [{ input, spans, length, label = [] }] = (await finishJob(file, text)).results;
  const word = (at: number) => decode(input, spans[2 * at], spans[2 * at + 1]);
  return [...label].slice(0, length?.[0]).map((id, at) => [word(at), labels[id]]);
}

/** Runs a whole job, and throws if a pass has a fault that leaves no answer. */
export function finishJob(file: ModelFile, text: string, ...[onPartial, choices]: Options) {
  return finishPasses(passes(file, text, choices), onPartial);
}

/** Does the same for a job that has been started. */
export async function finishPasses(job: ReturnType<typeof passes>, onPartial?: Options[0]) {
  let [answer, results, faults] = ["", [] as Outputs[], [] as FaultError["faults"]];
  for await (const { output, fault, arrays } of job) {
    answer += output;
    results.push(arrays);
    if (fault) faults.push(fault);
    onPartial?.(answer);
  }
  if (faults.some(({ code }) => code !== CUT_SHORT)) throw new FaultError(faults, answer);
  return { answer, results, truncated: faults.length > 0 };
}
