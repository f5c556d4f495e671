"""Tracing of a model's signatures, and their conversion to a float32 `.tflite` flatbuffer."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras

from kseq import _tensorflow_internals
from kseq._keras_internals import all_layers
from kseq.export.plan import Signature
from kseq.export.report import ExportError, short_message
from kseq.export.text_ops import TracedOps
from kseq.text import ops as text_ops
from kseq.training import lora
from kseq.training.patching import patched
from kseq.training.precision import computing_in, without_tensor_float_32

# The converter is native code that can abort, so it gets a process of its own.
_CONVERTER = ("-P", _tensorflow_internals.__file__)


def convert(
    model: keras.Model,
    signatures: dict[str, Signature],
    on_traced: Callable[[], object] = lambda: None,
) -> bytes:
    """Returns the bytes of a float32 `.tflite` file in which `signatures` share the weights.

    `on_traced` is called once the model is free for other work, before the converter starts.
    """
    with tempfile.TemporaryDirectory() as folder:
        saved_model = Path(folder, "saved_model")
        # A cell draws its dropout masks even when it will not use them, and so changes its seed.
        cells = _with_attribute("get_dropout_mask", all_layers(model))
        with (
            computing_in(model, "float32"),
            as_on_a_cpu(model),
            lora.merged(model),
            text_ops.provided_by(TracedOps()),
            patched(_with_attribute("dropout", cells), "dropout", 0.0),
            patched(_with_attribute("recurrent_dropout", cells), "recurrent_dropout", 0.0),
        ):
            try:
                _trace(model, signatures, saved_model)
            except (TypeError, AttributeError, NotImplementedError) as error:
                raise ExportError(
                    f"The model cannot be traced: {short_message(error)} Write that step in "
                    "keras.ops, and take a number of steps from keras.ops.shape."
                ) from error
        on_traced()
        return _run_converter(saved_model, list(signatures))


@contextmanager
def as_on_a_cpu(model: keras.Model) -> Iterator[None]:
    """Returns a context in which `model` computes on a GPU what it would on a CPU.

    From Ampere on, TensorFlow multiplies float32 as TensorFloat-32, whose error is above the
    check's limits. And recurrent layers would put cuDNN's operators in the graph.
    """
    recurrent = _with_attribute("use_cudnn", all_layers(model))
    with without_tensor_float_32(), patched(recurrent, "use_cudnn", False):
        yield


def _with_attribute(attribute: str, layers: list[keras.Layer]) -> list[keras.Layer]:
    """Returns the layers that have `attribute`."""
    return [layer for layer in layers if hasattr(layer, attribute)]


def _run_converter(saved_model: Path, names: list[str]) -> bytes:
    """Converts the named signatures of a SavedModel in a new process, and returns the file."""
    file = saved_model.with_name("model.tflite")
    command = [sys.executable, *_CONVERTER, str(saved_model), str(file), *names]
    # The converter would claim a GPU's memory, which this process or another may already hold.
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
    run = subprocess.run(
        command, capture_output=True, text=True, errors="replace", cwd=file.parent, env=environment
    )
    if run.returncode:
        raise ExportError(f"The converter failed, and nothing was written: {_failure_cause(run)}")
    return file.read_bytes()


def _trace(model: keras.Model, signatures: dict[str, Signature], folder: Path) -> None:
    """Traces `signatures`, and writes them with the model's weights as a SavedModel to `folder`."""
    # The other routes to the converter leave Keras's weights unfrozen, which gives NaN.
    archive = keras.export.ExportArchive()
    archive.track(model)
    for name, signature in signatures.items():
        inputs = signature.traced_inputs.items()
        specs = [keras.InputSpec(spec.dtype, spec.shape, name=key) for key, spec in inputs]
        archive.add_endpoint(name, _traced_once(signature), input_signature=specs)
    archive.write_out(str(folder), verbose=False)


def _traced_once(signature: Signature) -> Callable[..., Any]:
    """Returns a function of the inputs by position, which only calls the signature's traced graph.

    An archive traces each of its endpoints twice.
    """
    import tensorflow as tf

    specs = signature.traced_inputs.items()
    inputs = {name: tf.TensorSpec(spec.shape, spec.dtype) for name, spec in specs}
    function = tf.function(lambda arrays: signature.function(**arrays), autograph=False)
    graph = function.get_concrete_function(inputs)
    return lambda *tensors: graph(dict(zip(inputs, tensors, strict=True)))


def _failure_cause(run: subprocess.CompletedProcess[str]) -> str:
    """Returns one line that says why the converter's process failed."""
    for line in run.stdout.splitlines():
        if line.startswith(("TF Select ops:", "Custom ops:")):
            operators = line.partition(":")[2].strip()
            return f"the model uses {operators}, which LiteRT lacks. Write that step another way."
    first_line = re.sub(r"^.*error: loc\(.*?\): ", "", run.stdout.strip().partition("\n")[0])
    return first_line[:300] or f"it crashed (status {run.returncode})."
