// The tasks that read text.

import type { ModelFile } from "./file";
import { sources } from "./sentences";
import { bestTokens, detokenize, hasWords, toBytes, tokenize } from "./tokens";

export interface Generated {
  text: string;
  score: number;
  /** Whether the output hit the length limit. */
  truncated: boolean;
}

export interface Scored {
  text: string;
  confidence: number;
}

const NO_PREFIX = { prefix: [], prefix_length: [0] };

/** The best translation or continuation. `onPartial` gets the text so far after each sentence. */
export async function generate(
  file: ModelFile,
  text: string,
  onPartial?: (text: string) => void,
): Promise<Generated> {
  const { codec } = file.manifestOf("seq2seq", "lm");
  const whole = { text: "", score: 0, truncated: false };
  if (codec.copy_wordless && text.trim() && !hasWords(text)) return { ...whole, text };

  const texts = [];
  for (const source of sources(codec, text)) {
    const tokenized = await tokenize(file, source);
    if (!tokenized.length[0]) continue;
    const found = await file.run("generate", { ...tokenized, ...NO_PREFIX });
    if (!found.count[0]) throw new Error("The model's constraints leave no output for this text.");
    texts.push(await detokenize(file, bestTokens(found)));
    whole.text = texts.join(" ");
    whole.score += found.score[0];
    whole.truncated ||= Boolean(found.truncated[0]);
    onPartial?.(whole.text);
  }
  return whole;
}

/** The best replies, best first. Blank text has none. */
export async function reply(file: ModelFile, context: string): Promise<Scored[]> {
  const { replies } = file.manifestOf("reply");
  const tokenized = await tokenize(file, context);
  if (!tokenized.length[0]) return [];
  const { index, confidence } = await file.run("reply", tokenized);
  return Array.from(index, (one, rank) => ({ text: replies[one], confidence: confidence[rank] }));
}

/** Every label, likeliest first. Blank text has none. */
export async function classify(file: ModelFile, text: string): Promise<Scored[]> {
  const { labels } = file.manifestOf("classify");
  const tokenized = await tokenize(file, text);
  if (!tokenized.length[0]) return [];
  const { probabilities } = await file.run("classify", tokenized);
  return labels
    .map((label, place) => ({ text: label, confidence: probabilities[place] }))
    .sort((one, other) => other.confidence - one.confidence);
}

/** Each word, with its label. */
export async function tag(file: ModelFile, text: string): Promise<[string, string][]> {
  const { labels } = file.manifestOf("tag");
  const tokenized = await tokenize(file, text);
  if (!tokenized.length[0]) return [];
  const { label } = await file.run("tag", tokenized);
  const [bytes, { spans, length }] = [toBytes(file, text), tokenized];
  return Array.from(label.subarray(0, length[0]), (one, word) => [
    new TextDecoder().decode(bytes.subarray(spans[2 * word], spans[2 * word + 1])),
    labels[one],
  ]);
}
