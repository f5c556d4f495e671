import type { Remote } from "comlink";
import type { Manifest, Utterance } from "../src";
import { decodeAudio } from "../src/audio";
import { attempt, untilStopped } from "./activity";
import { find, onFile, showView } from "./dom";
import { microphone } from "./microphone";
import type { Session } from "./session";
import type { View } from "./view";
import type { Model } from "./worker";

type Sound = AsyncIterable<Float32Array> | Iterable<Float32Array>;

export function showSpeech(
  session: Session,
  manifest: Manifest<"speech_ctc" | "speech_attention" | "whisper">,
): View {
  showView("speech");
  const [log, partial, player] = [
    find("[role=log]"),
    find("#partial"),
    find<HTMLAudioElement>("audio"),
  ];
  const [select, rate] = [find<HTMLSelectElement>("select"), manifest.sample_rate];
  if (manifest.task === "whisper") offerLanguages(select, manifest);
  const language = () => select.value || undefined;
  let recorded: Float32Array | undefined;

  function clear(): void {
    log.textContent = partial.textContent = "";
    URL.revokeObjectURL(player.src);
    player.pause();
    player.hidden = true;
    recorded = undefined;
  }

  async function transcribe(model: Remote<Model>, sound: Sound, showsPartial: () => boolean) {
    let truncated = false;
    const append = (utterances: Utterance[]) => {
      truncated ||= utterances.some((utterance) => utterance.truncated);
      log.append(...utterances.map(({ text }) => `${text} `));
      if (utterances.length) partial.textContent = "";
    };
    await model.listen(language());
    for await (const samples of sound) {
      append(await model.push(samples));
      if (showsPartial()) partial.textContent = await model.partial();
    }
    append(await model.finish());
    partial.textContent = "";
    if (truncated) return "The text hit the model's length limit, and may be incomplete.";
    if (!log.textContent) return "No speech was heard.";
  }

  async function answer(recording: File, stopped: AbortSignal): Promise<string | void> {
    clear(); // First, or a damaged recording would seem to say the last one's words.
    const samples = await untilStopped(decodeAudio(await recording.arrayBuffer(), rate), stopped);
    [recorded, player.src, player.hidden] = [samples, URL.createObjectURL(recording), false];
    // For a model that does not stream, each partial text would cost a whole window.
    const streams = () => manifest.task === "speech_ctc";
    return session.use(stopped, (model) => transcribe(model, seconds(samples, rate), streams));
  }

  onFile(find("#task input"), (file) =>
    attempt("Transcribing", (stopped) => answer(file, stopped)),
  );
  find("#task button").onclick = () =>
    attempt("Listening", async (stopped) => {
      const model = await session.ready(stopped);
      // The transcript stays until the microphone is granted. Stop ends only the sound.
      return transcribe(model, microphone(rate, stopped, clear), () => !stopped.aborted);
    });
  return {
    answer,
    input: () => recorded && { samples: recorded, language: language() },
    close: clear,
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
