// From text to ids and back. The vocabulary is in the graph.

import { StatusError, TOO_LONG, type ModelFile, type Outputs } from "./file";

export function toBytes(file: ModelFile, text: string): Uint8Array {
  // TextEncoder would put U+FFFD in its place.
  if (!text.isWellFormed()) throw new Error("The text holds half of a surrogate pair.");
  return new TextEncoder().encode(text.normalize(file.manifest.normalization));
}

/** The inputs of the model's own signature. Their `length` is 0 for blank text. */
export async function tokenize(file: ModelFile, text: string): Promise<Outputs> {
  const bytes = toBytes(file, text);
  if (bytes.length > file.capacity("tokenize", "bytes")) throw new StatusError(TOO_LONG);
  return file.run("tokenize", { bytes, length: [bytes.length] });
}

/** Broken bytes become U+FFFD. */
export async function detokenize(file: ModelFile, tokens: ArrayLike<number>): Promise<string> {
  const { bytes, length } = await file.run("detokenize", { tokens, length: [tokens.length] });
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  return decoder.decode(Uint8Array.from(bytes.subarray(0, length[0])));
}

/** The ids of a search's best result. */
export const bestTokens = ({ tokens, length }: Outputs) => tokens.subarray(0, length[0]);

export const hasWords = (text: string) => /[\p{L}\p{N}]/u.test(text);
