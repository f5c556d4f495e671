// A kseq file in LiteRT.js.

import * as litert from "@litertjs/core";
import { messageOf, StatusError } from "./errors.js";
import { readManifest, type Manifest, type Task } from "./manifest.js";
import { inTurn, loadRuntime, throwingLoggedErrors } from "./runtime.js";

export type Inputs = Record<string, ArrayLike<number>>;
export type Outputs = Record<string, Int32Array | Float32Array>;

export interface OpenOptions {
  /** The number of CPU threads. More than one needs a page that is cross-origin isolated. */
  threads?: number;
  /** The delegate to try. If it fails, at load or in a later call, the CPU takes over. */
  delegate?: "webgpu";
}

/** How a file really runs, and why that differs from what was asked for. */
export interface Execution {
  threads: number;
  delegate: "webgpu" | null;
  warnings: string[];
}

/** Runs the signatures of a kseq file. */
export class ModelFile {
  readonly execution: Execution = { threads: 1, delegate: null, warnings: [] };
  private model!: litert.CompiledModel;
  /** The file, kept only while a delegate runs, so that the CPU can take over. */
  private spareBytes?: Uint8Array;

  private constructor(readonly manifest: Manifest) {}

  /**
   * Checks a file's content, and loads it.
   *
   * @param runtime The URL of the folder that `kseq-copy-runtime` wrote.
   * @param options In a page or a worker, the first file decides which of these can be had.
   */
  static async open(
    content: ArrayBuffer,
    runtime = "litert/",
    { threads = 1, delegate }: OpenOptions = {},
  ): Promise<ModelFile> {
    if (!Number.isInteger(threads) || threads < 1) {
      throw new Error(`The option threads is a whole number from 1, not ${threads}.`);
    }
    if (delegate && delegate !== "webgpu") {
      throw new Error(`The only delegate is "webgpu", not "${delegate}".`);
    }
    const bytes = new Uint8Array(content);
    const file = new ModelFile(await readManifest(bytes));
    const build = await loadRuntime(runtime, delegate ? "jspi" : threads > 1 ? "threads" : "plain");
    if (build === "threads") {
      // LiteRT.js starts one worker for each core. Waiting for a further one would never end.
      file.execution.threads = Math.min(threads, navigator.hardwareConcurrency);
    } else if (threads > 1) {
      file.execution.warnings.push(
        "One thread runs. More need a cross-origin isolated page, whose first file asks for " +
          "threads and no delegate.",
      );
    }
    await inTurn(() => (delegate ? file.compileForGpu(bytes) : file.compileForCpu(bytes)));
    return file;
  }

  /** Returns the manifest, with the keys of its task, which must be one of `tasks`. */
  manifestOf<T extends Task>(...tasks: T[]): Manifest<T> {
    if (!(tasks as Task[]).includes(this.manifest.task)) {
      throw new Error(`This file's task is ${this.manifest.task}, not ${tasks.join(" or ")}.`);
    }
    return this.manifest as Manifest<T>;
  }

  /** Returns how many values an input holds. */
  capacity(signature: string, input: string): number {
    return sizeOf(this.inputsOf(signature).find(({ name }) => name === input)!);
  }

  /**
   * Returns the flat outputs of a signature, by name. An input is filled up with zeros, and one
   * that the signature lacks is ignored, so one call's outputs can be given to the next.
   */
  async run(signature: string, inputs: Inputs): Promise<Outputs> {
    for (const input of this.inputsOf(signature)) {
      const [{ name }, size] = [input, sizeOf(input)];
      if (!inputs[name]) throw new Error(`The input ${name} is missing.`);
      if (inputs[name].length <= size) continue;
      throw new Error(`The input ${name} holds ${size} values, not ${inputs[name].length}.`);
    }
    const outputs = await this.invoke(signature, inputs);
    // A forecast's status holds warnings, not a fault.
    if (outputs.status?.[0] && this.manifest.task !== "forecast") {
      throw new StatusError(outputs.status[0]);
    }
    return outputs;
  }

  /** Works as `run` does, but cuts a long input, takes zeros for none, and ignores `status`. */
  async invoke(signature: string, inputs: Inputs): Promise<Outputs> {
    const arrays = this.inputsOf(signature).map((input) => fitted(input, inputs[input.name]));
    const call = () => execute(this.model.signatures[signature], arrays);
    return inTurn(() =>
      call().catch(async (error) => {
        if (!this.spareBytes) throw error;
        await this.leaveGpu(this.spareBytes, error);
        return call();
      }),
    );
  }

  /** Frees the model's memory. */
  close(): void {
    this.spareBytes = undefined;
    this.model.delete();
  }

  private inputsOf(signature: string): readonly litert.TensorDetails[] {
    const runner = this.model.signatures[signature];
    if (!runner) throw new Error(`This file has no signature ${signature}.`);
    return runner.getInputDetails();
  }

  private async compileForCpu(bytes: Uint8Array): Promise<void> {
    const cpuOptions = { numThreads: this.execution.threads };
    try {
      this.model = await litert.loadAndCompile(bytes, { accelerator: "wasm", cpuOptions });
    } catch (cause) {
      const needs = `the operators of TensorFlow Lite ${this.manifest.min_runtime}`;
      throw new Error(`LiteRT.js cannot load this file, which needs ${needs}. ${cause}`, { cause });
    }
  }

  private async compileForGpu(bytes: Uint8Array): Promise<void> {
    if (!litert.getWebGpuDevice()) return this.leaveGpu(bytes, "This browser offers no GPU.");
    try {
      this.model = await litert.loadAndCompile(bytes, { accelerator: "webgpu" });
    } catch {
      // LiteRT's own message is only a line number in its source.
      return this.leaveGpu(bytes, "It cannot compile this file's graph.");
    }
    if (this.model.options.accelerator !== "webgpu") {
      return this.leaveGpu(bytes, "This browser cannot share a graph between the GPU and the CPU.");
    }
    this.execution.delegate = "webgpu";
    this.spareBytes = bytes.slice();
  }

  private async leaveGpu(bytes: Uint8Array, reason: unknown): Promise<void> {
    const failed = this.model as litert.CompiledModel | undefined;
    await this.compileForCpu(bytes);
    failed?.delete();
    this.spareBytes = undefined;
    this.execution.delegate = null;
    this.execution.warnings.push(`WebGPU failed, so the CPU runs. ${messageOf(reason)}`);
  }
}

async function execute(runner: litert.SignatureRunner, arrays: Outputs[string][]) {
  const inputs: Record<string, litert.Tensor> = {};
  let tensors: Record<string, litert.Tensor> = {};
  try {
    for (const [place, { name, shape }] of runner.getInputDetails().entries()) {
      inputs[name] = new litert.Tensor(arrays[place] as litert.TypedArray, shape);
    }
    await throwingLoggedErrors(async () => (tensors = await runner.run(inputs)));
    const outputs: Outputs = {};
    for (const [name, tensor] of Object.entries(tensors)) {
      outputs[name] = (await tensor.data()) as Outputs[string];
    }
    return outputs;
  } finally {
    // The garbage collector does not reach WebAssembly's memory.
    for (const tensor of [inputs, tensors].flatMap(Object.values)) tensor.delete();
  }
}

function fitted(input: litert.TensorDetails, values: ArrayLike<number> = []): Outputs[string] {
  const array = new (input.dtype === "int32" ? Int32Array : Float32Array)(sizeOf(input));
  array.set(values.length > array.length ? (values as number[]).slice(0, array.length) : values);
  return array;
}

const sizeOf = ({ shape }: litert.TensorDetails) => shape.reduce((size, side) => size * side, 1);
