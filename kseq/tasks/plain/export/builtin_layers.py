"""The built-in Keras layers that cannot be exported, or that are traced in another form."""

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

TEXT_ADVICE = "A file takes numbers: export the part of the model after the step from text to ids."


def refuse_unsupported_layers(model: keras.Model) -> None:
    """Raises `ExportError` if the model has a stateful layer, or one that works on strings."""
    for layer in all_layers(model):
        if getattr(layer, "stateful", False):
            raise ExportError(
                f"The layer {layer.name} is stateful, but a file keeps nothing between calls. Use "
                "stateful=False, with initial_state as an input and return_state as an output."
            )
        if isinstance(layer, layers.TextVectorization | layers.StringLookup):
            raise ExportError(f"The layer {layer.name} works on strings. {TEXT_ADVICE}")


def intercepting_ids(
    model: keras.Model, intercept: Callable[[layers.Embedding, Tensor], Tensor]
) -> AbstractContextManager[None]:
    """Returns a context in which each `Embedding` looks up `intercept(layer, ids)`, not `ids`."""

    def look_up(layer: layers.Embedding, inputs: Tensor, **options: Any) -> Tensor:
        if not options.get("reverse"):  # A tied output layer takes vectors.
            inputs = intercept(layer, inputs)
        return type(layer).call(layer, inputs, **options)

    return _overriding_call(model, lambda layer: isinstance(layer, layers.Embedding), look_up)


@contextmanager
def convertible_layers(model: keras.Model) -> Iterator[None]:
    """Returns a context in which attention and `TimeDistributed` layers can be converted.

    They compute the same with other operators. The export's check compares them with Keras's own.
    """
    attention = (layers.MultiHeadAttention.call, layers.GroupQueryAttention.call)
    stepwise = layers.TimeDistributed.call
    with (
        _overriding_call(model, lambda layer: type(layer).call in attention, _call_attention),
        _overriding_call(model, lambda layer: type(layer).call is stepwise, _call_time_distributed),
    ):
        yield


def _call_attention(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
    """Calls an attention layer, and replaces `use_causal_mask` by an explicit mask.

    Keras makes the causal mask with an operator that LiteRT lacks.
    """
    call = partial(type(layer).call, layer)
    options = inspect.signature(call).bind(*args, **kwargs).arguments
    if options.pop("use_causal_mask", False):
        rows, columns = (ops.arange(ops.shape(options[name])[1]) for name in ("query", "value"))
        mask = (rows[:, None] >= columns[None, :])[None]
        if options.get("attention_mask") is not None:
            mask = ops.logical_and(ops.cast(options["attention_mask"], "bool"), mask)
        options["attention_mask"] = mask
    return call(**options)


def _call_time_distributed(
    layer: keras.Layer, inputs: Tensor, training: Any = None, mask: Any = None
) -> Any:
    """Calls a `TimeDistributed` layer on all steps at once, as one batch.

    If the length is unknown, Keras's own graph reads only the first step.
    """
    options = {"training": training} if call_takes_training(layer.layer) else {}
    if mask is not None and call_takes_mask(layer.layer):
        options["mask"] = ops.reshape(mask, (-1, *ops.shape(mask)[2:]))
    outputs = layer.layer.call(ops.reshape(inputs, (-1, *ops.shape(inputs)[2:])), **options)
    return ops.reshape(outputs, (*ops.shape(inputs)[:2], *ops.shape(outputs)[1:]))


@contextmanager
def _overriding_call(
    model: keras.Model, matches: Callable[[keras.Layer], bool], call: Callable[..., Any]
) -> Iterator[None]:
    """Returns a context in which `call` replaces the `call` method of each layer that `matches`."""
    with ExitStack() as undo:
        for layer in filter(matches, all_layers(model)):
            vars(layer)["call"] = partial(call, layer)
            undo.callback(vars(layer).pop, "call")
        yield
