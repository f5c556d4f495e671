"""Choose the precision that a model computes in. Its weights stay float32."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import keras

from kseq._keras_internals import all_layers
from kseq.training.devices import gpu_generation

CPU_INFO = Path("/proc/cpuinfo")
_AMPERE = 8
_IN_BFLOAT16_FOR_NOW: set[int] = set()  # The ids of float32 models in such a run.


def bfloat16_is_faster() -> bool:
    """Whether the GPU, or under TensorFlow an x86 CPU, multiplies bfloat16 in hardware."""
    if (generation := gpu_generation()) is not None:
        return generation >= _AMPERE
    if keras.backend.backend() != "tensorflow" or not CPU_INFO.exists():
        return False
    return bool({"avx512_bf16", "amx_bf16"} & set(CPU_INFO.read_text().split()))


@contextmanager
def computing_in(model: keras.Model, policy: str | None) -> Iterator[None]:
    """Give every layer of `model` the dtype `policy` for a while. None changes nothing."""
    layers = all_layers(model) if policy else []
    changed = [(layer, layer.dtype_policy) for layer in layers if layer.dtype_policy.name != policy]
    for layer, _ in changed:
        layer.dtype_policy = policy
    try:
        yield
    finally:
        for layer, original in changed:
            layer.dtype_policy = original


@contextmanager
def training_in_bfloat16(model: keras.Model, wanted: bool | None) -> Iterator[None]:
    """Train a float32 `model` in mixed bfloat16 if that is `wanted` or, for None, faster."""
    if model.compute_dtype != "float32" or not (bfloat16_is_faster() if wanted is None else wanted):
        yield
        return
    model.train_function = model.test_function = None  # A traced step keeps its precision.
    _IN_BFLOAT16_FOR_NOW.add(id(model))
    try:
        with computing_in(model, "mixed_bfloat16"):
            yield
    finally:
        _IN_BFLOAT16_FOR_NOW.discard(id(model))
        model.train_function = model.test_function = None


def in_own_precision(model: keras.Model) -> AbstractContextManager[None]:
    """Set `training_in_bfloat16` aside, so that a callback saves the model that the user made."""
    return computing_in(model, "float32" if id(model) in _IN_BFLOAT16_FOR_NOW else None)
