"""One interface, for both backends, to the devices and processes that share a run."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import keras
import numpy as np

from kseq._keras_internals import TF_STRATEGY_STACK, TF_VARIABLE_CREATOR_STACK
from kseq.layers.types import Tensor
from kseq.training.patching import patched

WORKER_LOST = "A worker was lost. Start all workers again; they resume from the checkpoint."


class WorkerLostError(ConnectionError):
    """Raised when another worker of a distributed run can no longer be reached.

    End the process with `os._exit`: on a normal exit, the backend would wait for that worker.
    """


class Replicas:
    """The devices that a run trains on, each with a copy of the model and a part of each batch.

    This base class stands for a single device.

    Attributes:
        count: The number of devices over all workers.
        workers: The number of processes.
        is_chief: Whether this process is the one that writes files.
    """

    count = 1
    workers = 1
    is_chief = True

    def scope(self) -> AbstractContextManager[Any]:
        """Returns a context in which new variables are mirrored on every replica."""
        return nullcontext()

    def check(self, model: keras.Model) -> None:
        """Raises `ValueError` if these replicas cannot run the compiled `model`."""

    def training(self, model: keras.Model) -> AbstractContextManager[Any]:
        """Returns a context in which Keras's loop makes the same updates as on one device.

        It raises `WorkerLostError` if another worker can no longer be reached.
        """
        return nullcontext()

    def sum_over_replicas(self, value: Tensor) -> Tensor:
        """Returns the sum of `value` over the replicas. Call it inside a step."""
        return value

    def reducible_logs(self, logs: dict[str, Tensor]) -> dict[str, Tensor]:
        """Returns a step's `logs` in a form that Keras can average over the workers."""
        return logs

    def max_over_workers(self, *values: float) -> list[float]:
        """Returns each value's maximum over the workers, all of which must call this.

        Workers that decided by their own clocks would take different steps, and wait for ever.
        """
        return self._all_gather(values).max(axis=0).tolist() if self.workers > 1 else list(values)

    def all_equal(self, value: object) -> bool:
        """Returns whether all workers have the same `value`. All of them must call this."""
        digest = zlib.crc32(repr(value).encode()) % 2**24  # A float32 holds 24 bits exactly.
        highest, lowest = self.max_over_workers(digest, -digest)
        return highest == -lowest

    def _all_gather(self, values: Sequence[float]) -> np.ndarray:
        """Returns the `values` of all workers as a float32 array of shape `(workers, values)`."""
        raise NotImplementedError


class JaxReplicas(Replicas):
    """The replicas of a JAX run. One program spans all devices, so a step sees the whole batch."""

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
        except (RuntimeError, ValueError) as error:  # JAX has no class for a lost worker.
            if self.workers > 1 and re.search("Gloo|NCCL", str(error)):
                raise WorkerLostError(WORKER_LOST) from error
            raise

    def _all_gather(self, values: Sequence[float]) -> np.ndarray:
        from jax.experimental import multihost_utils

        return np.asarray(multihost_utils.process_allgather(np.array(values, "float32")))


@contextmanager
def undistributed() -> Iterator[None]:
    """Returns a context outside the strategy or distribution, for a process's own work.

    Inside a strategy or distribution even a new variable waits for the other workers, and saving
    creates variables.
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

    graph = [tf.compat.v1.get_default_graph()]  # There is no public way to leave a scope.
    with patched(graph, TF_STRATEGY_STACK, []), patched(graph, TF_VARIABLE_CREATOR_STACK, []):
        yield
