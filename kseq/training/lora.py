"""What Keras's LoRA lacks: training after a load, and plain kernels for export."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras
from keras import ops

from kseq._keras_internals import all_layers
from kseq.training.patching import patched


def _dense_layers(layer: keras.Layer) -> list[keras.layers.Dense]:
    return [x for x in all_layers(layer) if isinstance(x, keras.layers.Dense)]


def _adapted_layers(model: keras.Model) -> list[keras.layers.Dense]:
    return [layer for layer in _dense_layers(model) if layer.lora_enabled]


def enable(layer: keras.Layer, rank: int) -> None:
    """Enables LoRA in every dense layer within `layer`."""
    for dense in _dense_layers(layer):
        dense.enable_lora(rank)


def revive(model: keras.Model) -> None:
    """Draws LoRA's first factors anew where both are zero, which changes no output.

    Keras loads a merged kernel and two zero factors, neither of which would ever get a gradient.
    """
    for seed, layer in enumerate(_adapted_layers(model)):
        first, second = layer.lora_kernel_a, layer.lora_kernel_b
        if not (ops.convert_to_numpy(first).any() or ops.convert_to_numpy(second).any()):
            first.assign(keras.initializers.HeUniform(seed)(first.shape))


@contextmanager
def merged(model: keras.Model) -> Iterator[None]:
    """Returns a context in which each kernel holds its LoRA change, and LoRA is off."""
    layers = _adapted_layers(model)
    kernels = [ops.convert_to_numpy(layer.kernel) for layer in layers]
    with patched(layers, "lora_enabled", False):
        originals = [ops.convert_to_numpy(layer.kernel) for layer in layers]
        try:
            for layer, kernel in zip(layers, kernels, strict=True):
                layer.kernel.assign(kernel)
            yield
        finally:
            for layer, original in zip(layers, originals, strict=True):
                layer.kernel.assign(original)
