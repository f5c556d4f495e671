// A conversation with a Transformer language model, which reads each message only once.

import type { ModelFile, Outputs } from "./file.js";
import { passes } from "./job.js";
import type { Choices } from "./manifest.js";
import { finishPasses } from "./text.js";

/** If the context is full, the oldest exchanges are forgotten. An opening system message stays. */
export class Conversation {
  /** All that the file needs to go on. Store it, and set it again, to resume the conversation. */
  memory: Outputs[string] = new Int32Array();

  /** The number of exchanges that no longer fit in the context. */
  forgotten = 0;

  /** @param choices Such as a `seed`, for a file whose search samples. */
  constructor(
    private readonly file: ModelFile,
    private readonly choices: Choices = {},
  ) {}

  /** Returns the answer to the user's message. `onPartial` gets the answer so far. */
  async send(message: string, onPartial?: (text: string) => void) {
    const { answer, truncated } = await finishPasses(this.passes(message), onPartial);
    return { text: answer, truncated };
  }

  /** Yields the answer a few words at a time. If you leave the loop, the part so far is kept. */
  async *passes(text: string, choices: Choices = { answer: "chat" }) {
    for await (const pass of passes(
      this.file,
      text,
      { ...this.choices, ...choices },
      this.memory,
    )) {
      this.memory = pass.arrays.memory ?? this.memory;
      this.forgotten = pass.arrays.forgotten?.[0] ?? this.forgotten;
      yield pass;
    }
  }

  /** Adds a message, or a finished line of a keyboard's text, and asks for no answer. */
  async add(role: "system" | "user" | "assistant" | "line", text: string): Promise<void> {
    await finishPasses(this.passes(text, { role }));
  }

  /** Returns whole words that complete the last one of `typed`, or that follow it. */
  suggest(typed: string, results = 3) {
    return this.best(typed, { answer: "words", results });
  }

  /** Returns those of `replies` that best follow the last message. */
  choose(replies: string[], results = 3) {
    const lines = replies.map((reply) => reply.replace(/\s+/g, " ")).join("\n");
    return this.best("", { answer: "replies", replies: lines, results });
  }

  private async best(text: string, choices: Choices) {
    const { answer, results } = await finishPasses(this.passes(text, choices));
    const lines = answer ? answer.split("\n") : [];
    return lines.map((text, rank) => ({ text, confidence: results[0].confidence[rank] }));
  }
}
