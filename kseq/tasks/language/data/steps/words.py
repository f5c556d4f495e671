"""A keyboard's suggestions: the likeliest whole words, found best first among their tokens.

A word's probability is that of its tokens, times that of any token after them which ends a word.
So a path's probability bounds every word that starts with it, and the search can stop early.
"""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kseq.tasks.language.data.steps.shared import MAX_RESULTS, Settings, joined, places
from kseq.tasks.seq2seq.data.steps.banned import find_banned
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.job import Entries
from kseq.text.ops import Tensor
from kseq.text.strings import without_first_space
from kseq.text.unicode import NEW_LINE
from kseq.text.vectors import as_int, gather_clamped, indices_of, last_index, look_up, where_true

APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}"
MAX_WORD_BYTES = 64
MAX_WORD_TOKENS = 16
FRONTIER = 48
"""The paths that the search keeps for later."""

_ROUNDS_FOR_A_WORD = 16  # The search gives up after so many passes for each result.
_OTHER, _OPENS, _CONTINUES = 0, 1, 2


class _Tokens(NamedTuple):
    """What each token does to a word."""

    parts: np.ndarray  # Whether it is no part of one, can only open one, or can also continue one.
    ends_word: np.ndarray

    @classmethod
    def of(cls, settings: Settings) -> "_Tokens":
        texts = [piece.decode(errors="surrogateescape") for piece in settings.spellings]
        ends_word = np.array([bool(text) and not _is_in_word(text[0]) for text in texts])
        ends_word[settings.end_id] = True
        return cls(np.array([*map(_part, texts)]), ends_word)


def _is_in_word(character: str) -> bool:
    """Returns whether a character may be inside a word. So may a byte that is part of one."""
    category = unicodedata.category(character)
    return category[0] in "LMN" or category == "Cs" or character in APOSTROPHES


def _part(text: str) -> int:
    if not (text and all(map(_is_in_word, text.removeprefix(" ")))):
        return _OTHER
    return _OPENS if text[0] == " " else _CONTINUES


@dataclass(frozen=True)
class Suggester:
    """Finds the words that may follow the prompt, and that begin with the bytes of `lead`."""

    settings: Settings

    @cached_property
    def _tokens(self) -> _Tokens:
        return _Tokens.of(self.settings)

    def branch(
        self,
        scores: Tensor,
        sequence: Tensor,
        size: Tensor,
        prompt_size: Tensor,
        lead: Tensor,
        lead_size: Tensor,
        chance: Tensor,
        paths: Tensor,
        path_chances: Tensor,
        words: Tensor,
        confidence: Tensor,
        wanted: Tensor,
        rounds: Tensor,
    ) -> Entries:
        """Scores the path after the prompt as a word, notes its branches, and takes the best."""
        settings, depth, at = self.settings, size - prompt_size, places(MAX_WORD_TOKENS)
        path = ops.where(at < depth, gather_clamped(sequence, at + prompt_size), settings.pad_id)
        text = settings.pieces.join(path)[0]
        spelt = last_index(text)
        chances = ops.exp(scores) * ops.where(depth > 0, chance, np.float32(1))

        ending = ops.sum(chances * self._tokens.ends_word.astype("float32"))
        ending = ops.where(spelt >= lead_size, ending, np.float32(0))
        words, confidence = self._with_word(words, confidence, without_first_space(text), ending)

        fits = look_up(self._tokens.parts, places(settings.vocabulary_size)) > as_int(depth > 0)
        fits &= settings.pieces.agree_with(lead, spelt, lead_size)
        has_room = depth < min(MAX_WORD_TOKENS, settings.max_answer)
        chances *= ops.cast(fits, "float32") * ops.cast(has_room, "float32")
        chances, tokens = ops.top_k(chances, min(FRONTIER, settings.vocabulary_size))
        branches = ops.where(ops.equal(at, depth), as_int(tokens)[:, None], path)
        paths = ops.concatenate([ops.reshape(paths, (FRONTIER, -1)), branches])
        chances, order = ops.top_k(ops.concatenate([path_chances, chances]), FRONTIER + 1)
        paths = ops.gather(paths, order)

        best = paths[0], ops.sum(as_int(ops.not_equal(paths[0], settings.pad_id)))
        sequence, size = joined(settings.capacity, (sequence, prompt_size), best)
        may_improve = chances[0] > gather_clamped(confidence, wanted - 1)
        return {
            "sequence": sequence,
            "size": size,
            "scored": size,
            "chance": chances[0],
            "paths": ops.reshape(paths[1:], (-1,)),
            "path_chances": chances[1:],
            "words": words,
            "confidence": confidence,
            "rounds": rounds + 1,
            "next": {"advance": may_improve & (rounds < _ROUNDS_FOR_A_WORD * (wanted + 1))},
        }

    def _with_word(
        self, words: Tensor, confidence: Tensor, text: Tensor, chance: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the best words and their probabilities, after adding `text` if it is a word."""
        characters, size = Characters(text), last_index(text)
        is_edge = ops.equal(indices_of(text), 0) | ops.equal(indices_of(text), size - 1)
        is_inner = characters.are_among(APOSTROPHES) & ~is_edge
        is_word = ops.all(
            characters.is_wordy | is_inner | (indices_of(text) >= ops.maximum(size, 1))
        )
        is_word &= (size <= MAX_WORD_BYTES) & (find_banned(self.settings.banned, characters) < 0)
        chance = ops.where(is_word, chance, np.float32(0))

        word, _ = joined(MAX_WORD_BYTES, (text, size))
        words = ops.reshape(words, (MAX_RESULTS, -1))
        # Other tokens may have spelt the same word.
        is_same = ops.cast(ops.all(ops.equal(words, word), axis=1) & (confidence > 0), "float32")
        merged = [confidence + is_same * chance, ((1 - ops.max(is_same)) * chance)[None]]
        confidence, order = ops.top_k(ops.concatenate(merged), MAX_RESULTS)
        return ops.reshape(
            ops.gather(ops.concatenate([words, word[None]]), order), (-1,)
        ), confidence


def offer(words: Tensor, confidence: Tensor, wanted: Tensor) -> Entries:
    """Writes the best words, one on each line."""
    count = ops.minimum(ops.sum(as_int(confidence > 0)), wanted)
    breaks = np.full((MAX_RESULTS, 1), NEW_LINE, "int32")
    rows = ops.concatenate([ops.reshape(words, (MAX_RESULTS, -1)), breaks], axis=1)
    text = ops.reshape(rows * as_int(places(MAX_RESULTS) < count)[:, None], (-1,))
    return {
        "output": ops.gather(text, where_true(text > 0)),
        "output_length": ops.maximum(ops.sum(as_int(text > 0)) - 1, 0),
        "count": count,
        "next": {"finish": True},
    }
