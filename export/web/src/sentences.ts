// A model that learnt from single sentences drops all but one of a paragraph's.

import type { Codec } from "./manifest";
import { hasWords } from "./tokens";

// Unicode's rules end a sentence after these, and at every line break.
const TITLE_OR_INITIAL = /(?:^|[\s.])(?:Mrs?|Ms|Dr|Prof|St|Mme|Sra?|\p{Lu})\.\s*$/u;
const WRAPPED_LINE = /(?<=\S[ \t]*)\r?\n(?=[ \t]*\S)/g;

/** The parts of `text` that the model answers one at a time. */
export function sources(codec: Codec, text: string): string[] {
  const trimmed = text.trim();
  const prefixOf = (source: string) =>
    codec.translation_prefixes.find((one) => source.toLowerCase().startsWith(one.toLowerCase()));
  const prefix = prefixOf(trimmed) ?? "";
  const splits = codec.split_sentences ?? Boolean(prefix || prefixOf(codec.source_prefix));
  const parts = splits ? sentences(trimmed.slice(prefix.length)) : [];
  return parts.length > 1 ? parts.map((part) => `${prefix} ${part}`.trim()) : [text];
}

function sentences(text: string): string[] {
  const unwrapped = text.replace(WRAPPED_LINE, (end) => " ".repeat(end.length));
  const segments = new Intl.Segmenter("en", { granularity: "sentence" }).segment(unwrapped);
  const starts = [0];
  for (const { segment, index } of segments) {
    const before = text.slice(starts.at(-1), index);
    if (hasWords(before) && hasWords(segment) && !TITLE_OR_INITIAL.test(before)) starts.push(index);
  }
  return starts.map((start, place) => text.slice(start, starts[place + 1]).trim());
}
