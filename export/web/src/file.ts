// A kseq file in LiteRT.js.

import * as litert from "@litertjs/core";
import { readManifest, type Manifest, type Task } from "./manifest";

export type Inputs = Record<string, ArrayLike<number>>;
export type Outputs = Record<string, Int32Array | Float32Array>;

export const TOO_LONG = 4;
const FAULTS: Record<number, string> = {
  1: "A length is outside its buffer.",
  2: "An id or a number is out of range.",
  3: "The bytes are not UTF-8.",
  [TOO_LONG]: "The text is longer than the model reads. Shorten it, or split it.",
};

// When a run fails, LiteRT.js only logs it, and returns memory that was never written.
const runtimeErrors: string[] = [];

/** A signature has refused its input. The model can still be used. */
export class StatusError extends Error {
  override name = "StatusError";

  constructor(readonly status: number) {
    super(FAULTS[status] ?? `The model reports the fault ${status}.`);
  }
}

/** Runs the signatures of a kseq file on the CPU. */
export class ModelFile {
  private constructor(
    readonly manifest: Manifest,
    private readonly model: litert.CompiledModel,
  ) {}

  /** @param runtime Where the site serves the folder `wasm` of `@litertjs/core`. */
  static async open(content: ArrayBuffer, runtime = "litert/"): Promise<ModelFile> {
    const bytes = new Uint8Array(content);
    const manifest = await readManifest(bytes);
    await (litert.getGlobalLiteRtPromise() ?? loadRuntime(new URL(runtime, location.href).href));
    try {
      return new ModelFile(manifest, await litert.loadAndCompile(bytes, { accelerator: "wasm" }));
    } catch (cause) {
      const needs = `the operators of TensorFlow Lite ${manifest.min_runtime}`;
      throw new Error(`LiteRT.js cannot load this file, which needs ${needs}. ${cause}`, { cause });
    }
  }

  /** The manifest, with the keys of its task, which must be one of `tasks`. */
  manifestOf<T extends Task>(...tasks: T[]): Manifest<T> {
    if (!(tasks as Task[]).includes(this.manifest.task)) {
      throw new Error(`This file's task is ${this.manifest.task}, not ${tasks.join(" or ")}.`);
    }
    return this.manifest as Manifest<T>;
  }

  /** How many values an input holds. */
  capacity(signature: string, input: string): number {
    const details = this.signature(signature).getInputDetails();
    return sizeOf(details.find(({ name }) => name === input)!);
  }

  /**
   * The flat outputs of a signature, by name. An input is filled up with zeros, and one that
   * the signature lacks is ignored, so one call's outputs can be given to the next.
   */
  async run(signature: string, inputs: Inputs): Promise<Outputs> {
    const runner = this.signature(signature);
    const given: Record<string, litert.Tensor> = {};
    let found: Record<string, litert.Tensor> = {};
    try {
      for (const input of runner.getInputDetails()) {
        given[input.name] = toTensor(input, inputs[input.name]);
      }
      runtimeErrors.length = 0;
      found = await runner.run(given);
      if (runtimeErrors.length) throw new Error(`LiteRT.js failed: ${runtimeErrors.join(" ")}`);
      const outputs = Object.fromEntries(
        Object.entries(found).map(([name, tensor]) => [name, tensor.toTypedArray()]),
      ) as Outputs;
      // A forecast's status holds warnings, not a fault.
      if (outputs.status?.[0] && this.manifest.task !== "forecast") {
        throw new StatusError(outputs.status[0]);
      }
      return outputs;
    } finally {
      // The garbage collector does not reach WebAssembly's memory.
      for (const tensor of [given, found].flatMap(Object.values)) tensor.delete();
    }
  }

  close(): void {
    this.model.delete();
  }

  private signature(name: string): litert.SignatureRunner {
    const runner = this.model.signatures[name];
    if (runner) return runner;
    const hint = name.endsWith("tokenize") ? ": its graph has no vocabulary for that text" : "";
    throw new Error(`This file has no signature ${name}${hint}.`);
  }
}

function loadRuntime(folder: string): Promise<unknown> {
  // Or, in a worker, Emscripten looks for the .wasm file beside the worker's script.
  const locateFile = (name: string) => folder.replace(/\/?$/, `/${name}`);
  const printErr = (line: string) => {
    if (line.startsWith("ERROR")) runtimeErrors.push(line);
    console.debug(line);
  };
  Object.assign(globalThis, { Module: { locateFile, printErr } });
  return litert.loadLiteRt(folder);
}

function toTensor(input: litert.TensorDetails, values?: ArrayLike<number>): litert.Tensor {
  const array = new (input.dtype === "int32" ? Int32Array : Float32Array)(sizeOf(input));
  if (!values) throw new Error(`The input ${input.name} is missing.`);
  if (values.length > array.length) {
    throw new Error(`The input ${input.name} holds ${array.length} values, not ${values.length}.`);
  }
  array.set(values);
  return new litert.Tensor(array, input.shape);
}

const sizeOf = ({ shape }: litert.TensorDetails) => shape.reduce((size, side) => size * side, 1);
