import { proxy, type Remote } from "comlink";
import type { Scored } from "../src";
import { attempt, element, find, showView } from "./dom";
import type { Model } from "./worker";

const ACTIONS = {
  seq2seq: "Translate",
  lm: "Continue",
  reply: "Suggest replies",
  classify: "Classify",
  tag: "Tag",
};

export function showText(model: Remote<Model>, task: keyof typeof ACTIONS): void {
  showView("text");
  const [form, output] = [find<HTMLFormElement>("form"), find("output")];
  const [field, button] = [
    find<HTMLTextAreaElement>("textarea"),
    find<HTMLButtonElement>("button"),
  ];
  find("h2").textContent = button.textContent = ACTIONS[task];

  async function answer(text: string): Promise<string | void> {
    output.replaceChildren();
    if (task === "tag") return output.append(...(await model.tag(text)).map(tagged));
    if (task === "reply" || task === "classify") {
      return output.append(...(await model[task](text)).map(scored));
    }
    const show = (soFar: string) => output.replaceChildren(soFar);
    const found = await model.generate(text, proxy(show));
    show(found.text);
    if (found.truncated) return "The output hit the model's length limit, and may be incomplete.";
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    if (!button.disabled) attempt("Working", [button], () => answer(field.value));
  };
  field.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
}

function scored({ text, confidence }: Scored): HTMLElement {
  const share = confidence.toLocaleString(undefined, { style: "percent" });
  return element("span", "scored", element("span", "", text), element("small", "", share));
}

const tagged = ([word, label]: [string, string]) =>
  element("span", "tagged", word, element("small", "", label));
