// Loads LiteRT.js, of which a page or a worker has one instance, and notices when it fails.

import { getGlobalLiteRtPromise, loadLiteRt } from "@litertjs/core";

/** LiteRT.js has one build for threads, another for sharing a graph with a GPU, and a plain one. */
export type Build = "plain" | "threads" | "jspi";

let loading: Promise<Build> | undefined;
const loggedErrors: string[] = [];

/** Returns the build that runs. The first call decides: it is `wanted` if that loads, or plain. */
export function loadRuntime(folder: string, wanted: Build): Promise<Build> {
  const url = new URL(folder.replace(/\/?$/, "/"), location.href).href;
  loading ??= loadBuild(url, wanted)
    .catch((error) => (wanted === "plain" ? Promise.reject(error) : loadBuild(url, "plain")))
    .catch((cause) => {
      loading = undefined;
      const mend = "Check the connection, and that the site serves that folder. Then try again.";
      throw new Error(`The runtime could not be loaded from ${url}. ${mend}`, { cause });
    });
  return loading;
}

async function loadBuild(folder: string, build: Build): Promise<Build> {
  // An app that uses LiteRT.js itself may have loaded it already.
  if (await getGlobalLiteRtPromise()) return "plain";
  const Module = {
    // In a worker, Emscripten would look beside the worker's script for these two.
    locateFile: (name: string) => folder + name,
    mainScriptUrlOrBlob: `${folder}litert_wasm_threaded_internal.js`,
    printErr(line: string) {
      if (line.startsWith("ERROR")) loggedErrors.push(line);
      console.debug(line);
    },
  };
  Object.assign(globalThis, { Module });
  await loadLiteRt(folder, { threads: build === "threads", jspi: build === "jspi" });
  return build;
}

/** Returns a function that runs each piece of `work` after all earlier ones. */
export function newQueue() {
  let queue: Promise<unknown> = Promise.resolve();
  return <T>(work: () => Promise<T>): Promise<T> => {
    const result = queue.then(work);
    queue = result.catch(() => {});
    return result;
  };
}

/** All calls take turns, since LiteRT is not re-entrant and has only one log. */
export const inTurn = newQueue();

/** When a run fails, LiteRT.js only logs it, and returns memory that was never written. */
export async function throwingLoggedErrors(run: () => Promise<unknown>): Promise<void> {
  loggedErrors.length = 0;
  await run();
  if (loggedErrors.length) throw new Error(`LiteRT.js failed: ${loggedErrors.join(" ")}`);
}
