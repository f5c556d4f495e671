"""Two worker processes on loopback, and the runs that they and one device are compared on."""

import json
import os
import socket
import subprocess
import sys

import keras

import kseq
from kseq.testing.number_words import number_words
from tests.helpers import small_model

_SOURCES, _TARGETS = number_words(90)
# A batch is sorted by length, so its two halves have about 3 and 6 tokens a row.
DATA = _SOURCES, [" ".join([line.split()[0]] * (1 + n % 7)) for n, line in enumerate(_TARGETS)]
OPTIMIZERS = {
    "plain": lambda: keras.optimizers.SGD(0.1),
    "clipped and accumulated": lambda: keras.optimizers.LossScaleOptimizer(
        keras.optimizers.SGD(
            0.1, momentum=0.9, weight_decay=0.1, global_clipnorm=0.5, gradient_accumulation_steps=2
        )
    ),
}


def train(optimizer, weights, objective=None, **options):
    model = small_model()
    model.compile(OPTIMIZERS[optimizer](), objective=objective, metrics=["accuracy"])
    model.set_weights(weights)
    options = {"steps": 20, "batch_size": 15, "bfloat16": False, "verbose": 0} | options
    model.fit(*DATA, validation_data=number_words(9, seed=1), average_best=0, **options)
    return model


def work(weights, folder):
    """What each worker does. The files go into a folder of its own."""
    kseq.training.use_all_devices()
    os.chdir(folder)
    writers = [keras.callbacks.CSVLogger("log.csv"), keras.callbacks.ModelCheckpoint("last.keras")]
    writers.append(keras.callbacks.ModelCheckpoint("last.weights.h5", save_weights_only=True))
    if keras.backend.backend() == "tensorflow":
        writers.append(keras.callbacks.TensorBoard("board", histogram_freq=1, update_freq=5))
    plain = train("plain", weights, callbacks=writers, checkpoint="run")
    plain.save("model.keras")
    results = {
        name: (model.get_weights(), model.history.history)
        for name, model in zip(
            OPTIMIZERS, [plain, train("clipped and accumulated", weights)], strict=True
        )
    }
    try:  # The second worker has no checkpoint in its folder.
        train("plain", weights, checkpoint="run")
    except ValueError as error:
        results["refusal"] = str(error)
    try:
        train("plain", weights, patience=len(folder.name))
    except ValueError as error:
        results["refusal"] += str(error)
    return results


def _free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def start_workers(backend, arguments):
    """Run Python twice, with `arguments(index)`, as the workers of one cluster."""
    addresses, workers = [_free_address(), _free_address()], []
    for index in range(2):
        task = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        environment = {
            "KERAS_BACKEND": backend,
            "PYTHONPATH": os.pathsep.join(sys.path),
            "PYTHONHASHSEED": str(index),
            "TF_CONFIG": json.dumps(task),
            "JAX_COORDINATOR_ADDRESS": addresses[0],
            "JAX_NUM_PROCESSES": "2",
            "JAX_PROCESS_ID": str(index),
        }
        command = [sys.executable, *map(str, arguments(index))]
        workers.append(
            subprocess.Popen(
                command, env=os.environ | environment, stderr=subprocess.PIPE, text=True
            )
        )
    return workers


def finish(workers, seconds=300):
    """The status and the messages of each."""
    try:
        return [(one.communicate(timeout=seconds)[1], one.returncode)[::-1] for one in workers]
    finally:
        for one in workers:
            one.kill()
