// How Whisper is asked, and which of its answers to doubt (Radford et al. 2022).

import type { Outputs } from "./file.js";
import type { Manifest } from "./manifest.js";

const DETECT = -1;
// The paper's thresholds, from section 4.5.
const [NO_SPEECH, LOW_SCORE, REPETITIVE] = [0.6, -1, 2.4];
// For noise, Whisper writes "Thank you" with confidence, but doubts that it is speech.
const [DOUBT, FEW_WORDS, LONG_SECONDS] = [0.5, 2, 4];

/** The ids that ask for a transcript with no times. */
export function openingFor(manifest: Manifest<"whisper">, language?: string): number[] {
  const { start, transcribe, no_stamps, languages } = manifest.ids;
  const known = Object.entries(languages);
  const codes = new Map([["auto", DETECT], ["en", DETECT], ...known]);
  const id = codes.get(language ?? manifest.language ?? "auto");
  if (id === undefined) throw new Error(`The language is one of ${[...codes.keys()].join(", ")}.`);
  return known.length ? [start, id, transcribe, no_stamps] : [start, no_stamps];
}

/** The first step's score is the log-probability that there is speech. */
export function heardNoSpeech(found: Outputs, opening: number[], text: string, seconds: number) {
  const noSpeech = 1 - Math.exp(found.token_scores[0]);
  const words = new Set(text.toLowerCase().match(/[a-z]+|[\p{L}\p{N}]/gu)); // Not all have spaces.
  if (noSpeech > DOUBT && words.size <= FEW_WORDS && seconds > LONG_SECONDS) return true;
  const scores = [...found.token_scores.subarray(opening.length - 1, found.length[0] + 1)];
  const mean = scores.reduce((sum, score) => sum + score, 0) / scores.length;
  return noSpeech > NO_SPEECH && mean < LOW_SCORE;
}

export async function isRepetitive(text: string): Promise<boolean> {
  const plain = new Blob([text]);
  const packed = new Response(plain.stream().pipeThrough(new CompressionStream("deflate")));
  return plain.size > REPETITIVE * (await packed.arrayBuffer()).byteLength;
}
