import { wrap, type Remote } from "comlink";
import type { Manifest } from "../src";
import { attempt, find, onFile } from "./dom";
import { showForecast } from "./forecast";
import { showSpeech } from "./speech";
import { showText } from "./text";
import type { Model } from "./worker";

const picker = find<HTMLInputElement>("#model-file");
let current = new AbortController(); // Aborted when another model takes the page.

/** Each file gets a worker of its own, so a bad one leaves the last model as it is. */
function open(file: File): void {
  attempt("Loading", [picker], async () => {
    const [worker, next] = [new Worker("worker.js"), new AbortController()];
    const failure = new Promise<never>((_, reject) => {
      worker.onerror = () => reject(new Error("The model's worker could not start."));
    });
    next.signal.onabort = () => worker.terminate();
    try {
      const model = wrap<Model>(worker);
      const manifest = await Promise.race([model.open(file), failure]);
      show(model, manifest, next.signal);
      describe(file, manifest);
    } catch (error) {
      next.abort();
      throw error;
    }
    current.abort();
    current = next;
    return "Ready.";
  });
}

function show(model: Remote<Model>, manifest: Manifest, closed: AbortSignal): void {
  switch (manifest.task) {
    case "seq2seq":
    case "lm":
    case "reply":
    case "classify":
    case "tag":
      return showText(model, manifest.task);
    case "forecast":
      return showForecast(model, manifest, closed);
    case "speech_ctc":
    case "speech_attention":
    case "whisper":
      return showSpeech(model, manifest, closed);
    default:
      throw new Error(`This page has no view for the task ${manifest.task}.`);
  }
}

function describe({ name, size }: File, { task, quantize }: Manifest): void {
  const weights = quantize === "none" ? "float32" : quantize;
  find("#model-name").textContent = name;
  find("#model-facts").textContent = `${task} · ${weights} · ${(size / 1e6).toFixed(1)} MB`;
}

onFile(picker, open);

// A model may be dropped anywhere, and so may the view's table or recording.
const carriesFiles = (event: DragEvent) => event.dataTransfer!.types.includes("Files");
document.ondragover = (event) => !carriesFiles(event);
document.ondrop = (event) => {
  const { files } = event.dataTransfer!;
  if (!files.length) return;
  event.preventDefault();
  const own = document.querySelector<HTMLInputElement>("#task input");
  const input = own && !files[0].name.endsWith(".tflite") ? own : picker;
  if (input.disabled) return;
  input.files = files;
  input.dispatchEvent(new Event("change"));
};
