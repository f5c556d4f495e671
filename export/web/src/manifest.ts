// What a file says of itself: its manifest and its checksum. ../../FORMAT.md defines both.

import { metadata } from "./flatbuffer.js";

const FORMAT = 2;
const DIGEST_SIZE = 32;

/** A choice has a list of `values` and a `default`, or else a `kind`. */
export type Choice = { values?: string[]; default?: string | null; kind?: "text" | "number" };

export type InputKind = "text" | "sound" | "rows";

export interface Protocol {
  steps: string[];
  input: string;
  choices: Record<string, Choice>;
  faults: string[];
  warnings?: string[];
  notes?: string[];
}

/** The value that a user chose for some of the protocol's `choices`, by name. */
export type Choices = Record<string, string | number | undefined>;

export interface AdditionSettings {
  signature: string;
  width: number;
  fingerprint: string;
}

export interface Covariate {
  name: string;
  role: "past" | "known" | "static";
  categories: string[] | null;
}

export interface Schema {
  context: number;
  horizon: number;
  /** Whether the file forecasts any table, so that the caller names the columns. */
  general?: boolean;
  aggregate?: string | null;
  frequency: { unit: string };
  covariates: Covariate[];
  columns: { time: string[]; target: string[]; id: string[]; timezone: string | null };
}

interface TaskKeys {
  seq2seq: object;
  lm: object;
  reply: { replies: string[] };
  classify: { labels: string[] };
  tag: { labels: string[] };
  embed: object;
  parse: object;
  caption: object;
  forecast: { schema: Schema; levels: number[] };
  speech_ctc: { sample_rate: number };
  speech_attention: { sample_rate: number };
  speech_enrolled: { sample_rate: number };
  whisper: { sample_rate: number };
}

export type Task = keyof TaskKeys;

/** The keys that this host reads. */
export type Manifest<T extends Task = Task> = {
  [One in T]: TaskKeys[One] & {
    task: One;
    format: number;
    quantize: "none" | "float16" | "int8";
    min_runtime: string;
    normalization?: "NFC";
    protocol?: Protocol;
    additions?: AdditionSettings;
  };
}[T];

/** The manifest of a file that is whole. A damaged graph could crash LiteRT, or answer wrongly. */
export async function readManifest(bytes: Uint8Array<ArrayBuffer>): Promise<Manifest> {
  const damaged = "This file is cut short, damaged or changed. Copy or export it again.";
  if (decode(bytes.subarray(4, 8)) !== "TFL3") {
    throw new Error("This is not a .tflite file. Make one with `kseq export`.");
  }
  let json;
  try {
    json = metadata(bytes, "kseq");
  } catch (cause) {
    throw new Error(damaged, { cause });
  }
  if (!json) throw new Error("This file has no kseq manifest: `kseq export` did not write it.");
  if (!(await matchesChecksum(bytes))) throw new Error(damaged);

  const manifest: Manifest = JSON.parse(decode(json));
  if (manifest.format > FORMAT) {
    throw new Error(`This file has format ${manifest.format}; this host reads up to ${FORMAT}.`);
  }
  return manifest;
}

/** Returns a file's protocol, which must be for this kind of input. */
export function protocolOf({ protocol }: Manifest, input: InputKind): Protocol {
  if (protocol?.input === input) return protocol;
  throw new Error(
    `This file has no protocol for ${input}. Run \`kseq export\` on its .keras file again.`,
  );
}

async function matchesChecksum(bytes: Uint8Array<ArrayBuffer>): Promise<boolean> {
  if (!isSecureContext) throw new Error("Serve this page over HTTPS, or on localhost.");
  const digest = await crypto.subtle.digest("SHA-256", bytes.subarray(0, -DIGEST_SIZE));
  return new Uint8Array(digest).join() === bytes.subarray(-DIGEST_SIZE).join();
}

const decode = (bytes: Uint8Array) => new TextDecoder().decode(bytes);
