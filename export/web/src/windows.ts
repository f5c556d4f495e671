// Recognise sound a window at a time, with Whisper or another model that attends.

import type { ModelFile } from "./file.js";
import type { Manifest } from "./manifest.js";
import { concatenate, isSilent, quietest, trimmed } from "./sound.js";
import type { Listener, Utterance } from "./speech.js";
import { bestTokens, detokenize, hasWords } from "./spelling.js";
import { heardNoSpeech, isRepetitive, openingFor } from "./whisper.js";

const SHORTEST_TO_SPLIT = 4; // Seconds.

/** Windows meet in pauses, and each sample is in exactly one, so no word is heard twice. */
export class WindowListener implements Listener {
  private readonly manifest: Manifest<"speech_attention" | "whisper">;
  private waiting: Float32Array = new Float32Array();
  private opening: number[];

  constructor(
    private readonly file: ModelFile,
    language?: string,
  ) {
    this.manifest = file.manifestOf("speech_attention", "whisper");
    this.opening = this.manifest.task === "whisper" ? openingFor(this.manifest, language) : [];
  }

  async push(samples: Float32Array): Promise<Utterance[]> {
    const { sample_rate, max_samples } = this.manifest;
    const ended = [];
    this.waiting = concatenate(this.waiting, samples);
    while (this.waiting.length > max_samples) {
      const cut = quietest(this.waiting, sample_rate, Math.floor(max_samples / 3), max_samples);
      ended.push(...(await this.read(this.take(cut))));
    }
    return ended;
  }

  async partial(): Promise<string> {
    const { opening } = this;
    const utterances = await this.read(this.waiting);
    this.opening = opening; // A first syllable must not settle the language.
    return utterances
      .map(({ text }) => text)
      .join(" ")
      .replace(/[\uFFFD ]+$/, "");
  }

  finish(): Promise<Utterance[]> {
    return this.read(this.take(this.waiting.length));
  }

  private take(count: number): Float32Array {
    const taken = this.waiting.subarray(0, count);
    this.waiting = this.waiting.subarray(count);
    return taken;
  }

  private async read(window: Float32Array): Promise<Utterance[]> {
    const { task, sample_rate } = this.manifest;
    const audio = trimmed(window, sample_rate);
    if (isSilent(audio, sample_rate)) return [];
    const { opening } = this;
    const found = await this.file.run("transcribe", {
      audio,
      length: [audio.length],
      opening,
      opening_length: [opening.length],
    });
    const text = (await detokenize(this.file, bestTokens(found))).trim();
    const truncated = Boolean(found.truncated[0]);
    if (task !== "whisper") return text ? [{ text, truncated }] : [];

    const seconds = audio.length / sample_rate;
    if (heardNoSpeech(found, opening, text, seconds)) return [];
    this.opening = [opening[0], ...found.tokens.subarray(0, opening.length - 1)]; // With the language.
    if (seconds >= SHORTEST_TO_SPLIT && (truncated || (await isRepetitive(text)))) {
      // Other sound gives other scores, so a loop seldom survives in both halves.
      const cut = quietest(audio, sample_rate, audio.length >> 2, (3 * audio.length) >> 2);
      const firstHalf = await this.read(audio.subarray(0, cut));
      return [...firstHalf, ...(await this.read(audio.subarray(cut)))];
    }
    return hasWords(text) ? [{ text, truncated }] : [];
  }
}
