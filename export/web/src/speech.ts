// Sound in, and timed text out. Sound is mono, from -1 to 1, at the manifest's `sample_rate`.

import { CUT_SHORT, FaultError, type Fault } from "./errors.js";
import type { ModelFile } from "./file.js";
import { decode, Job } from "./job.js";
import type { Choices } from "./manifest.js";

/** Times are seconds from the start of the sound. */
export type Word = { text: string; start: number; end: number };

/** An utterance, or a stretch of a long one. */
export interface Utterance extends Word {
  /** There are none if the model cannot time its words. */
  words: Word[];
  /** Whether it hit the length limit, and so may be incomplete. */
  truncated: boolean;
  /** With the choice `phrases`: the accepted one, if any, and the likeliest one's probability. */
  match?: { phrase: string | null; confidence: number };
}

/** One source of sound, in constant memory. Await each call before the next. */
export class Listener {
  private readonly job: Job;
  private readonly rate: number;
  private readonly window: Float32Array; // Its first `length` samples are not yet consumed.
  private length = 0;
  private consumed = 0;
  private shown = "";
  // What the caller has not been given yet.
  private ended: Utterance[] = [];
  private output = "";
  private faults: Fault[] = [];

  constructor(
    file: ModelFile,
    choices: Choices | string,
    private readonly live: boolean,
  ) {
    this.rate = file.manifestOf(
      "speech_ctc",
      "speech_attention",
      "speech_enrolled",
      "whisper",
    ).sample_rate;
    this.job = new Job(
      file,
      "sound",
      typeof choices === "string" ? { language: choices } : choices,
    );
    this.window = new Float32Array(this.job.capacity);
  }

  /** The code of the language that Whisper was given, or has detected by now. */
  get language(): string | null {
    const choice = this.job.protocol.choices.language;
    const code = choice?.values?.[this.job.first("language") - 1] ?? choice?.default;
    return code && code !== "auto" ? code : null;
  }

  /** Hears more sound, of any length. Returns the utterances that have ended. */
  async push(samples: Float32Array): Promise<Utterance[]> {
    if (this.job.first("done")) throw new Error("This listener has finished. Start another.");
    return (await this.hear(samples, false)).segments;
  }

  /** Returns the text since then, which may yet change. */
  async partial(): Promise<string> {
    return this.shown;
  }

  /** Ends the sound. Returns the utterances that `push` has not. */
  async finish(): Promise<Utterance[]> {
    return (await this.hear(new Float32Array(), true)).segments;
  }

  /** @internal Returns what is new. After a `FaultError`, the next call has this one's segments. */
  async hear(samples: Float32Array, final: boolean) {
    // A pass that is not full tells the file that the sound is live, however long its first piece.
    if (this.live && !this.job.table.input) await this.pass(false);
    while (samples.length) {
      while (this.length === this.window.length) await this.pass(false);
      const piece = samples.subarray(0, this.window.length - this.length);
      this.window.set(piece, this.length);
      this.length += piece.length;
      samples = samples.subarray(piece.length);
    }
    if (final) while (!this.job.first("done")) await this.pass(true);
    else if (this.live) while (this.length && (await this.pass(false)));

    const [text, faults] = [this.output, this.faults.splice(0)];
    this.output = "";
    if (faults.some(({ code }) => code !== CUT_SHORT)) throw new FaultError(faults, text);
    return { text, segments: this.ended.splice(0), truncated: faults.length > 0 };
  }

  /** Runs a pass, and returns how many samples it consumed. */
  private async pass(final: boolean): Promise<number> {
    const { job, window } = this;
    const { output, consumed, fault } = await job.pass(window.subarray(0, this.length), final);
    const segments = this.segments(fault?.code === CUT_SHORT);
    if (job.first("partial")) {
      this.shown = segments.map(({ text }) => text).join(" ");
    } else if (segments.length) {
      const match = { phrase: output.trim() || null, confidence: job.first("confidence") };
      if (job.first("matched")) segments.at(-1)!.match = match;
      this.ended.push(...segments);
      this.shown = "";
    }
    const [start, end] = [0, consumed].map((sample) => this.seconds(sample).toFixed(2));
    if (fault) this.faults.push({ ...fault, source: `${start} s to ${end} s` });
    this.output += output;
    window.copyWithin(0, consumed, this.length);
    this.length -= consumed;
    this.consumed += consumed;
    return consumed;
  }

  private segments(truncated: boolean): Utterance[] {
    const words = this.spans("words", "word_count");
    return this.spans("segments", "segment_count").map(({ first, stop, timed }) => {
      const inside = words.filter((word) => first <= word.first && word.first < stop);
      return { ...timed, words: inside.map((word) => word.timed), truncated };
    });
  }

  private spans(name: string, count: string) {
    return Array.from({ length: this.job.first(count) }, (_, row) => {
      const [first, stop, start, end] = this.job.table[name].subarray(4 * row, 4 * row + 4);
      const text = decode(this.job.table.text, first, stop);
      return { first, stop, timed: { text, start: this.seconds(start), end: this.seconds(end) } };
    });
  }

  private seconds(sample: number): number {
    return (this.consumed + sample) / this.rate;
  }
}

/**
 * Starts to recognise sound that comes in pieces.
 *
 * @param choices The file's choices, or only Whisper's language, such as "de" or "auto".
 * @param live False for a recording. It then gets the results of `transcribe`, and no partial text.
 */
export const listen = (file: ModelFile, choices: Choices | string = {}, { live = true } = {}) =>
  new Listener(file, choices, live);

/** Returns the text of a whole recording, of any length, with its timed segments. */
export async function transcribe(
  file: ModelFile,
  samples: Float32Array,
  choices: Choices | string = {},
) {
  const listener = listen(file, choices, { live: false });
  return { ...(await listener.hear(samples, true)), language: listener.language };
}
