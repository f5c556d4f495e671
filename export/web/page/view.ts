import type { Input } from "./worker";

/** The part of the page for one kind of model. */
export interface View {
  /** Answers a file of the view's own kind: a text, a table or a recording. */
  answer(file: File, stopped: AbortSignal): Promise<string | void>;
  /** Returns the user's latest input, on which the model is checked and timed. */
  input(): Input | undefined;
  /** Frees what the view holds outside the document. */
  close?(): void;
}
