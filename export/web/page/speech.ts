import type { Remote } from "comlink";
import type { Manifest, Utterance } from "../src";
import { decodeAudio } from "../src/audio";
import { attempt, find, onFile, showView } from "./dom";
import { microphone } from "./microphone";
import type { Model } from "./worker";

type Sound = AsyncIterable<Float32Array> | Iterable<Float32Array>;

export function showSpeech(
  model: Remote<Model>,
  manifest: Manifest<"speech_ctc" | "speech_attention" | "whisper">,
  closed: AbortSignal,
): void {
  showView("speech");
  const [input, language] = [
    find<HTMLInputElement>("#task input"),
    find<HTMLSelectElement>("select"),
  ];
  const [button, log, partial] = [
    find<HTMLButtonElement>("button"),
    find("[role=log]"),
    find("#partial"),
  ];
  const rate = manifest.sample_rate;
  if (manifest.task === "whisper") offerLanguages(language, manifest);

  async function transcribe(sound: Sound, showsPartial: () => boolean): Promise<string | void> {
    let truncated = false;
    const append = (utterances: Utterance[]) => {
      truncated ||= utterances.some((one) => one.truncated);
      log.append(...utterances.map(({ text }) => `${text} `));
      if (utterances.length) partial.textContent = "";
    };
    log.textContent = partial.textContent = "";
    await model.listen(language.value || undefined);
    for await (const samples of sound) {
      append(await model.push(samples));
      if (showsPartial()) partial.textContent = await model.partial();
    }
    append(await model.finish());
    partial.textContent = "";
    if (truncated) return "The text hit the model's length limit, and may be incomplete.";
    if (!log.textContent) return "No speech was heard.";
  }

  onFile(input, (recording) =>
    attempt("Transcribing", [input, button, language], async () => {
      const samples = await decodeAudio(await recording.arrayBuffer(), rate);
      // For a model that does not stream, each partial text would cost a whole window.
      return transcribe(seconds(samples, rate), () => manifest.task === "speech_ctc");
    }),
  );

  let recording: AbortController | undefined;
  button.onclick = async () => {
    if (recording) return recording.abort();
    recording = new AbortController();
    const [label, stopped] = [button.textContent, AbortSignal.any([recording.signal, closed])];
    button.textContent = "Stop";
    button.classList.add("recording");
    await attempt("Listening", [input, language], () =>
      transcribe(microphone(rate, stopped), () => !stopped.aborted),
    );
    button.textContent = label;
    button.classList.remove("recording");
    recording = undefined;
  };
}

function* seconds(samples: Float32Array, rate: number): Iterable<Float32Array> {
  // Copies, since a view would take its whole buffer to the worker.
  for (let start = 0; start < samples.length; start += rate)
    yield samples.slice(start, start + rate);
}

function offerLanguages(select: HTMLSelectElement, { ids, language }: Manifest<"whisper">): void {
  const names = new Intl.DisplayNames("en", { type: "language" });
  const options = Object.keys(ids.languages)
    .map((code) => new Option(names.of(code), code, false, code === language))
    .sort((one, other) => one.text.localeCompare(other.text));
  select.append(new Option("Detect the language", "auto"), ...options);
  select.hidden = !options.length;
}
