"""The Keras model that forecasts any series with no training."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Shape, Tensor
from kseq.models.base import TaskModel
from kseq.networks.pretrained_forecaster import PretrainedForecaster
from kseq.tasks.forecast.data.general import GeneralPredictor, general_schema
from kseq.tasks.forecast.data.parsing.columns import Names
from kseq.tasks.forecast.data.results.forecast import BAD_INPUT, NO_HISTORY
from kseq.tasks.forecast.data.results.horizons import BY_STEP
from kseq.tasks.forecast.data.schema_inference import SchemaOptions, schema_for_data
from kseq.tasks.forecast.data.traced.month_days import SHORTEST_CONTEXT, find_payments
from kseq.tasks.forecast.model.forecaster import Forecaster
from kseq.tasks.forecast.model.presets import packaged_network
from kseq.tasks.forecast.model.restoring import clean_context, finished, is_whole, with_payments
from kseq.tasks.forecast.model.starting import pretrained_quantiles, with_leap_day
from kseq.tasks.forecast.model.window_reader import usable_values
from kseq.text.ops import provided_by


@keras.saving.register_keras_serializable("kseq")
class GeneralForecaster(GeneralPredictor, TaskModel):
    """A model that forecasts any series from its past alone, with no training.

    It belongs to no table, so `predict` is told the columns and the horizon. `kseq.import_model`
    returns one for Chronos-Bolt. To train a model of one table from it, with known columns and
    calibration, give it to `Forecaster.for_data` as `pretrained`.

    Args:
        pretrained: The network. By default it is kseq's own, with its weights.
        floor: Whether a history with no negative value gets no negative forecast, and one of whole
            numbers gets whole numbers.
        glitches: Whether a reading far outside the rest of its series counts as missing.
        monthly: Whether to look for amounts that come on one day of each month, such as rent.
        **kwargs: The arguments of `keras.Model`, such as `name`.
    """

    saved_parts = ("pretrained", "floor", "glitches", "monthly")
    trained_until = None

    def __init__(
        self,
        pretrained: PretrainedForecaster | None = None,
        floor: bool = True,
        glitches: bool = True,
        monthly: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.autocast = False  # Raw values need all of float32.
        self.pretrained = pretrained or packaged_network()
        self.floor = floor
        self.glitches = glitches
        self.monthly = monthly and self.pretrained.context >= SHORTEST_CONTEXT
        self.schema = general_schema(
            self.pretrained.context, self.pretrained.horizon, floor, glitches, self.monthly
        )

    def build(self, input_shape: Shape | None = None) -> None:
        if not self.pretrained.built:
            self.pretrained.build()

    def forecast_windows(
        self, inputs: Mapping[str, Tensor], steps: int | None = None
    ) -> dict[str, Tensor]:
        """Forecasts raw windows. The exported file holds this same graph.

        Args:
            inputs: The inputs of the file's `forecast` signature.
            steps: The number of steps to compute, in place of the input of that name.

        Returns:
            The outputs of that signature, which are zero past `steps`.
        """
        schema = self.schema
        count = steps or ops.clip(inputs["steps"][0], 1, schema.horizon)
        rows = (inputs[name][:, : schema.context, 0] for name in ("values", "observed"))
        context, seen, is_bad = usable_values(*(ops.reshape(x, (-1, schema.context)) for x in rows))
        status = NO_HISTORY * ops.cast(ops.max(seen, axis=1) < 1, "int32")
        outputs = {"status": status + BAD_INPUT * ops.cast(ops.max(is_bad, axis=1), "int32")}
        seasons, jump = ops.clip(ops.reshape(inputs["seasons"], (-1, 2)), 1, schema.context), None
        day = ops.reshape(inputs["day"], (-1, schema.context + schema.horizon))
        ahead, paid = None, 0.0
        if schema.monthly:
            with provided_by(keras.ops):
                payments = find_payments(context, seen, day)
            ahead, paid = payments.ahead[:, :count], context * payments.paid
            context, seen = context - paid, seen * (1.0 - payments.paid)
        if schema.glitches:
            kept = ops.cast(ops.reshape(inputs["keep_glitches"], (-1, 1)) > 0, "float32")
            cleaned = clean_context(context * (1.0 - kept), seen * (1.0 - kept), seasons)
            context, seen = cleaned.context + context * kept, cleaned.seen + seen * kept
            outputs["glitches"], jump = cleaned.glitches, cleaned.jump
        seasons = with_leap_day(seasons, day, schema.context)
        quantiles = pretrained_quantiles(self.pretrained, schema, (context, seen), seasons, count)
        parts = with_payments(quantiles[:, 0], quantiles[:, 1], ahead, schema.levels)
        quantiles, context = ops.stack(parts, axis=1), context + paid
        floored = (ops.min(context, axis=1, keepdims=True) >= 0) & self.floor
        whole = is_whole(context) * ops.cast(floored, "float32")
        outputs |= finished(schema, quantiles, floored, whole, jump)
        for name in BY_STEP:
            tail = outputs[name].shape[2:]
            padding = [(0, 0), (0, schema.horizon - count), *[(0, 0)] * len(tail)]
            outputs[name] = ops.reshape(
                ops.pad(outputs[name], padding), (-1, schema.horizon, *tail)
            )
        return outputs

    def run_windows(self, windows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Runs `forecast_windows` on NumPy arrays, all of which ask for the same `steps`."""
        steps = int(windows["steps"][0])
        graph = self._cached_graph(("forecast", steps), partial(self.forecast_windows, steps=steps))
        return dict(graph(dict(windows)))

    def fit(  # type: ignore[override]
        self,
        x: object,
        time: Names | None = None,
        target: Names | None = None,
        *,
        horizon: int,
        id: Names = (),
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Fine-tunes the network on a table. The model still forecasts any series afterwards.

        Args:
            x: The training table.
            time: The column of dates or step numbers, as for `Forecaster.for_data`.
            target: The column to forecast.
            horizon: The number of steps to train on.
            id: The columns that tell series apart.
            **kwargs: The options of `Forecaster.fit`.

        Returns:
            The Keras `History`.
        """
        self.ensure_built()
        roles = {"time": time, "target": target, "id": id}
        schema = schema_for_data(
            x, roles, {}, None, SchemaOptions(pretrained=True), horizon=horizon
        )
        return Forecaster(schema, [], pretrained=self.pretrained).fit(x, **kwargs)
