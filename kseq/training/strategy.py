"""Training under `tf.distribute` that makes the same updates as training on one device."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kseq._keras_internals import model_strategy, optimizer_strategy, single_device_methods
from kseq.layers.types import Tensor
from kseq.training.patching import patched
from kseq.training.replicas import WORKER_LOST, Replicas, WorkerLostError

_RPC_ERRORS = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.DeadlineExceededError)


class StrategyReplicas(Replicas):
    """The replicas of a `tf.distribute` strategy. Each runs the step on its part of the batch."""

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy = strategy
        self.count = strategy.num_replicas_in_sync
        self.workers = self.count // len(strategy.extended.worker_devices)
        self.is_chief = strategy.extended.should_checkpoint

    def scope(self) -> AbstractContextManager[Any]:
        return nullcontext() if tf.distribute.has_strategy() else self.strategy.scope()

    def check(self, model: keras.Model) -> None:
        if not model_strategy(model) is optimizer_strategy(model.optimizer) is self.strategy:
            raise ValueError("Make or load the model, and its optimizer, in the strategy's scope.")
        if self.count > 1 and (model.jit_compile or model.steps_per_execution > 1):
            raise ValueError(
                "With several devices, Keras on TensorFlow can use neither jit_compile nor "
                "steps_per_execution. Compile without them, or train on JAX."
            )

    @contextmanager
    def training(self, model: keras.Model) -> Iterator[None]:
        try:
            with _summing_gradients_first(model.optimizer):
                yield
        except _RPC_ERRORS as error:
            raise WorkerLostError(WORKER_LOST) from error

    def sum_over_replicas(self, value: Tensor) -> Tensor:
        context = tf.distribute.get_replica_context()
        return context.all_reduce("sum", value) if context else value

    def reducible_logs(self, logs: dict[str, Tensor]) -> dict[str, Tensor]:
        in_a_step = tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context()
        if self.workers == 1 or not in_a_step:
            return logs
        return {name: value[None] for name, value in logs.items()}  # Keras averages axis 0.

    def _all_gather(self, values: Sequence[float]) -> np.ndarray:
        return np.asarray(_gather_function(self.strategy)(tf.constant([values], "float32")))


@functools.cache
def _gather_function(strategy: tf.distribute.Strategy) -> Any:
    """Returns a `tf.function` that concatenates one row from each replica of `strategy`."""

    def gather(row: Tensor) -> Tensor:
        return strategy.gather(strategy.run(tf.identity, (row,)), axis=0)

    return tf.function(gather, autograph=False)


@contextmanager
def _summing_gradients_first(optimizer: keras.optimizers.Optimizer) -> Iterator[None]:
    """Returns a context in which `optimizer` sums the replicas' gradients before anything else.

    Each replica then updates its own copy of the weights. Keras sums the gradients last. By then
    each replica has clipped, accumulated and checked for overflow its own gradient, although all
    of that is meant for the whole batch's.
    """
    apply = optimizer.apply

    def apply_sums(gradients: Sequence[Tensor], variables: Any = None) -> None:
        context = tf.distribute.get_replica_context()
        sums = iter(context.all_reduce("sum", [grad for grad in gradients if grad is not None]))
        apply([None if grad is None else next(sums) for grad in gradients], variables)

    inner = getattr(optimizer, "inner_optimizer", optimizer)
    with ExitStack() as stack:
        stack.enter_context(patched([optimizer], "apply", apply_sums))
        for name, method in single_device_methods(inner).items():
            stack.enter_context(patched([inner], name, method))
        yield
