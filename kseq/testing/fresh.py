"""Helpers that run test code in a new Python process."""

import os
import pickle
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_PROGRAM = """
import pathlib, pickle, sys
sys.modules.update(dict.fromkeys(sys.argv[2:]))  # Importing these now fails.
_file = pathlib.Path(sys.argv[1])
globals().update(pickle.loads(_file.read_bytes()))
{code}
_file.write_bytes(pickle.dumps(result))
"""


def in_fresh_process(
    code: str, without: Sequence[str] = (), backend: str | None = None, **variables: object
) -> Any:
    """Runs `code` in a new process, and returns the value that it assigns to `result`.

    Args:
        code: Python source, which may be indented.
        without: Packages that the process cannot import.
        backend: The Keras backend, if it should differ from this process's.
        **variables: Global variables for `code`. They and `result` must be picklable.
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    if backend:
        environment["KERAS_BACKEND"] = backend
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "variables")
        file.write_bytes(pickle.dumps(variables))
        program = _PROGRAM.format(code=textwrap.dedent(code))
        command = [sys.executable, "-c", program, str(file), *without]
        run = subprocess.run(command, env=environment, capture_output=True, text=True)
        if run.returncode:
            raise AssertionError(f"The fresh process failed:\n{run.stderr[-4000:]}")
        return pickle.loads(file.read_bytes())


def use_two_cpus() -> None:
    """Splits the CPU into two devices to train on. Call it before any tensor is made."""
    import keras

    if keras.backend.backend() == "jax":
        import jax

        jax.config.update("jax_num_cpu_devices", 2)  # type: ignore[no-untyped-call]
        halves = keras.distribution.list_devices("cpu")
        keras.distribution.set_distribution(keras.distribution.DataParallel(devices=halves))
        return
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    tf.distribute.experimental_set_strategy(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
