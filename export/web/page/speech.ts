import type { Remote } from "comlink";
import type { Manifest, Utterance } from "../src";
import { decodeAudio } from "../src/audio";
import { protocolOf } from "../src/manifest";
import { attempt, untilStopped } from "./activity";
import { choiceFields } from "./choices";
import { element, find, onFile, showView } from "./dom";
import { microphone } from "./microphone";
import type { Session } from "./session";
import type { View } from "./view";
import type { Model } from "./worker";

type Sound = AsyncIterable<Float32Array> | Iterable<Float32Array>;

export function showSpeech(
  session: Session,
  manifest: Manifest<"speech_ctc" | "speech_attention" | "speech_enrolled" | "whisper">,
): View {
  const { labels, chosen } = choiceFields(protocolOf(manifest, "sound"));
  showView("speech");
  find("#choices").append(...labels);
  const [log, partial, player] = [
    find("[role=log]"),
    find("#partial"),
    find<HTMLAudioElement>("audio"),
  ];
  const rate = manifest.sample_rate;
  let recorded: Float32Array | undefined;

  function clear(): void {
    log.textContent = partial.textContent = "";
    URL.revokeObjectURL(player.src);
    player.pause();
    player.hidden = true;
    recorded = undefined;
  }

  async function transcribe(model: Remote<Model>, sound: Sound, live: boolean) {
    let truncated = false;
    const append = (utterances: Utterance[]) => {
      truncated ||= utterances.some((utterance) => utterance.truncated);
      log.append(...utterances.map(line));
    };
    await model.listen(chosen(), live);
    for await (const samples of sound) {
      append(await model.push(samples));
      partial.textContent = await model.partial();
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
    return session.use(stopped, (model) => transcribe(model, seconds(samples, rate), false));
  }

  onFile(find("#task input[type=file]"), (file) =>
    attempt("Transcribing", (stopped) => answer(file, stopped)),
  );
  find("#task button").onclick = () =>
    attempt("Listening", async (stopped) => {
      const model = await session.ready(stopped);
      // The transcript stays until the microphone is granted. Stop ends only the sound.
      return transcribe(model, microphone(rate, stopped, clear), true);
    });
  return {
    answer,
    input: () => recorded && { samples: recorded, choices: chosen() },
    close: clear,
  };
}

function* seconds(samples: Float32Array, rate: number): Iterable<Float32Array> {
  // Copies, since a view would take its whole buffer to the worker.
  for (let start = 0; start < samples.length; start += rate)
    yield samples.slice(start, start + rate);
}

/** The style sheet shows the time and the match, so that a copy of the text has neither. */
function line({ text, start, match }: Utterance): HTMLElement {
  const made = element("p", "utterance", `${text} `);
  const [minutes, seconds] = [Math.floor(start / 60), Math.floor(start % 60)];
  made.dataset.time = `${minutes}:${String(seconds).padStart(2, "0")}`;
  if (match) {
    const share = match.confidence.toLocaleString(undefined, { style: "percent" });
    made.dataset.match = match.phrase === null ? "No command" : `“${match.phrase}”, ${share}`;
  }
  return made;
}
