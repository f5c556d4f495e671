// Recognise sound as it arrives, with a CTC model.

import type { ModelFile } from "./file.js";
import type { Framing } from "./manifest.js";
import { AUDIBLE, concatenate, pieces, power } from "./sound.js";
import type { Listener, Utterance } from "./speech.js";
import { bestTokens, detokenize } from "./spelling.js";

const PAUSE = 1; // The seconds without a new token that end an utterance.

interface Frame {
  /** The new token of a greedy search, or 0. */
  token: number;
  logProbabilities: Float32Array;
}

export class CtcListener implements Listener {
  private readonly framing: Framing;
  private readonly pauseFrames: number;
  private state: ArrayLike<number> = [];
  private waiting: Float32Array = new Float32Array(); // Less than a chunk of sound.
  private frames: Frame[] = []; // The utterance, up to now.
  private framesSinceSound = Infinity;

  constructor(private readonly file: ModelFile) {
    const { framing, sample_rate } = file.manifestOf("speech_ctc");
    this.framing = framing;
    this.pauseFrames = (PAUSE * sample_rate) / framing.frame_samples;
  }

  async push(samples: Float32Array): Promise<Utterance[]> {
    const { frame_samples, chunk_frames } = this.framing;
    const sound = concatenate(this.waiting, samples);
    const chunks = pieces(sound, frame_samples * chunk_frames);
    this.waiting = sound.slice(chunks.length * frame_samples * chunk_frames);

    const ended = [];
    for (const audio of chunks) {
      const heard = await this.file.run("stream", { audio, state: this.state });
      this.state = heard.next_state;
      const scores = heard.log_probabilities as Float32Array;
      const rows = pieces(scores, scores.length / chunk_frames);
      for (const [place, frame] of pieces(audio, frame_samples).entries()) {
        this.framesSinceSound = power(frame) >= AUDIBLE ? 0 : this.framesSinceSound + 1;
        ended.push(...(await this.advance(heard.tokens[place], rows[place])));
      }
    }
    return ended;
  }

  async partial(): Promise<string> {
    // A character of several bytes waits for its last one.
    return (await this.spell(greedy(this.frames))).replace(/[\uFFFD ]+$/, "");
  }

  async finish(): Promise<Utterance[]> {
    const { frame_samples, chunk_frames, delay_frames } = this.framing;
    const chunk = frame_samples * chunk_frames;
    const chunks = Math.ceil((this.waiting.length + delay_frames * frame_samples) / chunk);
    const ended = await this.push(new Float32Array(chunks * chunk - this.waiting.length));
    return [...ended, ...(await this.endUtterance(this.frames.length))];
  }

  private async advance(token: number, logProbabilities: Float32Array): Promise<Utterance[]> {
    const { delay_frames, max_frames } = this.framing;
    const isInvented = this.framesSinceSound > 2 * delay_frames + 1;
    this.frames.push({ token: isInvented ? 0 : token, logProbabilities });

    const { length } = this.frames;
    const lastToken = this.frames.findLastIndex((frame) => frame.token);
    if (lastToken < 0) this.frames = this.frames.slice(-delay_frames - 1);
    else if (length - 1 - lastToken >= this.pauseFrames) return this.endUtterance(length);
    else if (length === max_frames) return this.endUtterance(await this.startOfLastWord());
    return [];
  }

  /** Search the first `count` frames, and keep the rest for the next utterance. */
  private async endUtterance(count: number): Promise<Utterance[]> {
    const frames = this.frames.splice(0, count);
    if (!greedy(frames).length) return [];
    const found = await this.file.run("search", {
      log_probabilities: concatenate(...frames.map((frame) => frame.logProbabilities)),
      length: [count],
    });
    const text = await this.spell(bestTokens(found));
    return text ? [{ text, truncated: false }] : [];
  }

  /** In frames. If there is one word only, its end. */
  private async startOfLastWord(): Promise<number> {
    const whole = await this.spell(greedy(this.frames));
    for (let start = this.frames.length - 1; start > 0; start--) {
      if (!this.frames[start].token) continue;
      const before = await this.spell(greedy(this.frames.slice(0, start)));
      if (whole.startsWith(`${before} `)) return start;
    }
    return this.frames.length;
  }

  private async spell(tokens: ArrayLike<number>): Promise<string> {
    return (await detokenize(this.file, tokens)).replace(/ +/g, " ").trim();
  }
}

const greedy = (frames: Frame[]) => frames.map(({ token }) => token).filter(Boolean);
