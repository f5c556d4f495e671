"""`TaskModel`, the base class through which the models of all tasks train and save."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Self, TypeAlias

import keras
import numpy as np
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
from kseq.data.batching.feeds import Arrays, Batching, Feed
from kseq.data.files import PathLike, atomic_write, check_writable
from kseq.layers.types import Config, Tensor
from kseq.metrics.text import TextScores
from kseq.models.archive import record_checksums
from kseq.models.feeding import FeedMixin
from kseq.models.graphs import Graph, GraphCache
from kseq.objectives import Likelihood, Objective, TokenLoss
from kseq.training import adapter
from kseq.training.adapter import accumulation_steps
from kseq.training.devices import replicas_of
from kseq.training.fingerprints import Fingerprints
from kseq.training.metrics import adapt_metric
from kseq.training.precision import (
    in_original_precision,
    training_in_bfloat16,
    without_tensor_float_32,
)
from kseq.training.progress import progress_callbacks
from kseq.training.replicas import undistributed
from kseq.training.run import Run
from kseq.training.schedule import Schedule, default_optimizer
from kseq.training.starting_point import StartingSettings
from kseq.training.validation import Validation

FORMAT = 2
"""The version of the configuration that kseq writes into a `.keras` file."""

_DEFAULT_EPOCHS, _DEFAULT_STEPS = 40, 1500

_Loss: TypeAlias = keras.losses.Loss | Callable[..., Tensor] | str
_Metric: TypeAlias = keras.metrics.Metric | Callable[..., Tensor] | str


class TaskModel(FeedMixin, ModelWithOverrides):
    """A Keras model that takes raw data in `fit` and `evaluate`, and tensors in a call.

    For a task of your own, write a subclass and mark it with
    `keras.saving.register_keras_serializable`. Set `task` and `saved_parts`, and implement:

    - `build(input_shape=None)`, which makes all weights. It is given no shape.
    - `call(inputs, training=False)`, which maps a batch's inputs to logits of shape
      `(batch, time, classes)`.
    - `encode_example` and `collate`, which turn raw examples into padded batches.
    - `target_weights`, which tells real targets from padding.
    - `default_schedule`, which gives the learning rates.
    - `predict`, which takes a list of raw inputs and returns one result for each.

    `default_objective` and `facts` are optional. To export the model, write a
    `kseq.export.ExportPlan` and a `kseq.runtime.ExportedModel`, and call `kseq.register_task`.
    `kseq.testing.ModelContract` tests the result.

    Args:
        table_columns: The `--columns` that `kseq train` was given. The other commands then look
            for the same columns.
        **kwargs: The arguments of `keras.Model`: `name`, `trainable` and `dtype`. A subclass's
            constructor must pass these and `table_columns` on, because loading supplies them.

    Attributes:
        task: The name under which the model's task is registered.
        saved_parts: The names of the attributes that `get_config` stores: layers, searches and
            plain values. The constructor must take each as an argument of the same name.
        objective: The training objective, which `compile` sets.
    """

    task: ClassVar[str]
    saved_parts: ClassVar[tuple[str, ...]] = ()
    objective: Objective

    def __init__(self, table_columns: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table_columns = table_columns
        self._graphs = GraphCache()
        self._token_loss = keras.metrics.Mean(name="loss", dtype="float32")
        self._initial_weights = Fingerprints(())

    def facts(self) -> dict[str, str]:
        """Describes the task's inputs and outputs for `kseq inspect`.

        Returns:
            Lines of text by label, such as `{"labels": "spam, ham"}`. By default there are none.
        """
        return {}

    def make_output_scorer(self, x: Any, y: Any) -> Callable[[], TextScores]:
        """Returns a function that predicts text for `x` and scores it against `y`.

        `fit` calls that function at each validation if `monitor` is a score such as "val_bleu".
        """
        raise ValueError(f"A {type(self).__name__} writes no text to score. Monitor val_loss.")

    def shard_batch(self, batch: Arrays, part: int, parts: int) -> Any:
        """Returns shard `part` of `parts` of a batch, for one of TensorFlow's replicas."""
        return adapter.shard_rows(batch, part, parts)

    def target_weights(self, targets: Tensor) -> Tensor:
        """Returns each target's weight in the loss and the metrics. A subclass implements it.

        Args:
            targets: The targets of a batch from `collate`, as a tensor.

        Returns:
            A float32 tensor of shape `(batch, time)`: usually 1 for a target and 0 for padding.
        """
        raise NotImplementedError(f"{type(self).__name__} must define target_weights.")

    def reshape_as_tokens(self, targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Reshapes targets to `(batch, time)` and outputs to `(batch, time, classes)`.

        Objectives and metrics need those shapes. By default both are assumed to have them already.
        """
        return targets, outputs

    def default_schedule(self) -> Schedule:
        """Chooses the learning rates for the default optimizer. A subclass implements it.

        Returns:
            A `kseq.training.Schedule` that suits this model's size.
        """
        raise NotImplementedError(f"{type(self).__name__} must define default_schedule.")

    def default_objective(self, loss: _Loss | None) -> Objective:
        """Chooses the training objective if `compile` is given none.

        Args:
            loss: The `loss` that `compile` was given, or None.

        Returns:
            A `kseq.objectives.Objective`: by default `TokenLoss(loss)`, or `Likelihood()` for None.
        """
        return Likelihood() if loss is None else TokenLoss(loss)

    def default_optimizer(self) -> keras.optimizers.Optimizer:
        """Returns a new optimizer, for when `compile` is given none."""
        return default_optimizer()

    def default_steps(self, steps_per_pass: int) -> int:
        """Chooses the length of a run that `fit` is given no limit for.

        Args:
            steps_per_pass: The number of batches in the data.

        Returns:
            The number of steps: by default 40 passes, or 1,500 steps if that is longer.
        """
        return max(_DEFAULT_STEPS, _DEFAULT_EPOCHS * steps_per_pass)

    def default_batch_tokens(self) -> int:
        """Returns the tokens in each device's batch, for when `fit` is given no `batch_tokens`."""
        return min(BATCH_TOKENS, 2 * BATCH_TOKENS // self.objective.outputs_per_pair)

    def ensure_built(self) -> None:
        """Makes the weights by calling `build(None)`, unless the model is already built."""
        if not self.built:
            with replicas_of(self).scope():
                self.build(None)
            self._initial_weights = Fingerprints(self.trainable_weights)
            frozen = [layer for layer in all_layers(self) if not layer.trainable]
            self._freeze(weight for layer in frozen for weight in layer.weights)

    def changed_weights_checksum(self) -> str:
        """Returns a checksum of the weights that have changed since their random initialisation."""
        return self._initial_weights.checksum_of_changes()

    def _freeze(self, weights: Iterable[keras.Variable]) -> None:
        """Freezes `weights`, and every layer that then has only frozen weights."""
        # Keras does not pass `trainable` on to the layers that a layer makes later.
        for weight in weights:
            weight.trainable = False
        for layer in all_layers(self):
            if layer.weights and not layer.trainable_weights:
                layer.trainable = False

    def get_build_config(self) -> Config:
        return {"frozen": [i for i, weight in enumerate(self.weights) if not weight.trainable]}

    def build_from_config(self, config: Config) -> None:
        self.ensure_built()
        self._freeze(weight for i, weight in enumerate(self.weights) if i in config["frozen"])

    def compile(
        self,
        optimizer: keras.optimizers.Optimizer | str | None = None,
        loss: _Loss | None = None,
        *,
        objective: Objective | None = None,
        schedule: Schedule | None = None,
        metrics: Sequence[_Metric] = (),
        weighted_metrics: Sequence[_Metric] = (),
        gradient_accumulation_steps: int | None = None,
        jit_compile: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        """Configures training. `fit` calls it with the defaults if you have not.

        Args:
            optimizer: Any Keras optimizer. By default Muon with clipping.
            loss: Any Keras loss; see `kseq.objectives.TokenLoss`.
            objective: An objective, instead of `loss`. By default `kseq.objectives.Likelihood()`.
            schedule: The learning rate over a run. The default optimizer comes with one;
                an optimizer of yours keeps its own rate unless you give one.
            metrics: Keras metrics. They are weighted, and do not count padding. Those that
                Keras ships get what they expect, and your own get ids and logits. With two
                classes, a binary metric such as `AUC` or `F1Score` scores the second.
            weighted_metrics: More metrics, which are treated exactly as `metrics` are.
            gradient_accumulation_steps: The number of batches in one update of the default
                optimizer. An optimizer of yours has its own argument of this name.
            jit_compile: Whether to use XLA. "auto" does on JAX. On TensorFlow it does on a single
                GPU, unless the model needs cuDNN or its objective calls Python.
            **kwargs: The other arguments of `keras.Model.compile`.
        """
        if loss is not None and objective is not None:
            raise ValueError("Give compile a loss or an objective, not both.")
        if not isinstance(objective, Objective | None):
            raise TypeError(f"objective is an object such as MinimumRisk(), not {objective!r}.")
        if not isinstance(schedule, Schedule | None):
            raise TypeError("schedule is a kseq.training.Schedule. Give Keras's to an optimizer.")
        if gradient_accumulation_steps is not None and optimizer is not None:
            raise ValueError("Give gradient_accumulation_steps to your optimizer, not to compile.")
        batches = 1 if gradient_accumulation_steps is None else gradient_accumulation_steps
        if batches < 1 or batches % 1:
            raise ValueError(f"gradient_accumulation_steps is a count of batches, not {batches}.")
        self.ensure_built()
        with replicas_of(self).scope():
            objective = objective or self.default_objective(loss)
            objective.attach(self)
            if optimizer is None:
                optimizer = default = self.default_optimizer()
                if batches > 1:
                    default.gradient_accumulation_steps = int(batches)
                schedule = schedule or self.default_schedule().scaled(objective.learning_rate_scale)
            self._set_objective(objective)
            self.schedule = schedule
            self._jit_compile_argument = jit_compile
            clear_compiled_metrics(self)
            adapted = list(map(adapt_metric, [*(metrics or ()), *(weighted_metrics or ())])) or None
            super().compile(optimizer, weighted_metrics=adapted, jit_compile=jit_compile, **kwargs)

    def _set_objective(self, objective: Objective) -> None:
        """Installs the objective that `compile` chose. A subclass may adapt itself to it here."""
        replace_sublayer(self, "objective", objective)

    def _optimized_indices(self) -> list[int]:
        """Returns the indices in `weights` for which the optimizer has state."""
        optimized = set(map(id, optimized_variables(self.optimizer)))
        return [i for i, weight in enumerate(self.weights) if id(weight) in optimized]

    def _build_optimizer(self) -> None:
        """Builds the optimizer, or a new one if the set of trainable weights has changed."""
        trainable = [i for i, weight in enumerate(self.weights) if weight.trainable]
        if self.optimizer.built and self._optimized_indices() != trainable:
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
            "jit_compile": self._jit_compile_argument,  # Another backend may read "auto" otherwise.
            "optimized": self._optimized_indices(),
        }

    def compile_from_config(self, config: Config) -> None:
        arguments = keras.saving.deserialize_keras_object(config)
        optimized = arguments.pop("optimized")
        self.compile(**arguments)
        if optimized:
            self.optimizer.build([self.weights[i] for i in optimized])

    def compute_loss(
        self,
        x: Tensor = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor | None = None,
        training: bool = True,
    ) -> Tensor:
        """Returns the objective's loss plus layer penalties, and updates the loss metric."""
        weights = self._loss_weights(y, sample_weight)
        compute = self.objective.compute if training else self.objective.validate
        loss = compute(self, x, *self.reshape_as_tokens(y, y_pred), weights)
        for penalty in self.losses:
            loss = loss + ops.sum(ops.cast(penalty, "float32"))
        target_count = ops.sum(self.target_weights(y) * ops.cast(weights > 0, "float32"))
        # The weights of an accumulated batch also hold its share of the group, for the gradient.
        is_accumulated = training and accumulation_steps(self) > 1
        self._token_loss.update_state(loss, target_count if is_accumulated else ops.sum(weights))
        replicas = replicas_of(self)
        if sample_weight is None and replicas.count == 1:
            return loss
        # The objective gave a mean. Replicas' losses are added, so each counts by its targets.
        return loss * ops.divide_no_nan(ops.sum(weights), replicas.sum_over_replicas(target_count))

    def compute_metrics(
        self, x: Tensor, y: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> Any:
        # Each token gets a row of its own, or Keras would average over each padded row first.
        weights = ops.reshape(self._loss_weights(y, sample_weight), (-1,))
        y, y_pred = self.reshape_as_tokens(y, y_pred)
        logits = ops.reshape(y_pred, (-1, y_pred.shape[-1]))
        return super().compute_metrics(x, ops.reshape(y, (-1,)), logits, weights)

    def _loss_weights(self, targets: Tensor, sample_weight: Tensor | None) -> Tensor:
        """Returns `target_weights(targets)`, multiplied by `sample_weight` if there is one."""
        weights = self.target_weights(targets)
        if sample_weight is None:
            return weights
        factors = ops.cast(sample_weight, "float32")
        return weights * ops.reshape(factors, (ops.shape(weights)[0], -1))

    def get_metrics_result(self) -> dict[str, Tensor]:
        return replicas_of(self).reducible_logs(super().get_metrics_result())

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        # Keras's own "loss" weighs a batch by its rows, and so depends on the batching.
        return [self._token_loss, *(m for m in super().metrics if m.name != "loss")]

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
        must_improve: bool | None = None,
        checkpoint: PathLike | None = None,
        bfloat16: bool | None = None,
        shuffle: bool = True,
        shuffle_seed: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
    ) -> keras.callbacks.History:
        """Trains on raw data, in batches of similar lengths.

        The run ends at the first of `epochs`, `steps` and `minutes`. With none of them it
        lasts `default_steps`: for a new network 40 epochs, or 1,500 steps if that is longer.

        Args:
            x: The inputs; or a `kseq.PairFiles`, `tf.data.Dataset` or `PyDataset`, which holds the
                targets too.
            y: The targets. A language model has none.
            batch_size: The number of examples in a batch, instead of `batch_tokens`.
            epochs: The number of the last epoch.
            verbose: "auto" shows the run on standard error; 0, 1 and 2 are as in Keras.
            callbacks: Keras callbacks.
            validation_data: `(x, y)`, `(x, y, sample_weight)` or a dataset. It turns on
                `patience` and `average_best`.
            validation_split: The share of the examples to validate on, instead of
                `validation_data`: the last ones or, if targets are classes, the last of each class.
            sample_weight: A weight for each example. With 2 it counts as two, and with 0 as none.
            class_weight: A weight by label, tag, reply or transcript, by default 1; or "balanced",
                for the inverse of each one's frequency. It weighs validation too.
            initial_epoch: The epochs that an earlier run has taken. As in Keras, `epochs` counts
                them too, while `steps` and `minutes` count from now.
            strict: Whether to refuse data of which over 1% cannot be used, such as examples
                over the model's limits. For validation data the share is 10%.
            steps: The maximum number of training steps.
            minutes: The maximum training time.
            batch_tokens: The most tokens on one side of a batch. All devices share it. By default
                3,000 for each, or fewer for an objective that scores several outputs of a pair.
            monitor: What "best" means: "val_loss", or a score of the model's own outputs:
                "val_bleu", "val_chrf", "val_word_error_rate", "val_character_error_rate" or
                "val_sequence_error_rate". By default such a score if a callback monitors one.
            patience: Stop after this many validations with no new best. None never stops early.
            average_best: End with the mean of this many best checkpoints, unless the best or
                the last validates better. With 0, end with the last weights.
            must_improve: Whether a trained model keeps its weights, with a warning, unless the run
                validates better. By default it does if `validation_data` is given, as it may
                already have learnt the examples of a `validation_split`.
            checkpoint: A file for the run's state. If this run wrote it, the run resumes from it.
            bfloat16: Whether a float32 model trains in mixed bfloat16. By default it does
                where the GPU or CPU has instructions for it.
            shuffle: Whether to shuffle the examples and batches.
            shuffle_seed: The seed of that shuffling.
            steps_per_epoch: The number of batches in an epoch. An endless dataset needs it.
            validation_steps: The number of batches to validate on. An endless dataset needs it.
            validation_batch_size: The `batch_size` for validation.
            validation_freq: The number of epochs between validations, or a list of those epochs.

        Returns:
            Keras's `History`. Its `params` also hold "steps_taken" and "best_step".

        Raises:
            kseq.training.Interrupted: On Ctrl-C. The model is still worth saving.
            kseq.training.DivergedError: If the loss is not finite. The model is still worth saving.
        """
        _check_counts(1, epochs=epochs, steps=steps, steps_per_epoch=steps_per_epoch)
        _check_counts(1, validation_steps=validation_steps)
        _check_counts(0, patience=patience, average_best=average_best, initial_epoch=initial_epoch)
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
        self._ensure_compiled()
        with replicas.scope():
            self._build_optimizer()
        if batch_tokens is None:
            batch_tokens = self.default_batch_tokens() * replicas.count
        if must_improve is None:
            must_improve = validation_data is not None
        if validation_split and validation_data is None:
            training_data, validation_data = self.split_data(x, y, sample_weight, validation_split)
            x, y, sample_weight = training_data

        seed = shuffle_seed if shuffle else None
        batching = Batching(
            batch_tokens,
            batch_size,
            seed,
            static_shapes=self.jit_compile,
            purpose="training",
            replicas=replicas.count,
            strict=strict,
            class_weight=self.class_weights(class_weight, x, y),
        )
        feed = self.feed(x, y, batching, steps_per_epoch, sample_weight)
        validation_batching = replace(batching, batch_size=validation_batch_size or batch_size)
        validation = Validation(
            self, validation_data, validation_batching, validation_steps, monitor, callbacks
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
            validation=validation,
            start=self._starting_settings() if must_improve else None,
        )
        setup = [seed, batch_tokens, batch_size]
        run.begin(lambda: repr([feed.fingerprint(), validation.fingerprint(), setup]), checkpoint)
        # Such a dataset can only be read forward to a position, so only a resumed run skips ahead.
        first_batch = run.first_batch if is_dataset(x) and steps_per_epoch else 0

        verbose = verbose if replicas.is_chief else 0
        batches = adapter.training_batches(self, feed, run.next_batch - first_batch)
        with (
            run.guarding_start(),
            self._training_scope(batching, validation.batches),
            self._feed_scope(feed),
            replicas.training(self),
            progress_callbacks(run.budget, verbose == "auto") as progress,
            training_in_bfloat16(self, bfloat16),
            run.restoring_best_weights(),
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
        history.params["best_step"] = run.best_step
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
        """Computes the loss and the metrics on raw data, as means over the real tokens.

        Args:
            x: The inputs, or a dataset, as in `fit`.
            y: The targets, as in `fit`.
            batch_size: The number of examples in a batch. By default a batch has 3,000 tokens.
            verbose: As in Keras.
            sample_weight: A weight for each example.
            steps: The number of batches to score. By default all.
            strict: Whether an example that the model cannot score is an error. If False, it is
                skipped with a warning.
            **kwargs: The other arguments of `keras.Model.evaluate`, such as `return_dict`.

        Returns:
            The loss, or a list of the loss and the metrics; with `return_dict=True`, a dictionary.
        """
        if isinstance(x, adapter.BatchAdapter):  # `fit` validates in the precision it trains in.
            return super().evaluate(x, verbose=verbose, **kwargs)
        self._ensure_compiled()
        count = replicas_of(self).count
        batching = Batching(
            BATCH_TOKENS, batch_size, None, self.jit_compile, replicas=count, strict=strict
        )
        feed = self.feed(x, y, batching, steps, sample_weight)
        batches = adapter.evaluation_batches(self, feed, steps)
        with without_tensor_float_32():
            return super().evaluate(batches, verbose=verbose, **kwargs)

    def _cached_graph(self, name: object, function: Graph, settings: object = None) -> Graph:
        """Returns `function` compiled as a graph on NumPy arrays, and caches it under `name`.

        It is traced again when `settings` change, which by default are `_graph_settings()`.
        """
        self.ensure_built()
        return self._graphs.get(self, name, function, settings or self._graph_settings())

    def _graph_settings(self) -> object:
        """Returns every setting that traced graphs depend on. A change retraces them."""
        return None

    @contextmanager
    def _training_scope(
        self, batching: Batching | None = None, validation: adapter.BatchAdapter | None = None
    ) -> Iterator[None]:
        """Returns the context in which weights are trained.

        A subclass overrides it to renew or drop state that is derived from the weights.
        """
        yield

    @contextmanager
    def _feed_scope(self, feed: Feed) -> Iterator[None]:
        """Returns a context around a run's steps, for what a subclass solves from their data."""
        yield

    def _starting_settings(self) -> StartingSettings:
        """Returns what the model gets back, besides its weights, if a run does not improve it."""
        return StartingSettings()

    def _on_weights_replaced(self) -> None:
        """Renews or drops derived state after different weights were set or loaded."""

    def train_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        with self._training_scope():
            return super().train_on_batch(*args, **kwargs)

    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        with self._weight_replacement_scope():
            super().set_weights(weights)

    def load_weights(self, *args: Any, **kwargs: Any) -> None:
        self.ensure_built()
        with self._weight_replacement_scope():
            super().load_weights(*args, **kwargs)

    @contextmanager
    def _weight_replacement_scope(self) -> Iterator[None]:
        """Returns a context that calls `_on_weights_replaced` at its end if any weight changed."""
        before = Fingerprints(self.weights)
        yield
        if before.checksum_of_changes():
            self._on_weights_replaced()

    def _ensure_compiled(self) -> None:
        """Builds and compiles the model if needed, and checks that its replicas can run it."""
        self.ensure_built()
        if not self.compiled:
            self.compile()
        replicas_of(self).check(self)

    def save(self, filepath: PathLike, overwrite: bool = True) -> None:
        """Writes a `.keras` file. If that fails or is interrupted, an older file stays whole.

        Of several workers, only the chief writes.

        Args:
            filepath: The file to write. Its name ends in `.keras`.
            overwrite: Whether to replace an existing file.

        Raises:
            FileExistsError: If the file exists and `overwrite` is False.
        """
        self.ensure_built()
        if not replicas_of(self).is_chief:
            return
        check_writable(filepath, ".keras")
        if not overwrite and Path(filepath).exists():
            raise FileExistsError(f"{filepath} exists, and overwrite is False.")
        with atomic_write(filepath) as scratch, in_original_precision(self), undistributed():
            super().save(scratch)
            record_checksums(scratch)

    def save_weights(self, filepath: PathLike, *args: Any, **kwargs: Any) -> None:
        """Saves weights as Keras does. If writing a single file fails, an older one stays whole."""
        if not replicas_of(self).is_chief:
            return
        has_options = bool(args or kwargs.keys() - {"overwrite"})
        is_one_file = str(filepath).endswith(".weights.h5") and not has_options
        is_replaced = is_one_file and kwargs.get("overwrite", True)
        with (
            atomic_write(filepath) if is_replaced else nullcontext(filepath) as path,
            undistributed(),
        ):
            super().save_weights(path, *args, **kwargs)

    def export(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises `ValueError`, as Keras's formats would omit the pre- and post-processing."""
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


def _check_counts(minimum: int, **values: int | None) -> None:
    """Raises `ValueError` unless each value is None or a whole number of at least `minimum`."""
    for name, value in values.items():
        if value is not None and (value < minimum or value % 1):
            raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value}.")


def _deserialize(value: Any) -> Any:
    """Rebuilds a serialised Keras object, or a list of them. Anything else stays as it is."""
    # Keras would also turn a label or a reply into a registered class of the same name.
    if isinstance(value, list):
        return list(map(_deserialize, value))
    is_object = isinstance(value, dict) and {"class_name", "config"} <= value.keys()
    return keras.saving.deserialize_keras_object(value) if is_object else value
