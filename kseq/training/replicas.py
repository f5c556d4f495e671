"""The devices and processes that share a run, behind one face for both backends."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import keras
import numpy as np

from kseq._keras_internals import TF_STRATEGY_STACK, TF_VARIABLE_CREATOR_STACK, model_strategy
from kseq.layers.types import Tensor
from kseq.training.patching import patched

WORKER_LOST = "A worker was lost. Start all workers again; they resume from the checkpoint."


class WorkerLostError(ConnectionError):
    """End the process with `os._exit`: on the usual way out, the engines wait for that worker."""


class Replicas:
    """One device. Subclasses are several, each with a copy of the model and a part of each batch.

    Attributes:
        count: The devices of all workers.
        workers: The processes.
        is_chief: Whether this process is the one that writes.
    """

    count = 1
    workers = 1
    is_chief = True

    def scope(self) -> AbstractContextManager[Any]:
        """In which new variables are copied to every replica."""
        return nullcontext()

    def check(self, model: keras.Model) -> None:
        """Refuse a compiled `model` that these replicas cannot run."""

    def training(self, model: keras.Model) -> AbstractContextManager[Any]:
        """In which Keras's loop takes the steps that it would take on one device."""
        return nullcontext()

    def total(self, value: Tensor) -> Tensor:
        """Inside a step, the sum of each replica's `value`."""
        return value

    def reducible(self, logs: dict[str, Tensor]) -> dict[str, Tensor]:
        """A step's `logs` in a form that Keras can average over workers."""
        return logs

    def highest(self, *values: float) -> list[float]:
        """Each value's maximum over the workers, which must all call this.

        Workers that decided by their own clocks would take different steps, and wait for ever.
        """
        return self._gathered(values).max(axis=0).tolist() if self.workers > 1 else list(values)

    def agree(self, value: object) -> bool:
        """Whether all workers have this `value`."""
        digest = zlib.crc32(repr(value).encode()) % 2**24  # So much fits a float32.
        highest, lowest = self.highest(digest, -digest)
        return highest == -lowest

    def _gathered(self, values: Sequence[float]) -> np.ndarray:
        """float32 `(workers, values)`."""
        raise NotImplementedError


class JaxReplicas(Replicas):
    """JAX splits one program over the devices, so a step already sees the whole batch."""

    def __init__(self, distribution: Any) -> None:
        import jax

        self.count, self.workers = distribution.num_model_replicas, jax.process_count()
        self.worker = jax.process_index()
        self.is_chief = self.worker == 0
        if self.workers > 1 and not isinstance(distribution, keras.distribution.DataParallel):
            raise ValueError("On several machines kseq trains with DataParallel only.")

    @contextmanager
    def training(self, model: keras.Model) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:  # JAX has no class for it.
            if self.workers > 1 and re.search("Gloo|NCCL", str(error)):
                raise WorkerLostError(WORKER_LOST) from error
            raise

    def _gathered(self, values: Sequence[float]) -> np.ndarray:
        from jax.experimental import multihost_utils

        return np.asarray(multihost_utils.process_allgather(np.array(values, "float32")))


def replicas_of(model: keras.Model) -> Replicas:
    """Those of the strategy that `model` was made in or, on JAX, of Keras's distribution."""
    if keras.backend.backend() == "jax":
        distribution = keras.distribution.distribution()
        return JaxReplicas(distribution) if distribution else Replicas()
    import tensorflow as tf

    from kseq.training.strategy import StrategyReplicas

    if model_strategy(model) is None and not tf.distribute.has_strategy():
        return Replicas()
    return StrategyReplicas(model.distribute_strategy)


@contextmanager
def undistributed() -> Iterator[None]:
    """Leave the strategy or distribution, for work that a process does whole and maybe alone.

    Inside them even a new variable waits for the other workers, and saving makes some.
    """
    if keras.backend.backend() == "jax":
        distribution = keras.distribution.distribution()
        keras.distribution.set_distribution(None)
        try:
            yield
        finally:
            keras.distribution.set_distribution(distribution)
        return
    import tensorflow as tf

    graph = [tf.compat.v1.get_default_graph()]  # It has no public way out of a scope.
    with patched(graph, TF_STRATEGY_STACK, []), patched(graph, TF_VARIABLE_CREATOR_STACK, []):
        yield
