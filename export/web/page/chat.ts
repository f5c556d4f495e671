import type { Remote } from "comlink";
import type { Choices, Manifest } from "../src";
import { protocolOf } from "../src/manifest";
import { attempt } from "./activity";
import { choiceFields } from "./choices";
import { element, find, showView } from "./dom";
import type { Session } from "./session";
import type { View } from "./view";
import type { Model } from "./worker";

export function showChat(session: Session, manifest: Manifest): View {
  const protocol = protocolOf(manifest, "text");
  const { seed, replies } = protocol.choices;
  const options = choiceFields({
    ...protocol,
    choices: { system: { kind: "text" }, seed, replies },
  });
  showView("chat");
  const [form, field] = [find<HTMLFormElement>("form"), find<HTMLTextAreaElement>("form textarea")];
  const [log, mode] = [find("#chat"), find<HTMLSelectElement>("#mode")];
  find("#choices").append(...options.labels);
  // The page keeps it, because Stop ends the worker.
  let memory: Int32Array | Float32Array | undefined;
  let forgotten = 0;
  let latest: { text: string; choices: Choices } | undefined;

  /** Runs a job on the conversation so far, and writes its answer and faults into `bubble`. */
  async function job(model: Remote<Model>, text: string, choices: Choices, bubble: HTMLElement) {
    await model.startJob(text, choices, memory);
    for (let pass; (pass = await model.nextPass());) {
      memory = pass.memory ?? memory;
      forgotten = pass.forgotten ?? forgotten;
      if (pass.output) bubble.append(pass.output);
      if (pass.fault) bubble.append(element("small", "fault", pass.fault.message));
      bubble.scrollIntoView({ block: "nearest" });
    }
  }

  function send(stopped: AbortSignal): Promise<string | void> {
    const { system, ...chosen } = options.chosen();
    const { text, choices } = (latest = {
      text: field.value,
      choices: { ...chosen, answer: mode.value },
    });
    const bubble = element("p", "answer");
    log.append(element("p", "message", text), bubble);
    if (mode.value === "chat") field.value = "";
    return session.use(stopped, async (model) => {
      if (system && !memory?.some(Boolean))
        await job(model, String(system), { role: "system" }, bubble);
      await job(model, text, choices, bubble);
      if (bubble.querySelector(".fault") && bubble.childNodes.length === 1) field.value = text;
      if (forgotten) return "The context is full, so the oldest messages are forgotten.";
    });
  }

  function startAgain(): void {
    [memory, forgotten] = [undefined, 0];
    log.replaceChildren();
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    if (field.value.trim() || mode.value !== "chat") attempt("Writing", send);
  };
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  find("#new-chat").onclick = mode.onchange = startAgain;
  return {
    async answer(file, stopped) {
      field.value = await file.text();
      return send(stopped);
    },
    input: () => latest,
  };
}
