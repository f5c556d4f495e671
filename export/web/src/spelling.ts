// Turns a recogniser's ids into text. The vocabulary is in the graph.

import type { ModelFile, Outputs } from "./file.js";

/** Returns the text of `tokens`, in which invalid bytes become U+FFFD. */
export async function detokenize(file: ModelFile, tokens: ArrayLike<number>): Promise<string> {
  const { bytes, length } = await file.run("detokenize", { tokens, length: [tokens.length] });
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  return decoder.decode(Uint8Array.from(bytes.subarray(0, length[0])));
}

/** Returns the ids of a search's best result. */
export const bestTokens = ({ tokens, length }: Outputs) => tokens.subarray(0, length[0]);

export const hasWords = (text: string) => /[\p{L}\p{N}]/u.test(text);
