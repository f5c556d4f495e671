import type { Manifest } from "../src";
import { attempt, isBusy, untilStopped } from "./activity";
import { showChat } from "./chat";
import { report } from "./check";
import { find, onFile } from "./dom";
import { showForecast } from "./forecast";
import { download, loadSample, SAMPLES, type Kind } from "./samples";
import { Session } from "./session";
import { showSpeech } from "./speech";
import { showText } from "./text";
import type { View } from "./view";

let current: { session: Session; view: View } | undefined;

/** Shows a model in place of the last one, which stays as it is if the new file is bad. */
async function open(file: File, stopped: AbortSignal, note = ""): Promise<View> {
  const session = new Session(file);
  try {
    const manifest = await session.use(stopped, async (model) => await model.manifest());
    const view = show(session, manifest);
    describe(file, manifest, note);
    current?.view.close?.();
    current?.session.close();
    current = { session, view };
    return view;
  } catch (error) {
    session.close();
    throw error;
  }
}

function show(session: Session, manifest: Manifest): View {
  if (manifest.task === "forecast") return showForecast(session, manifest);
  if ("sample_rate" in manifest) return showSpeech(session, manifest);
  if ("chat_template" in manifest) return showChat(session, manifest);
  const readsText = manifest.normalization || manifest.protocol || manifest.task === "seq2seq";
  if (readsText && manifest.task !== "embed") {
    return showText(session, manifest);
  }
  throw new Error(`This page has no view for this file, whose task is ${manifest.task}.`);
}

function describe({ name, size }: File, { task, quantize }: Manifest, note: string): void {
  const weights = quantize === "none" ? "float32" : quantize;
  find("#model-name").textContent = name;
  find("#model-facts").textContent = `${task} · ${weights} · ${(size / 1e6).toFixed(1)} MB`;
  find("#model-note").textContent = note;
  find("#check").hidden = false;
  find("#report").textContent = "";
}

function openChosen(file: File): void {
  attempt("Loading", async (stopped) => {
    await open(file, stopped);
    return "Ready.";
  });
}

onFile(find("#model-file"), openChosen);

/** Forecasts a table with the visitor's own forecaster, if one is open, or else with kseq's. */
function forecastTable(table: File, withOpenModel = true): void {
  attempt("Forecasting", async (stopped) => {
    if (!withOpenModel || !document.querySelector("#forecast")) {
      const model = await untilStopped(download("general.tflite"), stopped);
      await open(model, stopped, "This model needs no training. It reads only the target's past.");
    }
    find("#model").scrollIntoView();
    await current!.view.answer(table, stopped);
  });
}

const pasted = (text: string) => new File([text], "Pasted table");

onFile(find("#table-file"), (table) => forecastTable(table, false));

find("#paste-table").onclick = () =>
  navigator.clipboard.readText().then(
    (text) => forecastTable(pasted(text), false),
    () =>
      (find("#error").textContent =
        "The browser keeps its clipboard shut. Paste with the keyboard."),
  );

document.onpaste = ({ target, clipboardData }) => {
  const text = clipboardData!.getData("text");
  const isTyped =
    target instanceof HTMLElement && target.matches("textarea, input:not([type=file])");
  if (!isTyped && text.trim().includes("\n")) forecastTable(pasted(text));
};

for (const kind of Object.keys(SAMPLES) as Kind[]) {
  find(`#sample-${kind}`).onclick = () =>
    attempt("Loading the sample", async (stopped) => {
      const { model, input } = await loadSample(kind, stopped);
      const view = await open(model, stopped, `This model is a toy. ${SAMPLES[kind].note}`);
      await view.answer(input, stopped);
      find("#model").scrollIntoView();
    });
}

find("#run-check").onclick = () =>
  attempt("Checking", async (stopped) => {
    const [{ session, view }, output] = [current!, find("#report")];
    const input = view.input();
    if (!input) throw new Error("Give the model an input first: a text, a table or a recording.");
    session.close(); // A phone may lack the memory for two copies of the model.
    const facts = find("#model-facts").textContent;
    output.textContent = `File: ${session.file.name} · ${facts} · its checksum is right\n`;
    for await (const line of report(session.file, input, stopped)) output.append(`${line}\n`);
  });

find("#copy-report").onclick = () =>
  attempt("Copying", async () => {
    await navigator.clipboard.writeText(find("#report").textContent);
    return "Copied.";
  });

// A model may be dropped anywhere, and so may a table, or the view's recording.
document.ondragover = (event) => !event.dataTransfer!.types.includes("Files");
document.ondrop = async (event) => {
  const [file] = event.dataTransfer!.files;
  if (!file) return;
  event.preventDefault();
  if (isBusy()) return;
  const takesFiles = document.querySelector("#task input[type=file]");
  if (await isModel(file)) openChosen(file);
  else if (/\.[ct]sv$/i.test(file.name)) forecastTable(file);
  else if (!takesFiles) openChosen(file);
  else attempt("Working", (stopped) => current!.view.answer(file, stopped));
};

/** A model may have any name, and a file with a model's name may be damaged. */
async function isModel(file: File): Promise<boolean> {
  const identifier = await file
    .slice(4, 8)
    .text()
    .catch(() => "");
  return identifier === "TFL3" || /\.tflite$/i.test(file.name);
}
