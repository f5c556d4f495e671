"""Keras's own layers: which cannot go into a file, and which are traced another way."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import keras
from keras import layers, ops

from kseq._keras_internals import all_layers, call_takes_mask, call_takes_training
from kseq.export.report import ExportError
from kseq.layers.types import Tensor

TEXT_MEND = "A file takes numbers: export the part of the model after the step from text to ids."


def refuse_unfit_layers(model: keras.Model) -> None:
    for layer in all_layers(model):
        if getattr(layer, "stateful", False):
            raise ExportError(
                f"The layer {layer.name} is stateful, but a file keeps nothing between calls. Use "
                "stateful=False, with initial_state as an input and return_state as an output."
            )
        if isinstance(layer, layers.TextVectorization | layers.StringLookup):
            raise ExportError(f"The layer {layer.name} works on strings. {TEXT_MEND}")


def watching_ids(
    model: keras.Model, watch: Callable[[layers.Embedding, Tensor], Tensor]
) -> AbstractContextManager[None]:
    """Pass the ids of each `Embedding` through `watch`."""

    def look_up(layer: layers.Embedding, inputs: Tensor, **options: Any) -> Tensor:
        if not options.get("reverse"):  # A tied output layer takes vectors.
            inputs = watch(layer, inputs)
        return type(layer).call(layer, inputs, **options)

    return _calling(model, lambda layer: isinstance(layer, layers.Embedding), look_up)


@contextmanager
def convertible(model: keras.Model) -> Iterator[None]:
    """The same mathematics in other operators. The check compares it with Keras's own."""
    attention = (layers.MultiHeadAttention.call, layers.GroupQueryAttention.call)
    with (
        _calling(model, lambda one: type(one).call in attention, _attend),
        _calling(model, lambda one: type(one).call is layers.TimeDistributed.call, _each_step),
    ):
        yield


def _attend(layer: keras.Layer, *given: Any, **named: Any) -> Any:
    """Keras makes the causal mask with an operator that LiteRT lacks."""
    call = partial(type(layer).call, layer)
    options = inspect.signature(call).bind(*given, **named).arguments
    if options.pop("use_causal_mask", False):
        rows, columns = (ops.arange(ops.shape(options[name])[1]) for name in ("query", "value"))
        mask = (rows[:, None] >= columns[None, :])[None]
        if options.get("attention_mask") is not None:
            mask = ops.logical_and(ops.cast(options["attention_mask"], "bool"), mask)
        options["attention_mask"] = mask
    return call(**options)


def _each_step(layer: keras.Layer, inputs: Tensor, training: Any = None, mask: Any = None) -> Any:
    """Steps as a batch. At an unknown length, Keras's graph reads the first step alone."""
    options = {"training": training} if call_takes_training(layer.layer) else {}
    if mask is not None and call_takes_mask(layer.layer):
        options["mask"] = ops.reshape(mask, (-1, *ops.shape(mask)[2:]))
    outputs = layer.layer.call(ops.reshape(inputs, (-1, *ops.shape(inputs)[2:])), **options)
    return ops.reshape(outputs, (*ops.shape(inputs)[:2], *ops.shape(outputs)[1:]))


@contextmanager
def _calling(
    model: keras.Model, chosen: Callable[[keras.Layer], bool], call: Callable[..., Any]
) -> Iterator[None]:
    with ExitStack() as undo:
        for layer in filter(chosen, all_layers(model)):
            vars(layer)["call"] = partial(call, layer)
            undo.callback(vars(layer).pop, "call")
        yield
