"""From the vectors of a pretrained encoder's subwords to those of words."""

import warnings
from collections.abc import Sequence
from typing import Any

from keras import ops

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers.types import Tensor
from kseq.models.decoding import length_mask
from kseq.tasks.labels.data.readers import as_words

POOLINGS = ("mean", "first")
HEAD_GAIN = 16
"""The factor on the words' vectors. With it the head learns that much faster than the encoder."""

_SENTENCES_CHECKED, _MOST_UNKNOWN = 1000, 0.05


def word_starts(steps: Tensor, lengths: Tensor) -> Tensor:
    """Returns 1 for each token of a `SubwordReader` that starts a word, shape `(batch, time)`."""
    return steps[:, :, 1] * ops.cast(length_mask(steps, lengths - 1), "int32")


def word_vectors(memory: Tensor, steps: Tensor, lengths: Tensor, pooling: str) -> Tensor:
    """Returns each word's vector, followed by zeros, in the shape of the tokens' `memory`."""
    starts = word_starts(steps, lengths)
    is_pooled = starts if pooling == "first" else length_mask(steps, lengths - 1)
    words, places = ops.cumsum(starts, axis=1) - 1, ops.arange(ops.shape(steps)[1], dtype="int32")
    weights = ops.cast(ops.equal(words[:, None, :], places[None, :, None]), "float32")
    weights *= ops.cast(is_pooled, "float32")[:, None, :]
    weights *= HEAD_GAIN / ops.maximum(ops.sum(weights, axis=2, keepdims=True), 1)
    return ops.matmul(weights, ops.cast(memory, "float32"))


def warn_if_foreign(tokenizer: Tokenizer, sentences: Sequence[Any]) -> None:
    """Warns if the vocabulary cannot spell many of the words, as for another script."""
    sample = enumerate(sentences[:: 1 + len(sentences) // _SENTENCES_CHECKED], 1)
    words = [word for line, sentence in sample for word in as_words(sentence, line)]
    unknown = [word for word in words if word.isalpha() and tokenizer.unknown_parts(word)]
    if len(unknown) > _MOST_UNKNOWN * len(words):
        warnings.warn(
            f"The encoder cannot spell {len(unknown) / len(words):.0%} of the words, such as "
            f"{unknown[0]!r:.40}. Start from a multilingual one, such as XLM-R.",
            stacklevel=3,
        )
