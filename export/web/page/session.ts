import { wrap, type Remote } from "comlink";
import type { OpenOptions } from "../src";
import { untilStopped } from "./activity";
import type { Model } from "./worker";

/** A model file and the worker that runs it. A bad file thus cannot harm another model. */
export class Session {
  private worker?: Worker;
  private model?: Remote<Model>;

  constructor(
    readonly file: File,
    private readonly options: OpenOptions = {},
  ) {}

  /** Returns the model, and loads it first if need be. */
  async ready(stopped: AbortSignal): Promise<Remote<Model>> {
    try {
      return (this.model ??= await untilStopped(this.load(), stopped));
    } finally {
      if (!this.model) this.close();
    }
  }

  /**
   * Returns the result of `work` with the model. Nothing can interrupt a call into LiteRT,
   * so stopping ends the worker, and the next use loads the file again.
   */
  async use<T>(stopped: AbortSignal, work: (model: Remote<Model>) => Promise<T>): Promise<T> {
    try {
      return await untilStopped(work(await this.ready(stopped)), stopped);
    } finally {
      if (stopped.aborted) this.close();
    }
  }

  close(): void {
    this.worker?.terminate();
    this.worker = this.model = undefined;
  }

  private async load(): Promise<Remote<Model>> {
    const worker = (this.worker = new Worker("worker.js"));
    const model = wrap<Model>(worker);
    await new Promise((resolve, reject) => {
      worker.onerror = () =>
        reject(
          new Error("The page's worker could not start. Check the connection, and try again."),
        );
      model.open(this.file, this.options).then(resolve, reject);
    });
    return model;
  }
}
