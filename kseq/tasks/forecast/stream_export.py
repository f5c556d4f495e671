"""The signatures that take one reading at a time, and their check."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import keras
import numpy as np
from keras import ops

from kseq.export.plan import Signature
from kseq.layers.types import Tensor
from kseq.networks import RecurrentEncoder
from kseq.runtime.file import ModelFile
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.model.forecaster import Forecaster
from kseq.tasks.forecast.model.window_reader import input_specs
from kseq.tasks.forecast.stream import empty_state

Inputs: TypeAlias = dict[str, np.ndarray]


def stream_signatures(model: Forecaster, step: bool | None) -> dict[str, Signature]:
    """Returns the signature `step` if it is asked for, or by default for a recurrent encoder."""
    schema = model.schema
    if step is None:
        step = any(isinstance(network.encoder, RecurrentEncoder) for network in model.networks)
    if not step:
        return {}
    state = keras.InputSpec("float32", empty_state(schema).shape)
    specs = {**input_specs(schema, 1 + schema.horizon, 1), "state": state}
    return {"step": Signature(partial(_step, model), specs)}


def stream_errors(
    model: Forecaster, file: ModelFile, window: Inputs, error: Callable[[Inputs, Inputs], float]
) -> dict[str, float]:
    """Feeds `window` to the file's signatures row by row, and returns the `error` of each."""
    if "step" not in file.signatures:
        return {}
    actual = _run_steps(model.schema, file, window)
    return {"error of step": error(actual, model.run_windows(window))}


def _step(
    model: Forecaster, values: Tensor, observed: Tensor, day: Tensor, second: Tensor, state: Tensor
) -> dict[str, Tensor]:
    """Appends one reading to `state`, and returns the forecast from there with the `next_state`.

    The state is the context window itself. Scaling and lags change as the context slides, which a
    recurrent cell's state could not follow. So after any number of readings, the result is exactly
    that of `forecast`.
    """
    context, width = model.schema.context, model.schema.width
    rows = [values, ops.cast(observed, "float32"), ops.cast(day[..., None], "float32")]
    rows = ops.concatenate([state, ops.concatenate(rows, axis=2)], axis=1)[:, 1:]
    inputs = {
        "values": rows[..., :width],
        "observed": ops.cast(rows[..., width:-1], "int32"),
        "day": ops.cast(rows[..., -1], "int32"),
        "second": ops.pad(second, ((0, 0), (context - 1, 0))),  # The model reads only future ones.
    }
    return {**model.forecast_windows(inputs), "next_state": rows[:, :context]}


def _run_steps(schema: Schema, file: ModelFile, inputs: Inputs) -> Inputs:
    """Feeds a window's context to the `step` signature row by row, and returns the last outputs."""
    outputs = {"next_state": empty_state(schema)}
    for row in range(schema.context):
        rows = {name: array[:, row : row + 1 + schema.horizon] for name, array in inputs.items()}
        outputs = file.run("step", **rows, state=outputs["next_state"])
    return outputs
