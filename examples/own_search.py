"""Beam search over a plain `keras.Model` of your own, through a `kseq.search.Scorer`.

A small recurrent language model learns to spell words, and `Beam` finds the likeliest ways to
finish each prompt. The model uses nothing of kseq.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

import kseq

Tensor = Any

PAD, START, END = 0, 1, 2
SYMBOLS = "_^$aest"  # The three special tokens, and then the letters.
WORD_COUNTS = {"sea": 8, "set": 4, "seat": 2, "tea": 8, "test": 4, "taste": 2, "east": 6, "eat": 3}
MAX_LETTERS = 4  # The most that a search adds to a prompt.


class Speller(keras.Model):
    """Maps ids `(batch, time)` to the logits of each next token, `(batch, time, symbols)`."""

    def __init__(self, units: int = 32, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.embedding = keras.layers.Embedding(len(SYMBOLS), units)
        self.gru = keras.layers.GRU(units, return_sequences=True, return_state=True)
        self.head = keras.layers.Dense(len(SYMBOLS))

    def call(self, tokens: Tensor) -> Tensor:
        outputs, _ = self.gru(self.embedding(tokens))
        return self.head(outputs)


def encode(texts: Sequence[str]) -> np.ndarray:
    """Returns the start token and the ids of each text, padded on the right."""
    rows = [[START, *map(SYMBOLS.index, text)] for text in texts]
    return keras.utils.pad_sequences(rows, padding="post", value=PAD)


def scorer_for(model: Speller, prompts: Sequence[str]) -> kseq.search.Scorer:
    """Returns all that a search needs to know of `model`, for one batch of prompts."""
    prompt_ids = encode(prompts)
    mask = ops.not_equal(prompt_ids, PAD)
    _, after_prompt = model.gru(model.embedding(prompt_ids), mask=mask)

    def initial_state(beams: int, length: int) -> Tensor:
        # Each hypothesis has a row, and the rows of one prompt are adjacent.
        return ops.repeat(after_prompt, beams, axis=0)

    def step(tokens: Tensor, position: Tensor, state: Tensor) -> tuple[Tensor, Tensor, None]:
        advanced, _ = model.gru.cell(model.embedding(tokens), [state])
        # The first step is given the start token, which the model has read with the prompt.
        state = ops.where(position == 0, state, advanced)
        return ops.log_softmax(model.head(state)), state, None

    return kseq.search.Scorer(
        initial_state=initial_state,
        step=step,
        source_mask=mask,
        start_id=START,
        end_id=END,
        pad_id=PAD,
        max_length=MAX_LETTERS,
        attends=False,
    )


def complete(
    model: Speller, prompts: Sequence[str], search: kseq.search.Search
) -> list[dict[str, float]]:
    """Returns for each prompt the words that `search` finds, best first, with their scores."""
    found = search(scorer_for(model, prompts))
    counts, tokens, lengths, scores = map(
        ops.convert_to_numpy, (found.count, found.tokens, found.length, found.score)
    )
    completions = []
    for row, prompt in enumerate(prompts):
        words = {}
        for rank in range(counts[row]):
            letters = [SYMBOLS[token] for token in tokens[row, rank, : lengths[row, rank]]]
            words[prompt + "".join(letters)] = float(scores[row, rank])
        completions.append(words)
    return completions


def train(epochs: int) -> Speller:
    words = [word for word, count in WORD_COUNTS.items() for _ in range(count)]
    tokens = encode([word + SYMBOLS[END] for word in words])
    inputs, targets = tokens[:, :-1], tokens[:, 1:]
    model = Speller()
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=PAD)
    model.compile(keras.optimizers.Adam(0.02), loss)
    model.fit(inputs, targets, batch_size=len(words), epochs=epochs, verbose=0)
    return model


def main(epochs: int) -> None:
    keras.utils.set_random_seed(0)
    model, prompts = train(epochs), ["se", "t", "ea"]
    # With no length penalty, a score is the log-probability of the word given its prompt.
    search = kseq.search.Beam(4, length_penalty=0.0, num_results=2)
    for prompt, words in zip(prompts, complete(model, prompts, search), strict=True):
        print(f"{prompt}:", *(f"{word} {np.exp(score):.2f}" for word, score in words.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=60, help="how long to train")
    main(**vars(parser.parse_args()))
