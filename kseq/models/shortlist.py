"""Vocabulary shortlists, which score only the tokens that an output may need (Jean et al. 2015).

The output layer is a decoder's largest product, and a multilingual vocabulary is mostly of
no use for one language.
"""

from collections.abc import Sequence

import numpy as np
from keras import ops

from kseq.layers.types import Tensor
from kseq.networks import Decoder
from kseq.search.base import IMPOSSIBLE


class ShortlistCandidates:
    """The tokens that a search may choose for a batch: a shortlist, then each source's own.

    Each has one column in a step's scores. The source's own tokens let a model copy a name that
    the shortlist cannot spell.

    Args:
        decoder: The decoder, whose `step` must return features.
        listed: The ids of the shortlist, including the special ids.
        source: Padded ids `(batch, time)`, or only padding if the two vocabularies differ.
        slots: The number of columns for source tokens. It is static, and at least `time`.

    Attributes:
        ids: The token of each column, shape `(batch, len(listed) + slots)`.
    """

    def __init__(self, decoder: Decoder, listed: Sequence[int], source: Tensor, slots: int) -> None:
        self.listed = list(listed)
        self._source = source
        self._is_listed = np.isin(range(decoder.vocabulary_size), listed).astype("float32")
        batch, time = ops.shape(source)
        self._unused_slots = ops.full((batch, 1, slots - time), IMPOSSIBLE, "float32")
        listed_ids = ops.zeros((batch, 1), "int32") + np.array([listed], "int32")
        copies = ops.slice_update(ops.zeros((batch, slots), "int32"), ops.zeros(2, "int32"), source)
        self.ids = ops.concatenate([listed_ids, ops.reshape(copies, (batch, slots))], axis=1)

        # A token with two columns would count twice in the softmax, and in the beam.
        steps = ops.arange(time)
        repeats = ops.equal(source[:, :, None], source[:, None, :]) & (steps < steps[:, None])
        earlier = ops.take(self._is_listed, source) + ops.sum(ops.cast(repeats, "float32"), axis=2)

        table, bias = decoder.output_weights()
        self._listed_rows = ops.take(table, np.array(listed, "int32"), axis=0)
        self._source_rows = ops.take(table, source, axis=0)
        self._listed_bias, self._source_bias = 0.0, ops.minimum(earlier, 1.0) * IMPOSSIBLE
        if bias is not None:
            self._listed_bias = ops.take(bias, np.array(listed, "int32"))
            self._source_bias += ops.take(bias, source)

    def logits(self, features: Tensor | None) -> Tensor:
        """Maps decoder features, `(rows, units)`, to the candidates' logits, `(rows, columns)`."""
        if features is None:
            raise ValueError("A shortlist needs a decoder whose step returns its features.")
        listed = ops.matmul(features, ops.transpose(self._listed_rows)) + self._listed_bias
        beams = ops.reshape(features, (ops.shape(self.ids)[0], -1, features.shape[-1]))
        copied = ops.matmul(beams, ops.swapaxes(self._source_rows, 1, 2))
        unused = ops.zeros_like(beams[:, :, :1]) + self._unused_slots
        slots = ops.concatenate([copied + self._source_bias[:, None], unused], axis=2)
        width = self.ids.shape[1] - len(self.listed)
        return ops.concatenate([listed, ops.reshape(slots, (-1, width))], axis=1)

    def tokens(self, columns: Tensor) -> Tensor:
        """Returns the token ids of `columns`, `(batch * n, ...)`, which has `n` rows a source."""
        batch, width = ops.shape(self.ids)
        indices = ops.reshape(columns, (batch, -1)) + ops.arange(batch)[:, None] * width
        return ops.reshape(ops.take(self.ids, indices), ops.shape(columns))

    def restrict(self, logits: Tensor) -> Tensor:
        """Rules out every non-candidate in logits of shape `(batch, time, vocabulary)`."""
        in_source = ops.max(ops.one_hot(self._source, len(self._is_listed)), axis=1, keepdims=True)
        return logits + (1 - ops.maximum(in_source, self._is_listed)) * IMPOSSIBLE
