// The page does one thing at a time, which its status line names and its Stop button ends.

import { messageOf } from "../src/errors";
import { find } from "./dom";

/** Work that may return a note for the status line. */
export type Work = (stopped: AbortSignal) => Promise<string | void>;

export const isBusy = () => !find("#stop").hidden;

/** Shows `doing` while `work` runs, and then the note that it returns, or its error. */
export async function attempt(doing: string, work: Work): Promise<void> {
  if (isBusy()) return;
  const [status, error, stop] = [find("#status"), find("#error"), find("#stop")];
  const [controller, start] = [new AbortController(), performance.now()];
  const [controls, focused] = [find<HTMLFieldSetElement>("fieldset"), document.activeElement];
  [status.textContent, error.textContent] = [`${doing}…`, ""];
  [controls.disabled, stop.hidden] = [true, false];
  stop.onclick = () => controller.abort();
  stop.focus({ preventScroll: true });
  try {
    const note = await work(controller.signal);
    status.textContent = note || `Done in ${((performance.now() - start) / 1000).toFixed(2)} s.`;
  } catch (cause) {
    status.textContent = controller.signal.aborted ? "Stopped." : "";
    if (!controller.signal.aborted) error.textContent = messageOf(cause);
  } finally {
    [controls.disabled, stop.hidden] = [false, true];
    (focused as HTMLElement | null)?.focus({ preventScroll: true });
  }
}

/** Settles as `promise` does, or rejects as soon as `stopped` is aborted. */
export function untilStopped<T>(promise: Promise<T>, stopped: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    promise.then(resolve, reject);
    stopped.addEventListener("abort", () => reject(stopped.reason));
    stopped.throwIfAborted();
  });
}
