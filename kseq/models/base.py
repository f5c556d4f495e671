"""What the models of all tasks share: one way to train and to save."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Self

import keras
from keras import ops

from kseq._keras_internals import (
    ModelWithOverrides,
    all_layers,
    clear_compiled_metrics,
    optimized_variables,
    replace_sublayer,
)
from kseq.data.batching.batcher import BATCH_TOKENS
from kseq.data.batching.datasets import is_dataset
from kseq.data.batching.feeds import Batching
from kseq.data.files import PathLike, check_writable, replacing
from kseq.layers.types import Config, Tensor
from kseq.metrics.text import TextScores
from kseq.models.archive import record_checksums
from kseq.models.feeding import Feeding
from kseq.models.graphs import Graph, Graphs
from kseq.objectives import Likelihood, Objective, TokenLoss
from kseq.training import adapter
from kseq.training.adapter import accumulation_steps
from kseq.training.devices import replicas_of
from kseq.training.fingerprints import Fingerprints
from kseq.training.metrics import adapt_metric
from kseq.training.precision import in_original_precision, training_in_bfloat16
from kseq.training.progress import progress_callbacks
from kseq.training.replicas import undistributed
from kseq.training.run import Run
from kseq.training.schedule import Schedule, default_optimizer
from kseq.training.validation import Validation

FORMAT = 2
"""The version of what kseq writes into a `.keras` file."""


class TaskModel(Feeding, ModelWithOverrides):
    """A Keras model that takes raw data in `fit` and `evaluate`, and tensors in a call.

    A task's model writes `build`, `call`, `encode_example`, `collate`, `target_weights`,
    `default_schedule` and `predict`.

    Attributes:
        task: The name under which its task is registered.
        saved_parts: The attributes that `get_config` stores and the constructor takes back: layers,
            searches and plain values.
        table_columns: The `--columns` of its training, which the other commands then look for.
    """

    task: ClassVar[str]
    saved_parts: ClassVar[tuple[str, ...]] = ()
    objective: Objective

    def __init__(self, table_columns: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table_columns = table_columns
        self._graphs = Graphs()
        self._token_loss = keras.metrics.Mean(name="loss", dtype="float32")
        self._initial_weights = Fingerprints(())

    def facts(self) -> dict[str, str]:
        """Returns what `kseq inspect` shows about the task's inputs and outputs, by label."""
        return {}

    def output_scorer(self, x: Any, y: Any) -> Callable[[], TextScores]:
        """A function that scores what the model then writes for `x`, for `fit`'s `monitor`."""
        raise ValueError(f"A {type(self).__name__} writes no text to score. Monitor val_loss.")

    def replica_batch(self, batch: Any, part: int, parts: int) -> Any:
        """What one of TensorFlow's replicas gets of `(inputs, targets, weights)`."""
        return adapter.shard_rows(batch, part, parts)

    def target_weights(self, targets: Tensor) -> Tensor:
        """The weight of each target of a batch: as a rule one, and zero for padding."""
        raise NotImplementedError

    def as_tokens(self, targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """As objectives and metrics take them: `(batch, time)`, and `(batch, time, classes)`."""
        return targets, outputs

    def default_schedule(self) -> Schedule:
        """The learning rates that suit the default optimizer and this model's size."""
        raise NotImplementedError

    def default_objective(self, loss: Any) -> Objective:
        """The objective for the `loss` given to `compile`, which may be None."""
        return Likelihood() if loss is None else TokenLoss(loss)

    def default_optimizer(self) -> keras.optimizers.Optimizer:
        return default_optimizer()

    def ensure_built(self) -> None:
        """Make the weights, if they are not yet made."""
        if not self.built:
            with replicas_of(self).scope():
                self.build(None)
            self._initial_weights = Fingerprints(self.trainable_weights)
            frozen = [layer for layer in all_layers(self) if not layer.trainable]
            self._freeze(weight for layer in frozen for weight in layer.weights)

    def starting_point(self) -> str:
        """Identifies the weights that are no longer as they were made, at random."""
        return self._initial_weights.checksum_of_changes()

    def _freeze(self, weights: Iterable[keras.Variable]) -> None:
        # Keras does not pass `trainable` on to the layers that a layer makes later.
        for weight in weights:
            weight.trainable = False
        for layer in all_layers(self):
            if layer.weights and not layer.trainable_weights:
                layer.trainable = False

    def get_build_config(self) -> Config:
        return {"frozen": [place for place, one in enumerate(self.weights) if not one.trainable]}

    def build_from_config(self, config: Config) -> None:
        self.ensure_built()
        self._freeze(one for place, one in enumerate(self.weights) if place in config["frozen"])

    def compile(
        self,
        optimizer: Any = None,
        loss: Any = None,
        *,
        objective: Objective | None = None,
        schedule: Schedule | None = None,
        metrics: Sequence[Any] = (),
        weighted_metrics: Sequence[Any] = (),
        gradient_accumulation_steps: int | None = None,
        jit_compile: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        """Choose how to train. `fit` calls it if you have not; every default is a good one.

        Args:
            optimizer: Any Keras optimizer. By default Muon with clipping.
            loss: Any Keras loss; see `kseq.objectives.TokenLoss`.
            objective: Instead of `loss`. By default `kseq.objectives.Likelihood()`.
            schedule: The learning rate over a run. The default optimizer comes with one;
                an optimizer of yours keeps its own rate unless you give one.
            metrics, weighted_metrics: Both are weighted, and neither counts padding. Those that
                Keras ships get what they expect, and your own get ids and logits. With two
                classes, a binary metric such as `AUC` or `F1Score` scores the second.
            gradient_accumulation_steps: The batches in one update of the default optimizer. An
                optimizer of yours has an argument of this name.
            jit_compile: Whether to use XLA. "auto" does on JAX. On TensorFlow it does on a single
                GPU, unless the model needs cuDNN or its objective calls Python.
            **kwargs: As for `keras.Model.compile`.
        """
        if loss is not None and objective is not None:
            raise ValueError("Give compile a loss or an objective, not both.")
        if not isinstance(objective, Objective | None):
            raise TypeError(f"objective is an object such as MinimumRisk(), not {objective!r}.")
        if not isinstance(schedule, Schedule | None):
            raise TypeError("schedule is a kseq.training.Schedule. Give Keras's to an optimizer.")
        if gradient_accumulation_steps is not None and optimizer is not None:
            raise ValueError("Give gradient_accumulation_steps to your optimizer, not to compile.")
        group = 1 if gradient_accumulation_steps is None else gradient_accumulation_steps
        if group < 1 or group % 1:
            raise ValueError(f"gradient_accumulation_steps is a count of batches, not {group}.")
        self.ensure_built()
        with replicas_of(self).scope():
            objective = objective or self.default_objective(loss)
            objective.attach(self)
            if optimizer is None:
                optimizer = self.default_optimizer()
                if group > 1:
                    optimizer.gradient_accumulation_steps = int(group)
                schedule = schedule or self.default_schedule().scaled(objective.learning_rate_scale)
            self.schedule = schedule
            self._adopt(objective)
            self._asked_jit_compile = jit_compile
            clear_compiled_metrics(self)
            both = [*(metrics or ()), *(weighted_metrics or ())]
            super().compile(
                optimizer,
                weighted_metrics=list(map(adapt_metric, both)) or None,
                jit_compile=jit_compile,
                **kwargs,
            )

    def _adopt(self, objective: Objective) -> None:
        self._replace_layer("objective", objective)

    def _replace_layer(self, name: str, layer: keras.layers.Layer | None) -> None:
        replace_sublayer(self, name, layer)

    def _optimized(self) -> list[int]:
        """The places in `weights` for which the optimizer has state."""
        known = set(map(id, optimized_variables(self.optimizer)))
        return [place for place, weight in enumerate(self.weights) if id(weight) in known]

    def _build_optimizer(self) -> None:
        trainable = [place for place, weight in enumerate(self.weights) if weight.trainable]
        if self.optimizer.built and self._optimized() != trainable:
            # Layers were frozen or thawed, so the old state and the traced step no longer fit.
            arguments = keras.saving.deserialize_keras_object(self.get_compile_config())
            del arguments["optimized"]
            self.compile(**{**arguments, "objective": self.objective})
        if not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)

    def get_compile_config(self) -> Config:
        if not self.compiled:
            return {}
        return {
            **super().get_compile_config(),
            "objective": keras.saving.serialize_keras_object(self.objective),
            "schedule": keras.saving.serialize_keras_object(self.schedule),
            "jit_compile": self._asked_jit_compile,  # The next backend may answer "auto" otherwise.
            "optimized": self._optimized(),
        }

    def compile_from_config(self, config: Config) -> None:
        arguments = keras.saving.deserialize_keras_object(config)
        optimized = arguments.pop("optimized")
        self.compile(**arguments)
        if optimized:
            self.optimizer.build([self.weights[place] for place in optimized])

    def compute_loss(
        self,
        x: Any = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor | None = None,
        training: bool = True,
    ) -> Tensor:
        weights = self._weights_of(y, sample_weight)
        compute = self.objective.compute if training else self.objective.validate
        loss = compute(self, x, *self.as_tokens(y, y_pred), weights)
        for penalty in self.losses:
            loss = loss + ops.sum(ops.cast(penalty, "float32"))
        targets = ops.sum(self.target_weights(y) * ops.cast(weights > 0, "float32"))
        # The weights of an accumulated batch also hold its share of the group, for the gradient.
        is_accumulated = training and accumulation_steps(self) > 1
        self._token_loss.update_state(loss, targets if is_accumulated else ops.sum(weights))
        replicas = replicas_of(self)
        if sample_weight is None and replicas.count == 1:
            return loss
        # The objective gave a mean. Replicas' losses are added, so each counts by its targets.
        return loss * ops.divide_no_nan(ops.sum(weights), replicas.sum_over_replicas(targets))

    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> Any:
        # As one row a token, or Keras would average over each padded row first.
        weights = ops.reshape(self._weights_of(y, sample_weight), (-1,))
        y, y_pred = self.as_tokens(y, y_pred)
        logits = ops.reshape(y_pred, (-1, y_pred.shape[-1]))
        return super().compute_metrics(x, ops.reshape(y, (-1,)), logits, weights)

    def _weights_of(self, targets: Tensor, sample_weight: Tensor | None) -> Tensor:
        weights = self.target_weights(targets)
        if sample_weight is None:
            return weights
        return weights * ops.reshape(
            ops.cast(sample_weight, "float32"), (ops.shape(weights)[0], -1)
        )

    def get_metrics_result(self) -> dict[str, Tensor]:
        return replicas_of(self).reducible_logs(super().get_metrics_result())

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        # Keras's own "loss" weighs a batch by its rows, and so depends on the batching.
        return [self._token_loss, *(one for one in super().metrics if one.name != "loss")]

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
        sample_weight: Any = None,
        class_weight: Mapping[Any, float] | str | None = None,
        initial_epoch: int = 0,
        strict: bool = True,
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
    ) -> keras.callbacks.History:
        """Train on raw data, in batches of similar lengths.

        The run ends at the first of `epochs`, `steps` and `minutes`. With none of them it
        lasts 40 epochs, or 1,500 steps if that is longer. Ctrl-C raises `Interrupted`, and a loss
        that is not finite `DivergedError`, both of `kseq.training`. The model is then worth saving.

        Args:
            x, y: Inputs and targets, or in `x` alone `kseq.PairFiles`, a `tf.data.Dataset` or a
                `PyDataset`. A language model has no `y`.
            batch_size: Examples in a batch, instead of `batch_tokens`.
            verbose: "auto" shows the run on standard error; 0, 1 and 2 are Keras's.
            validation_data: `(x, y)`, `(x, y, sample_weight)` or a dataset. It turns on
                `patience` and `average_best`.
            validation_split: Instead, the share of the examples to validate on: the last ones
                or, if targets are classes, the last of each class.
            sample_weight: A weight for each example. With 2 it counts as two, and with 0 as none.
            class_weight: A weight by label, tag, reply or transcript, by default 1; or "balanced",
                for the inverse of each one's frequency. It weighs validation too.
            initial_epoch: The epochs that an earlier run has taken. As in Keras, `epochs` counts
                them too, while `steps` and `minutes` count from now.
            strict: Whether to refuse data of which over 1% cannot be used, such as examples
                over the model's limits. For validation data the share is 10%.
            batch_tokens: The most tokens on one side of a batch. All devices share it. By default
                3,000 for each, or fewer for an objective that scores several outputs of a pair.
            monitor: What "best" means: "val_loss", or a score of the model's own outputs:
                "val_bleu", "val_chrf", "val_word_error_rate", "val_character_error_rate" or
                "val_sequence_error_rate". By default such a score if a callback monitors one.
            patience: Stop after this many validations with no new best; None never.
            average_best: End with the mean of this many best checkpoints, unless the best or
                the last validates better. With 0, end with the last weights.
            checkpoint: A file for the run's state. If this run wrote it, the run resumes from it.
            bfloat16: Whether a float32 model trains in mixed bfloat16. By default it does
                where the GPU or CPU has instructions for it.
            shuffle_seed: Fixes the order of the batches.

        The other arguments are Keras's.
        """
        _check_counts(1, epochs=epochs, steps=steps, steps_per_epoch=steps_per_epoch)
        _check_counts(1, validation_steps=validation_steps)
        _check_counts(0, patience=patience, average_best=average_best)
        _check_counts(0, initial_epoch=initial_epoch)
        if epochs is not None and epochs < initial_epoch:
            raise ValueError(
                f"epochs={epochs} is before initial_epoch={initial_epoch}. It is the number of the "
                "last epoch, not how many more to train."
            )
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
            (x, y, sample_weight), validation_data = self.split(
                x, y, sample_weight, validation_split
            )

        order = shuffle_seed if shuffle else None
        batching = Batching(
            batch_tokens,
            batch_size,
            order,
            static_shapes=self.jit_compile,
            purpose="training",
            replicas=replicas.count,
            strict=strict,
            class_weight=self.class_weights(class_weight, x, y),
        )
        feed = self.feed(x, y, batching, steps_per_epoch, sample_weight)
        validation = Validation(
            self,
            validation_data,
            replace(batching, batch_size=validation_batch_size or batch_size),
            validation_steps,
            monitor,
            callbacks,
        )
        run = Run(
            self,
            callbacks,
            steps_per_pass=len(feed),
            steps_per_epoch=steps_per_epoch,
            epochs=epochs,
            initial_epoch=initial_epoch,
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
        batches = adapter.training_batches(self, feed, run.next_batch - origin)
        with (
            self._training(batching, validation.batches),
            replicas.training(self),
            progress_callbacks(run.budget, verbose == "auto") as progress,
            training_in_bfloat16(self, bfloat16),
            run.restoring_best_weights(validation.measure),
            batches.reraising_data_errors(),
        ):
            epochs_left = run.epochs_left()
            history = super().fit(
                batches,
                initial_epoch=epochs_left.start,
                epochs=epochs_left.stop,
                steps_per_epoch=run.budget.steps_per_epoch,
                validation_data=validation.batches,
                validation_freq=validation_freq,
                callbacks=run.callbacks(validation.callbacks, progress),
                verbose=0 if verbose == "auto" else verbose,
            )
        history.params["steps_taken"] = run.budget.steps - run.initial_steps
        history.params["best_step"] = max(0, run.best.best_step - run.initial_steps)
        return history

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        *,
        strict: bool = True,
        **kwargs: Any,
    ) -> Any:
        """The loss and metrics for each real token of raw data, as `fit` takes it.

        An example that the model cannot score is an error, unless `strict` is False.
        """
        if not isinstance(x, adapter.BatchAdapter):  # As from `fit`.
            self._get_ready()
            count = replicas_of(self).count
            batching = Batching(
                BATCH_TOKENS, batch_size, None, self.jit_compile, replicas=count, strict=strict
            )
            x = adapter.evaluation_batches(
                self, self.feed(x, y, batching, steps, sample_weight), steps
            )
        return super().evaluate(x, verbose=verbose, **kwargs)

    def _graph(self, name: Any, function: Graph, settings: Any = None) -> Graph:
        """`function` on NumPy arrays. `settings` stands in for `_graph_settings`."""
        self.ensure_built()
        return self._graphs.get(self, name, function, settings or self._graph_settings())

    def _graph_settings(self) -> Any:
        """All but the weights on which a traced graph depends."""

    @contextmanager
    def _training(
        self, batching: Batching | None = None, validation: adapter.BatchAdapter | None = None
    ) -> Iterator[None]:
        """Is entered while the weights are trained, to renew or drop what was derived from them."""
        yield

    def _weights_replaced(self) -> None:
        """Is called once other weights have been set or loaded, for the same purpose."""

    def train_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        with self._training():
            return super().train_on_batch(*args, **kwargs)

    def set_weights(self, weights: Sequence[Any]) -> None:
        with self._replacing_weights():
            super().set_weights(weights)

    def load_weights(self, *args: Any, **kwargs: Any) -> None:
        self.ensure_built()
        with self._replacing_weights():
            super().load_weights(*args, **kwargs)

    @contextmanager
    def _replacing_weights(self) -> Iterator[None]:
        before = Fingerprints(self.weights)
        yield
        if before.checksum_of_changes():
            self._weights_replaced()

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
        with replacing(filepath) as scratch, in_original_precision(self), undistributed():
            super().save(scratch)
            record_checksums(scratch)

    def save_weights(self, filepath: PathLike, *args: Any, **kwargs: Any) -> None:
        """As Keras's. If writing one file fails or is interrupted, an older one stays whole."""
        if not replicas_of(self).is_chief:
            return
        is_one_file = (
            str(filepath).endswith(".weights.h5") and not args and set(kwargs) <= {"overwrite"}
        )
        is_replaced = is_one_file and kwargs.get("overwrite", True)
        with replacing(filepath) if is_replaced else nullcontext(filepath) as path, undistributed():
            super().save_weights(path, *args, **kwargs)

    def export(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuses, as Keras's formats would hold the network without what surrounds it."""
        raise ValueError(
            f"Keras's export would leave out a {type(self).__name__}'s pre- and post-processing. "
            "Use kseq.export.to_tflite(model, 'model.tflite'), which writes all of it to one file."
        )

    def get_config(self) -> Config:
        parts = {name: getattr(self, name) for name in self.saved_parts}
        return {
            "format": FORMAT,
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype_policy.name,
            **({"table_columns": self.table_columns} if self.table_columns else {}),
            **keras.saving.serialize_keras_object(parts),
        }

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Calls the constructor with the entries of `config`, whose Keras objects it rebuilds."""
        # Sorted, as this draws seeds and makes weights, which all workers must do in one order.
        names = sorted(config.keys() - {"format"})
        return cls(**{name: _deserialize(config[name]) for name in names})


def _check_counts(least: int, **values: int | None) -> None:
    for name, value in values.items():
        if value is not None and (value < least or value % 1):
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value}.")


def _deserialize(value: Any) -> Any:
    """Rebuilds a serialised Keras object, or a list of them. Anything else stays as it is."""
    # Keras would also turn a label or a reply into a registered class of the same name.
    if isinstance(value, list):
        return list(map(_deserialize, value))
    is_object = isinstance(value, dict) and {"class_name", "config"} <= value.keys()
    return keras.saving.deserialize_keras_object(value) if is_object else value
