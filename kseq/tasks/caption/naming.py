"""Word detectors, which steer a caption toward what is in the picture."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy import sparse

from kseq.data.batching.feeds import Arrays
from kseq.data.privacy import MIN_ROWS
from kseq.layers.types import Shape, Tensor
from kseq.networks import ridge_readout
from kseq.search import Scorer
from kseq.search.base import log_softmax
from kseq.search.wrapping import wrapped

_RIDGE = 3.5  # For features whose variances sum to 1.
_REPEAT_COST = 0.2  # A repeated token is treated as if the evidence were this much against it.
_MAX_BONUS = 8.0  # With more, a word would be written at once, wherever grammar wants it.
_MAX_CAPTIONS, _MAX_TOKENS = 20_000, 2_000  # They bound the memory that solving takes.


class WordDetector(keras.layers.Layer):
    """Estimates from a picture how much likelier than usual each token is to be in its caption.

    A decoder that has seen few pictures prefers common phrases to rare nouns. So, as in Fang et
    al. (2015), "From Captions to Visual Concepts and Back", words are detected apart from it. A
    search then adds each token's evidence to its score, until the caption has used that token.

    Args:
        spellings: The bytes that each token stands for.
        weight: The factor on a token's evidence, for each of its characters.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.
    """

    def __init__(self, spellings: Sequence[bytes], weight: float, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        lengths = np.array([len(text.decode(errors="ignore").strip()) for text in spellings])
        # A single letter or mark names nothing, and may well repeat.
        self.factors = np.where(lengths > 1, weight * lengths, 0).astype("float32")
        self.readout = keras.layers.Dense(len(lengths), kernel_initializer="zeros", dtype="float32")

    def build(self, regions_shape: Shape) -> None:
        self.readout.build((None, regions_shape[-1]))
        self.trainable = False

    def call(self, regions: Tensor) -> Tensor:
        """Returns each token's evidence, `(batch, vocabulary)`, given the backbone's regions."""
        return self.readout(ops.mean(regions, axis=1))

    def solve(self, batches: Iterable[Arrays]) -> None:
        """Fits the weights by ridge regression, on a captioner's training batches."""
        scenes, uses, weights = self._read(batches)
        counts = uses.getnnz(axis=0) * (self.factors > 0)
        tokens = np.argsort(-counts, kind="stable")[:_MAX_TOKENS]
        tokens = tokens[counts[tokens] >= MIN_ROWS]
        spread = np.sqrt(scenes.var(axis=0).sum()) or 1.0
        solved, _ = ridge_readout(scenes / spread, uses[:, tokens].toarray(), _RIDGE, weights)
        kernel = np.zeros(self.readout.kernel.shape, "float32")
        kernel[:, tokens] = solved / spread
        # The bias gives the mean picture no evidence, as the decoder knows how common a word is.
        self.readout.set_weights([kernel, -np.average(scenes, 0, weights) @ kernel])

    def _read(self, batches: Iterable[Arrays]) -> tuple[np.ndarray, Any, np.ndarray]:
        """Returns each caption's mean region, a sparse row of its tokens, and its weight."""
        scenes, uses, weights = [], [], []
        for (regions, lengths, _), targets, *given in batches:
            used = np.zeros((len(targets), len(self.factors)), bool)
            np.put_along_axis(used, targets, True, axis=1)
            row_weights = given[0][:, 0] if given else np.ones(len(targets))
            is_real = (lengths > 0) & (row_weights > 0)
            scenes.append(regions[is_real, : lengths.max()].astype("float64").mean(axis=1))
            uses.append(sparse.csr_matrix(used[is_real]))
            weights.append(row_weights[is_real])
            if sum(map(len, weights)) >= _MAX_CAPTIONS:
                break
        return np.concatenate(scenes), sparse.vstack(uses, "csr"), np.concatenate(weights)

    def steer(self, scorer: Scorer, regions: Tensor) -> Scorer:
        """Returns `scorer` with the evidence of these pictures in its scores."""
        evidence, size = self(regions), len(self.factors)

        def change(tokens: Tensor, _: Tensor, scores: Tensor, __: Any, used: Tensor) -> Any:
            used = ops.maximum(used, ops.one_hot(tokens, size))
            shape = (ops.shape(evidence)[0], -1, size)
            steered = self._steered(ops.reshape(scores, shape), evidence, ops.reshape(used, shape))
            return ops.reshape(steered, ops.shape(scores)), used

        return wrapped(scorer, change, lambda rows, length: ops.zeros((rows, size), "float32"))

    def steer_steps(self, scores: Tensor, regions: Tensor, decoder_ids: Tensor) -> Tensor:
        """Does what `steer` does, to the scores of a teacher-forced pass."""
        used = ops.minimum(ops.cumsum(ops.one_hot(decoder_ids, len(self.factors)), axis=1), 1.0)
        return self._steered(scores, self(regions), used)

    def _steered(self, scores: Tensor, evidence: Tensor, used: Tensor) -> Tensor:
        """Returns new log-probabilities. `scores` and `used` are `(batch, rows, vocabulary)`."""
        bonus = ops.minimum(evidence * self.factors, _MAX_BONUS)[:, None]
        return log_softmax(scores + (1 - used) * bonus - used * _REPEAT_COST * self.factors)
