// Sound in, and text out. Sound is mono, from -1 to 1, at the manifest's `sample_rate`.

import { CtcListener } from "./ctc.js";
import type { ModelFile } from "./file.js";
import { WindowListener } from "./windows.js";

export interface Utterance {
  text: string;
  /** Whether it hit the length limit, and so may be incomplete. */
  truncated: boolean;
}

/** One source of live sound. Await each call before the next. */
export interface Listener {
  /** Hear more sound, of any length. Returns the utterances that have ended. */
  push(samples: Float32Array): Promise<Utterance[]>;
  /** The text since then, which may yet change. Unless the model streams, this reads it anew. */
  partial(): Promise<string>;
  /** The sound has ended. Returns the utterances that `push` has not. */
  finish(): Promise<Utterance[]>;
}

const LOUDEST = 16; // Float sound may overshoot 1 a little. Far beyond, it is integers.

/** @param language For Whisper, a code such as "de", or "auto". By default the file's. */
export function listen(file: ModelFile, language?: string): Listener {
  const { task } = file.manifestOf("speech_ctc", "speech_attention", "whisper");
  const listener =
    task === "speech_ctc" ? new CtcListener(file) : new WindowListener(file, language);
  return {
    async push(samples) {
      if (!samples.every((sample) => Math.abs(sample) <= LOUDEST)) {
        throw new Error("Samples lie between -1 and 1, but these are far larger, or NaN.");
      }
      return listener.push(samples);
    },
    partial: () => listener.partial(),
    finish: () => listener.finish(),
  };
}

/** The text of a whole recording, of any length. */
export async function transcribe(
  file: ModelFile,
  samples: Float32Array,
  language?: string,
): Promise<Utterance> {
  const listener = listen(file, language);
  const utterances = [...(await listener.push(samples)), ...(await listener.finish())];
  return {
    text: utterances.map(({ text }) => text).join(" "),
    truncated: utterances.some(({ truncated }) => truncated),
  };
}
