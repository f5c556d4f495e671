"""Detection and set-up of the devices of this machine and its cluster."""

import os

import keras

from kseq._keras_internals import model_strategy
from kseq.training.replicas import JaxReplicas, Replicas

_COORDINATOR_VARIABLES = ("KERAS_DISTRIBUTION_JOB_ADDRESSES", "JAX_COORDINATOR_ADDRESS")


def use_all_devices() -> None:
    """Makes the models that are created after this call train on every GPU of every worker.

    Call it before anything makes a tensor. It reads the workers from `TF_CONFIG` or, on JAX, from
    the coordinator's environment variables, and waits for them. With one device it does nothing.
    """
    if keras.backend.backend() == "jax":
        _use_jax_devices()
        return
    import tensorflow as tf

    if tf.distribute.has_strategy():
        return
    if os.environ.get("TF_CONFIG"):
        tf.distribute.experimental_set_strategy(tf.distribute.MultiWorkerMirroredStrategy())
    elif len(tf.config.list_logical_devices("GPU")) > 1:
        tf.distribute.experimental_set_strategy(tf.distribute.MirroredStrategy())


def _use_jax_devices() -> None:
    """Joins the JAX cluster if there is one, and turns on data parallelism over its devices."""
    import jax

    if any(map(os.environ.get, _COORDINATOR_VARIABLES)) and not jax.distributed.is_initialized():
        # Keras reads its own variables if these are absent, and JAX asks Slurm or MPI after that.
        count, index = map(os.environ.get, ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID"))
        keras.distribution.initialize(None, count and int(count), index and int(index))
    if jax.device_count() > 1 and not keras.distribution.distribution():
        keras.distribution.set_distribution(keras.distribution.DataParallel())


def gpu_generation() -> int | None:
    """Returns the major compute capability of the oldest local GPU, or None if there is no GPU.

    A GPU that reports no compute capability counts as 0.
    """
    if keras.backend.backend() == "jax":
        import jax

        gpus = [device for device in jax.local_devices() if device.platform == "gpu"]
        versions = [getattr(gpu, "compute_capability", "").split(".") for gpu in gpus]
    else:
        import tensorflow as tf

        gpus = tf.config.get_visible_devices("GPU")
        details = map(tf.config.experimental.get_device_details, gpus)
        versions = [detail.get("compute_capability", [0]) for detail in details]
    return min((int(major) if str(major).isdigit() else 0 for major, *_ in versions), default=None)


def replicas_of(model: keras.Model) -> Replicas:
    """Returns the replicas of the model's `tf.distribute` strategy, or of the JAX distribution."""
    if keras.backend.backend() == "jax":
        distribution = keras.distribution.distribution()
        return JaxReplicas(distribution) if distribution else Replicas()
    import tensorflow as tf

    from kseq.training.strategy import StrategyReplicas

    if model_strategy(model) is None and not tf.distribute.has_strategy():
        return Replicas()
    return StrategyReplicas(model.distribute_strategy)
