import type { Remote } from "comlink";
import type { Manifest } from "../src";
import { protocolOf } from "../src/manifest";
import { attempt } from "./activity";
import { choiceFields } from "./choices";
import { element, find, showView } from "./dom";
import type { Session } from "./session";
import type { View } from "./view";
import type { Model } from "./worker";

const ACTIONS: Record<string, string> = {
  seq2seq: "Translate",
  lm: "Continue",
  parse: "Parse",
  reply: "Suggest replies",
  classify: "Classify",
  tag: "Tag",
};
const QUOTED_LENGTH = 120;

export function showText(session: Session, manifest: Manifest): View {
  const [{ task }, { labels, chosen }] = [manifest, choiceFields(protocolOf(manifest, "text"))];
  showView("text");
  const [form, field] = [find<HTMLFormElement>("form"), find<HTMLTextAreaElement>("textarea")];
  const [output, warnings] = [find("output"), find(".warnings")];
  find("#task h2").textContent = find("form button").textContent = ACTIONS[task] ?? "Run";
  form.prepend(...labels);
  const input = () => ({ text: field.value, choices: chosen() });

  async function answer(model: Remote<Model>): Promise<string | void> {
    const { text, choices } = input();
    try {
      if (task === "tag") return output.append(...(await model.tag(text)).map(tagged));
      if (task === "reply" || task === "classify") {
        return output.append(...(await model[task](text)).map(scored));
      }
    } catch (error) {
      // The plain job below shows the fault beside whatever answer there is.
      if ((error as Error).name !== "FaultError") throw error;
    }
    await model.startJob(text, choices);
    for (let pass; (pass = await model.nextPass());) {
      if (pass.output) output.append(pass.output);
      if (!pass.fault) continue;
      // The same number marks the place in the answer, and the note under it.
      const number = String(warnings.children.length + 1);
      const source = element("q", "", shortened(pass.fault.source.trim()));
      output.append(element("mark", "", number));
      warnings.append(
        element("li", "", element("mark", "", number), source, ` ${pass.fault.message}`),
      );
    }
    if (warnings.children.length) return "Done, except for the marked parts.";
  }

  function run(stopped: AbortSignal): Promise<string | void> {
    output.replaceChildren();
    warnings.replaceChildren();
    return session.use(stopped, answer);
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    attempt("Working", run);
  };
  field.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  return {
    async answer(file, stopped) {
      field.value = await file.text();
      return run(stopped);
    },
    input: () => (field.value.trim() ? input() : undefined),
  };
}

function shortened(text: string): string {
  const characters = [...text];
  return characters.length > QUOTED_LENGTH
    ? `${characters.slice(0, QUOTED_LENGTH).join("")}…`
    : text;
}

function scored({ text, confidence }: { text: string; confidence: number }): HTMLElement {
  const share = confidence.toLocaleString(undefined, { style: "percent" });
  return element("span", "scored", element("span", "", text), element("small", "", share));
}

const tagged = ([word, label]: [string, string]) =>
  element("span", "tagged", word, element("small", "", label));
