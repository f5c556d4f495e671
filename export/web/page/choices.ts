// The fields in which a visitor makes a file's choices.

import type { Choice, Choices, Protocol } from "../src/manifest";
import { element } from "./dom";

const HINTS: Record<string, string> = {
  prompt: "Names and terms to expect",
  phrases: "Commands, one on each line",
  threshold: "Least probability, 0 to 1",
  system: "Instructions for a new chat",
  seed: "For other samples",
  replies: "To choose from, one on each line",
  pause: "Seconds of silence",
};

/** Returns a labelled field for each choice, and a function that reads what has been chosen. */
export function choiceFields({ choices }: Protocol) {
  const fields = Object.entries(choices).map(([name, choice]) =>
    Object.assign(fieldFor(name, choice), { name }),
  );
  return {
    labels: fields.map((field) => element("label", "choice", field.name, field)),
    chosen: (): Choices =>
      Object.fromEntries(fields.filter((it) => it.value).map((it) => [it.name, it.value])),
  };
}

function fieldFor(name: string, choice: Choice) {
  const placeholder = HINTS[name] ?? "";
  if (choice.kind === "text") {
    return Object.assign(document.createElement("textarea"), { placeholder, rows: 2, dir: "auto" });
  }
  if (choice.kind === "number") {
    return Object.assign(document.createElement("input"), { placeholder, inputMode: "decimal" });
  }
  const [select, values] = [document.createElement("select"), choice.values ?? []];
  if (name === "language") select.append(...languageOptions(values));
  else select.append(...values.map((value) => new Option(value, value)));
  // A file with no default seldom answers well with no choice, so its first value is preselected.
  if (choice.default) select.value = choice.default;
  else select.append(new Option(`No ${name}`, ""));
  return select;
}

function languageOptions(codes: string[]): HTMLOptionElement[] {
  const names = new Intl.DisplayNames("en", { type: "language" });
  const named = codes.filter((code) => code !== "auto").map((it) => new Option(names.of(it), it));
  named.sort((one, other) => one.text.localeCompare(other.text));
  return codes.includes("auto") ? [new Option("Detect it", "auto"), ...named] : named;
}
