"""How the training of a model of whole inputs suits its start and the amount of data."""

import functools
import itertools
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kseq.data.batching.feeds import Feed
from kseq.data.inputs import as_items
from kseq.layers import TfIdf
from kseq.models.base import TaskModel
from kseq.models.feeding import is_stream
from kseq.networks import TokenEncoder
from kseq.tasks.labels.data import teaching
from kseq.tasks.labels.data.learning import FEW_ROWS
from kseq.tasks.labels.data.readers import PairReader
from kseq.tasks.labels.model.constructors import BuiltForData
from kseq.tasks.labels.model.pooled import Rows
from kseq.training.devices import replicas_of

PENALTY = 0.1  # On the squared weights of a head that is solved for.
LENGTH_ARGUMENTS = ("epochs", "steps", "minutes")

_FEW_ROWS_PER_OUTPUT = 25  # With fewer, fine-tuning adds nothing to a head on a frozen encoder.
_PROBE_BATCHES = 200  # These are enough for a head that fine-tuning will train on.
_ADVICE = (
    "With so few examples, a pretrained encoder usually does much better: give --from "
    "sentence-transformers/all-MiniLM-L6-v2 (in Python, from_encoder)."
)


class AdaptingModel(BuiltForData):
    """The base of `Classifier`, `MultiLabelClassifier` and `Regressor`.

    On a pretrained encoder, a first `fit` solves for the head before any step, as a random head's
    gradients would damage the encoder (Kumar et al. 2022). With few examples it stops there.
    """

    _solves_only = False  # It is true during a `fit` that stops there.

    def solve_head(
        self, features: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the best kernel and bias for `features`, whose variances add up to 1."""
        raise NotImplementedError

    def teach(
        self, x: Iterable[Any], y: Iterable[Any], unlabelled: Iterable[Any] = ()
    ) -> tuple[list[Any], list[Any]]:
        """Returns the examples on which a student learns to answer as this model does.

        They are the given examples, and this model's answers to `unlabelled` and to texts that it
        makes by changing a few words of the others (Tang et al. 2019). Make the student with
        `for_data(x, y, unlabelled=...)`, so that its vocabulary follows the real rows.

        Args:
            x: The labelled inputs.
            y: Their true targets.
            unlabelled: More inputs of the same kind. Up to 1% may be too long, and are dropped.

        Returns:
            The inputs and the targets to give to the student's `fit`.
        """
        return teaching.teach(self, x, y, unlabelled)

    @functools.wraps(TaskModel.fit)
    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        options = dict(zip(("batch_size", "epochs", "verbose"), args, strict=False)) | kwargs
        self.ensure_built()
        rows = math.inf
        if not is_stream(x):  # An iterator could be read only once.
            x, y = x if isinstance(x, list) else as_items(x, "x"), as_items(y, "y")
            rows = len(x)
            self._before_fit(x, y, options)
        self._solves_only = (
            self._needs_head()
            and rows < _FEW_ROWS_PER_OUTPUT * max(2, self.head.units)
            and all(options.get(name) is None for name in LENGTH_ARGUMENTS)
            and not isinstance(self.reader, PairReader)  # A frozen encoder does not compare.
        )
        if self._needs_head():  # It has no answers to go back to.
            kwargs["must_improve"] = False
        try:
            history = super().fit(x, y, *args, **kwargs)
        finally:
            self._solves_only = False
        is_shown = options.get("verbose", "auto") and replicas_of(self).is_chief
        is_student = isinstance(x, teaching.TaughtInputs)
        if is_shown and isinstance(self.encoder, TfIdf) and rows < FEW_ROWS and not is_student:
            print(_ADVICE, file=sys.stderr)
        return history

    def _before_fit(self, x: list[Any], y: list[Any], options: dict[str, Any]) -> None:
        """Prepares for a run on lists. `options` are the other arguments of `fit`."""

    def default_steps(self, steps_per_pass: int) -> int:
        return 0 if self._solves_only else super().default_steps(steps_per_pass)

    def _needs_head(self) -> bool:
        """Returns whether the encoder is pretrained, and the head has never been trained."""
        return isinstance(self.encoder, TokenEncoder) and not self.head.kernel.numpy().any()

    @contextmanager
    def _feed_scope(self, feed: Feed) -> Iterator[None]:
        self._solve_new_head(feed)
        with super()._feed_scope(feed):
            yield

    def _solve_new_head(self, feed: Feed) -> Rows | None:
        """Solves for a head that needs it, and returns the examples' features that it used."""
        if not self._needs_head():
            return None
        count = len(feed) if self._solves_only else min(len(feed), _PROBE_BATCHES)
        examples = rows = self.rows_of_batches(
            self.features, itertools.islice(feed.repeat(), count)
        )
        if names := [(ids, self.target_of(i)) for i, ids in self.encoded_names().items()]:
            named = self.rows_of_batches(self.features, [self.collate(names)])
            rows = Rows(*map(np.concatenate, zip(examples, named, strict=True)))
        spread = np.sqrt(rows.values.var(axis=0).sum()) or 1.0
        kernel, bias = self.solve_head(rows.values / spread, rows.targets, rows.weights)
        self.head.set_weights([kernel / spread, bias])
        return examples

    def target_of(self, *label_ids: int) -> list[int]:
        """Returns the encoded target of an example that has these labels."""
        return list(label_ids)
