"""A Keras model with an objective and a schedule, which both survive saving."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
from keras import ops

from kseq._keras_internals import (
    ModelWithOverrides,
    all_layers,
    clear_compiled_metrics,
    optimized_variables,
    replace_sublayer,
)
from kseq.layers.types import Config, Tensor
from kseq.objectives import Likelihood, Objective, TokenLoss
from kseq.training.adapter import accumulation_steps
from kseq.training.fingerprints import Fingerprints
from kseq.training.metrics import adapted
from kseq.training.replicas import replicas_of
from kseq.training.schedule import Schedule, default_optimizer


class ObjectiveModel(ModelWithOverrides):
    """The half of `TaskModel` that knows only tensors: building, `compile`, loss and metrics."""

    objective: Objective

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._token_loss = keras.metrics.Mean(name="loss", dtype="float32")
        self._initial_weights = Fingerprints(())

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
        return self._initial_weights.of_changed()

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
                schedule = schedule or self.default_schedule().scaled(objective.rate_share)
            self.schedule = schedule
            self._adopt(objective)
            self._asked_jit_compile = jit_compile
            clear_compiled_metrics(self)
            both = [*(metrics or ()), *(weighted_metrics or ())]
            super().compile(
                optimizer,
                weighted_metrics=list(map(adapted, both)) or None,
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
        return loss * ops.divide_no_nan(ops.sum(weights), replicas.total(targets))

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
        return replicas_of(self).reducible(super().get_metrics_result())

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        # Keras's own "loss" weighs a batch by its rows, and so depends on the batching.
        return [self._token_loss, *(one for one in super().metrics if one.name != "loss")]
