"""What the models of all tasks share: one way to train and to save."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import keras

from kseq.data import PairFiles
from kseq.data.codec import as_items
from kseq.data.feeds import Batching, Feed
from kseq.data.files import PathLike, check_writable, replacing
from kseq.layers.types import Config
from kseq.metrics.text import TextScores
from kseq.models.export_plan import ExportPlan
from kseq.models.graphs import Graph, Graphs
from kseq.models.objective_model import ObjectiveModel
from kseq.training import adapter
from kseq.training.datasets import is_dataset
from kseq.training.precision import in_own_precision, training_in_bfloat16
from kseq.training.progress import showing
from kseq.training.replicas import replicas_of, undistributed
from kseq.training.run import Run
from kseq.training.validation import Validation

FORMAT = 1
"""The version of what kseq writes into a `.keras` file."""

BATCH_TOKENS = 3000

_REFUSED = {
    "class_weight": "Weigh tokens in a loss of your own, and give it to compile.",
    "sample_weight": "Repeat the examples that matter more.",
    "initial_epoch": "To resume a run that was killed, give checkpoint.",
}


class TaskModel(ObjectiveModel):
    """A Keras model that takes raw data in `fit` and `evaluate`, and tensors in a call.

    A task's model writes `build`, `call`, `feed`, `target_weights`, `default_schedule` and
    `export_plan`.

    Attributes:
        task: Its name in `kseq train`.
    """

    task: ClassVar[str]

    # Keras would trace a call on one float tensor for each export, whatever the call takes.
    _default_save_signature = None

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._graphs = Graphs()

    def feed(self, x: Any, y: Any, batching: Batching, steps: int | None = None) -> Feed:
        """Batches of the user's data. `steps`, if given, is the length of a stream's epoch."""
        raise NotImplementedError

    def export_plan(self, **options: Any) -> ExportPlan:
        """What `kseq.export.to_tflite` puts in the file, and how it checks the result."""
        raise NotImplementedError

    def output_scorer(self, x: Any, y: Any) -> Callable[[], TextScores]:
        """A function that scores what the model then writes for `x`, for `fit`'s `monitor`."""
        raise ValueError(f"A {type(self).__name__} writes no text to score. Monitor val_loss.")

    def replica_batch(self, batch: Any, part: int, parts: int) -> Any:
        """What one of TensorFlow's replicas gets of `(inputs, targets, weights)`."""
        return adapter.rows_of(batch, part, parts)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        verbose: int | str = "auto",
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        *,
        validation_data: Any = None,
        validation_split: float = 0.0,
        steps: int | None = None,
        minutes: float | None = None,
        batch_tokens: int | None = None,
        monitor: str | None = None,
        patience: int | None = 10,
        average_best: int = 5,
        checkpoint: PathLike | None = None,
        bfloat16: bool | None = None,
        shuffle: bool = True,
        shuffle_seed: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
        **refused: Any,
    ) -> keras.callbacks.History:
        """Train on raw data, in batches of similar lengths.

        The run ends at the first of `epochs`, `steps` and `minutes`. With none of them it
        lasts 40 epochs, or 1,500 steps if that is longer. Ctrl-C raises `Interrupted`, and a loss
        that is not finite `DivergedError`, both of `kseq.training`. The model is then worth saving.

        Args:
            x, y: Sources and targets, or in `x` alone `kseq.PairFiles`, a `tf.data.Dataset` or a
                `PyDataset`.
            batch_size: Examples in a batch, instead of `batch_tokens`.
            verbose: "auto" shows the run on standard error; 0, 1 and 2 are Keras's.
            validation_data: `(x, y)` or a dataset. It turns on `patience` and `average_best`.
            batch_tokens: The most tokens on one side of a batch. All devices share it. By default
                3,000 for each, or fewer for an objective that scores several outputs of a pair.
            monitor: What "best" means: "val_loss", or a score of the model's own outputs:
                "val_bleu", "val_chrf", "val_word_error_rate", "val_character_error_rate" or
                "val_sequence_error_rate". By default such a score if a callback monitors one.
            patience: Stop after this many validations with no new best; None never.
            average_best: End with the mean of this many best checkpoints, unless the best or
                the last validates better. With 0, end with the last weights.
            checkpoint: A file for the run's state. If it exists, the run resumes from it.
            bfloat16: Whether a float32 model trains in mixed bfloat16. By default it does
                where the GPU or CPU has instructions for it.
            shuffle_seed: Fixes the order of the batches.

        The other arguments are Keras's. `class_weight`, `sample_weight` and `initial_epoch`
        are refused.
        """
        _refuse(refused)
        _check_counts(1, epochs=epochs, steps=steps, steps_per_epoch=steps_per_epoch)
        _check_counts(1, validation_steps=validation_steps)
        _check_counts(0, patience=patience, average_best=average_best)
        if minutes is not None and not minutes > 0:
            raise ValueError(f"minutes must be above 0, not {minutes}.")
        replicas, callbacks = replicas_of(self), list(callbacks or ())
        if checkpoint is not None and replicas.is_chief:
            check_writable(checkpoint)
        self._get_ready()
        with replicas.scope():
            self._build_optimizer()
        if batch_tokens is None:
            batch_tokens = min(BATCH_TOKENS, 2 * BATCH_TOKENS // self.objective.outputs_per_pair)
            batch_tokens *= replicas.count
        if validation_split and validation_data is None:
            (x, y), validation_data = validation_part(x, y, validation_split)

        order = shuffle_seed if shuffle else None
        batching = Batching(batch_tokens, batch_size, order, self.jit_compile, True, replicas.count)
        validation = Validation(
            self,
            validation_data,
            replace(batching, batch_size=validation_batch_size or batch_size),
            validation_steps,
            monitor,
            callbacks,
        )
        feed = self.feed(x, y, batching, steps_per_epoch)
        run = Run(
            self,
            callbacks,
            steps_per_pass=len(feed),
            steps_per_epoch=steps_per_epoch,
            epochs=epochs,
            steps=steps,
            minutes=minutes,
            patience=patience,
            average_best=average_best,
            monitor=validation.monitor,
        )
        order_and_size = [order, batch_tokens, batch_size]
        run.begin(
            lambda: repr([feed.fingerprint(), validation.fingerprint(), order_and_size]), checkpoint
        )
        # Such a stream must be read up to its place, so only a resumed run goes on in it.
        origin = run.first_batch if is_dataset(x) and steps_per_epoch else 0

        verbose = verbose if replicas.is_chief else 0
        with (
            replicas.training(self),
            showing(run.budget, verbose == "auto") as progress,
            training_in_bfloat16(self, bfloat16),
            run.ending_with_the_best(validation.measure),
        ):
            self._before_training()
            epochs_left = run.epochs_left()
            history = super().fit(
                adapter.endless(self, feed, run.next_batch - origin),
                initial_epoch=epochs_left.start,
                epochs=epochs_left.stop,
                steps_per_epoch=run.budget.steps_per_epoch,
                validation_data=validation.batches,
                validation_freq=validation_freq,
                callbacks=run.callbacks(validation.callbacks, progress),
                verbose=0 if verbose == "auto" else verbose,
            )
        history.params |= {"steps_taken": run.budget.steps, "best_step": run.best.best_step}
        return history

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: None = None,
        steps: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """The loss and metrics for each real token of raw data, as `fit` takes it."""
        if not isinstance(x, adapter.Batches):  # As from `fit`.
            _refuse({"sample_weight": sample_weight})
            self._get_ready()
            count = replicas_of(self).count
            batching = Batching(BATCH_TOKENS, batch_size, None, self.jit_compile, replicas=count)
            x = adapter.once(self, self.feed(x, y, batching, steps), steps)
        return super().evaluate(x, verbose=verbose, **kwargs)

    def _graph(self, name: Any, function: Graph, settings: Any = None) -> Graph:
        """`function` on NumPy arrays. `settings` stands in for `_graph_settings`."""
        self.ensure_built()
        return self._graphs.get(self, name, function, settings or self._graph_settings())

    def _graph_settings(self) -> Any:
        """All but the weights on which a traced graph depends."""

    def _before_training(self) -> None:
        """`fit` has checked its arguments, and will now change the weights."""

    def _get_ready(self) -> None:
        self.ensure_built()
        if not self.compiled:
            self.compile()
        replicas_of(self).check(self)

    def save(self, filepath: PathLike, overwrite: bool = True) -> None:
        """Write a `.keras` file. If that fails or is interrupted, an older one stays whole.

        Of several workers, only the chief writes.
        """
        self.ensure_built()
        if not replicas_of(self).is_chief:
            return
        check_writable(filepath, ".keras")
        if not overwrite and Path(filepath).exists():
            raise FileExistsError(f"{filepath} exists, and overwrite is False.")
        with replacing(filepath) as scratch, in_own_precision(self), undistributed():
            super().save(scratch)

    def save_weights(self, filepath: PathLike, *args: Any, **kwargs: Any) -> None:
        if replicas_of(self).is_chief:
            with undistributed():
                super().save_weights(filepath, *args, **kwargs)

    def get_config(self) -> Config:
        return {
            "format": FORMAT,
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype_policy.name,
        }


def _refuse(arguments: dict[str, Any]) -> None:
    for name, value in arguments.items():
        if name not in _REFUSED:
            raise TypeError(f"fit() got an unexpected keyword argument {name!r}")
        if value is not None and not (isinstance(value, int | float) and value == 0):
            raise ValueError(f"kseq models do not take {name}. {_REFUSED[name]}")


def _check_counts(least: int, **values: int | None) -> None:
    for name, value in values.items():
        if value is not None and (value < least or value % 1):
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value}.")


def validation_part(x: Any, y: Any, share: float) -> tuple[Any, Any]:
    """The last `share` of the data is for validation, as in Keras."""
    if is_dataset(x) or isinstance(x, PairFiles) or not 0 < share < 1:
        raise ValueError(
            "validation_split takes a share between 0 and 1 of lists. PairFiles has hold_out."
        )
    x, y = as_items(x, "x"), as_items(y, "y")
    cut = int(len(x) * (1 - share))
    return (x[:cut], y[:cut]), (x[cut:], y[cut:])
