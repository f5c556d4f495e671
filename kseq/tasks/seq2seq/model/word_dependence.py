"""Measures how each word of a translation depends on each word of its source.

Each source word is left out in turn, and the translation is scored again (after Li et al. 2019,
"On the Word Alignment from Neural Machine Translation"). Attention cannot do this job: it is
diffuse on just the words that the network does not know, and some decoders have none.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from kseq.data.inputs import Item
from kseq.data.tokenizers.tokenizer import NUM_RESERVED_IDS, Tokenizer
from kseq.layers.types import Tensor
from kseq.objectives.sequence import gather_tokens
from kseq.search.base import log_softmax
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.steps.writing import spellings_of
from kseq.text.characters import Characters
from kseq.text.protocol import as_string
from kseq.text.vectors import next_values, previous_values

_DELETIONS = 7  # In one batch, with the whole source. Each row holds the scores of all tokens.

Compare = Callable[[list[list[int]], list[int]], Sequence[np.ndarray]]
"""Maps some sources and one target to `compare_with_first` of the network's logits."""


class Word(NamedTuple):
    """A word of a tokenized sentence.

    Attributes:
        text: The word, with any hyphens and apostrophes inside it.
        tokens: The positions of its tokens.
        rarity: The sum of the logarithms of its tokens' ranks in the vocabulary. By Zipf's law,
            that estimates minus the logarithm of its frequency.
        is_plain: Whether it has no digit, and is of a script that puts spaces between words.
    """

    text: str
    tokens: range
    rarity: float
    is_plain: bool


class Dependence(NamedTuple):
    """How the words of a translation depend on those of its source.

    Attributes:
        words: The translation's words.
        surprises: Minus the log-probability of each, shape `(words,)`.
        gains: How much each source word adds to that log-probability, shape `(source, words)`.
        shifts: How much of the probability at each word's first step moves to other tokens if the
            source word is left out, from 0 to 1, shape `(source, words)`.
    """

    words: list[Word]
    surprises: np.ndarray
    gains: np.ndarray
    shifts: np.ndarray


def split_words(tokenizer: Tokenizer, size: int, ids: Sequence[int]) -> list[Word]:
    """Returns the words that `ids` spell, in a network whose vocabulary has `size` tokens."""
    spelt, owners = spellings_of(tokenizer, size).join(np.array(ids, "int32"))
    text = Characters(spelt)
    in_word = text.is_wordy
    in_word = in_word | (text.are_among("-'’") & previous_values(in_word) & next_values(in_word))
    edges = np.flatnonzero(np.diff(in_word, prepend=False))
    words = []
    for start, stop in edges.reshape(-1, 2):
        word = as_string(text.text[start:], stop - start)
        rarity = min(_rarity(tokenizer, form) for form in (word, word.lower()))
        is_plain = not text.are("N", "Lx")[start:stop].any()
        words.append(Word(word, range(owners[start], owners[stop - 1] + 1), rarity, is_plain))
    return words


def compare_with_first(logits: Tensor, expected: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the scores of `expected`, and each step's total variation from the first row's."""
    probabilities = ops.softmax(logits)
    distances = ops.sum(ops.abs(probabilities - probabilities[:1]), axis=-1) / 2
    return gather_tokens(log_softmax(logits), expected), distances


def measure_dependence(
    compare: Compare, codec: Codec, source: list[int], words: list[Word], output: Item
) -> Dependence:
    """Returns how `output` depends on these `words` of `source`."""
    ((_, target),) = codec.encode_pairs([source], [output])
    shortened = [source[: word.tokens.start] + source[word.tokens.stop :] for word in words]
    shortened += [source] * (-len(words) % _DELETIONS)  # So that all batches have one shape.
    batches = [
        compare([source, *shortened[start : start + _DELETIONS]], target)
        for start in range(0, len(words), _DELETIONS)
    ]
    whole = batches[0][0][0]
    scores, distances = (
        np.concatenate([rows[1:] for rows in part])[: len(words)]
        for part in zip(*batches, strict=True)
    )
    assert codec.target_tokenizer is not None
    target_words = split_words(codec.target_tokenizer, codec.target_vocabulary_size, target)
    members = np.zeros((len(whole), len(target_words)))
    for column, word in enumerate(target_words):
        members[word.tokens, column] = 1
    shifts = distances[:, members.argmax(axis=0)]
    return Dependence(target_words, -whole @ members, (whole - scores) @ members, shifts)


def _rarity(tokenizer: Tokenizer, word: str) -> float:
    """Returns `Word.rarity`. A vocabulary lists its commoner tokens first, and bytes are rarest."""
    first = NUM_RESERVED_IDS if type(tokenizer) is Tokenizer else 0
    ids = tokenizer.encode(word)
    ranks = (token - first + 1 if token >= first else tokenizer.vocabulary_size for token in ids)
    return sum(map(math.log, ranks))
