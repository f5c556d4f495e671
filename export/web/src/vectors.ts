// A text's vector, and what an app adds to a file's list. ../../FORMAT.md defines both.

import type { ModelFile, Outputs } from "./file.js";
import { StatusError, TOO_LONG } from "./errors.js";
import { encode } from "./job.js";
import type { AdditionSettings } from "./manifest.js";
import { finishJob } from "./text.js";

type Entry = { answer: string; example: string; vector: Float32Array };

/** Returns a text's vector of length 1, so that a dot product is a cosine. */
export const embed = (file: ModelFile, text: string) => vectorOf(file, "embed", text);

/** The replies, or examples of labels, that an app has added. The file itself never changes. */
export class Additions {
  private entries: Entry[] = [];
  private readonly listed: string[];
  private readonly settings: AdditionSettings;

  constructor(private readonly file: ModelFile) {
    const manifest = file.manifestOf("reply", "classify");
    if (!manifest.additions) {
      throw new Error("This file takes no additions. Run `kseq export` on its .keras file again.");
    }
    this.settings = manifest.additions;
    this.listed = (manifest.task === "reply" ? manifest.replies : manifest.labels).map(String);
  }

  /** Adds a reply, or an example of a label, which may be a new one. */
  async add(answer: string, example = answer): Promise<void> {
    const entry = await this.newEntry(answer, example);
    const isSame = (old: Entry) => old.answer === entry.answer && old.example === entry.example;
    if (!this.entries.some(isSame)) this.entries = [...this.entries, entry];
  }

  /** Removes an added reply, or all added examples of a label. The file's own list stays. */
  remove(answer: string): void {
    this.entries = this.entries.filter((entry) => entry.answer !== tidy(answer));
  }

  /** Returns the best answers among the file's and the added ones, best first. */
  async choose(text: string): Promise<{ text: string; confidence: number }[]> {
    const { entries, listed } = this;
    const [table] = (await finishJob(this.file, text)).results;
    if (!table.index && !table.label) return []; // The text is blank.
    const indices = new Map(listed.map((answer, index) => [answer, index]));
    const answers = [...listed];
    for (const { answer } of entries) {
      if (!indices.has(answer)) indices.set(answer, answers.push(answer) - 1);
    }
    const size = this.file.capacity("merge", "added_index");
    for (let start = 0; start === 0 || start < entries.length; start += size) {
      const block = entries.slice(start, start + size);
      const added = new Float32Array(block.length * this.settings.width);
      block.forEach(({ vector }, row) => added.set(vector, row * this.settings.width));
      const added_index = block.map(({ answer }) => indices.get(answer)!);
      const inputs = { ...table, added, added_index, added_count: [block.length] };
      Object.assign(table, await this.file.invoke("merge", inputs));
    }
    const best = [...table.index].slice(0, table.count[0]);
    return best.map((id, rank) => ({ text: answers[id], confidence: table.confidence[rank] }));
  }

  /** Returns the additions as JSON, which holds their texts. Every host reads it. */
  save(): string {
    const entries = this.entries.map((entry) => ({ ...entry, vector: toBase64(entry.vector) }));
    return JSON.stringify({ fingerprint: this.settings.fingerprint, entries });
  }

  /** Replaces the additions by saved ones. Those of another model are encoded again. */
  async load(saved: string): Promise<void> {
    const { fingerprint, entries } = parse(saved);
    const loaded: Entry[] = [];
    for (const entry of entries) {
      const { settings } = this;
      const fits = fingerprint === settings.fingerprint && entry.vector.length === settings.width;
      loaded.push(fits ? entry : await this.newEntry(entry.answer, entry.example));
    }
    this.entries = loaded;
  }

  private async newEntry(name: string, text: string): Promise<Entry> {
    const [answer, example] = [tidy(name), tidy(text)];
    if (!answer) throw new Error("A blank text cannot be added.");
    if (this.file.manifest.task === "reply" && example !== answer) {
      throw new Error("A reply takes no example: it is found by its own words.");
    }
    return { answer, example, vector: await vectorOf(this.file, this.settings.signature, example) };
  }
}

async function vectorOf(file: ModelFile, signature: string, text: string): Promise<Float32Array> {
  const bytes = encode(text);
  if (bytes.length > file.capacity("tokenize", "bytes")) throw new StatusError(TOO_LONG);
  const tokens: Outputs = await file.run("tokenize", { bytes, length: [bytes.length] });
  if (!tokens.length[0]) throw new Error("A blank text has no vector.");
  if (tokens.num_unknown?.[0]) throw new Error("The vocabulary cannot spell this text.");
  return (await file.run(signature, tokens)).vector as Float32Array;
}

function parse(saved: string): { fingerprint: string; entries: Entry[] } {
  try {
    const { fingerprint, entries } = JSON.parse(saved);
    const read = ({ answer, example, vector }: Record<string, string>) => ({
      answer: answer.toString(),
      example: example.toString(),
      vector: new Float32Array(Uint8Array.from(atob(vector), (one) => one.charCodeAt(0)).buffer),
    });
    return { fingerprint, entries: entries.map(read) };
  } catch (cause) {
    throw new Error("This text is damaged, or holds no saved additions.", { cause });
  }
}

const tidy = (text: string) => text.normalize("NFC").trim();

const toBase64 = ({ buffer, byteOffset, byteLength }: Float32Array) =>
  btoa(String.fromCharCode(...new Uint8Array(buffer, byteOffset, byteLength)));
