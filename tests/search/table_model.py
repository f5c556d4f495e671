"""A model small enough to enumerate. Ids: 0 pad, 1 start, 2 end, then words."""

import itertools
import math
from dataclasses import replace

import keras
import numpy as np
from keras import ops

from kseq.data.results import unpack_hypotheses
from kseq.search import Scorer

PAD, START, END, WORDS, SIZE = 0, 1, 2, (3, 4), 5
SOURCE = 4


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def prefix_number(prefix):
    """Every prefix has its own row in a table: 1 for the empty one, then a binary digit a word."""
    return int("1" + "".join(str(word - 3) for word in prefix), 2)


class TableModel:
    """Scores and attention are looked up by source and whole prefix, which is the state."""

    def __init__(self, batch, max_length, seed=0, sharpness=2.0):
        random = np.random.default_rng(seed)
        self.max_length, self.prefixes = max_length, 2 ** (max_length + 1)
        self.scores = log_softmax(sharpness * random.normal(size=(batch, self.prefixes, SIZE)))
        self.mask = np.arange(SOURCE) < random.integers(1, SOURCE + 1, size=(batch, 1))
        weights = random.random((batch, self.prefixes, SOURCE)) ** 4 * self.mask[:, None]
        self.attention = weights / weights.sum(-1, keepdims=True)
        self.steps = 0

    def scorer(self, sources, **changes):
        scores = self.scores[sources].reshape(-1, SIZE).astype("float32")
        attention = self.attention[sources].reshape(-1, SOURCE).astype("float32")

        def initial_state(beams, length):
            source = np.repeat(np.arange(len(sources), dtype="int32"), beams)
            return {"source": ops.array(source), "prefix": ops.zeros(len(source), "int32")}

        def step(tokens, position, state):
            self.steps += 1
            digit = ops.cast(ops.not_equal(tokens, WORDS[0]), "int32")
            prefix = 2 * state["prefix"] + digit
            rows = state["source"] * self.prefixes + prefix
            state = {**state, "prefix": prefix}
            return ops.take(scores, rows, axis=0), state, ops.take(attention, rows, axis=0)

        scorer = Scorer(
            initial_state=initial_state,
            step=step,
            source_mask=ops.array(self.mask[sources]),
            start_id=START,
            end_id=END,
            pad_id=PAD,
            max_length=self.max_length,
        )
        return replace(scorer, **changes)

    def search(self, search, sources=None, wrap=lambda scorer: scorer, **changes):
        sources = list(range(len(self.scores))) if sources is None else sources
        found = search(wrap(self.scorer(sources, **changes)))._asdict()
        arrays = {name: value for name, value in found.items() if value is not None}
        found = keras.tree.map_structure(ops.convert_to_numpy, arrays)
        self.found = found = {**found, "source_length": self.mask[sources].sum(1)}
        return [
            unpack_hypotheses({name: array[row] for name, array in found.items()}, lambda _: None)
            for row in range(len(sources))
        ]

    def trace(self, source, tokens):
        rows = [prefix_number(tokens[:length]) for length in range(len(tokens) + 1)]
        attention = self.attention[source, rows][:, self.mask[source]]
        return self.scores[source, rows, [*tokens, END]], attention

    def ranked(self, source, beam):
        """Every output with its penalised score, best first."""
        scored = []
        for length in range(beam.min_length, (beam.max_length or self.max_length) + 1):
            for tokens in itertools.product(WORDS, repeat=length):
                scores, attention = self.trace(source, tokens)
                coverage = np.log(np.clip(attention.sum(0), 1e-10, 1)).sum()
                rewarded = (beam.length_ratio or math.inf) * self.mask[source].sum() + 5
                divisor = ((5 + min(length + 1, rewarded)) / 6) ** beam.length_penalty
                scored.append((scores.sum() / divisor + beam.coverage_penalty * coverage, tokens))
        return sorted(scored, reverse=True)
