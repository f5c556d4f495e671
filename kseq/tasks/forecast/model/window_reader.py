"""A forecaster's first layer: raw values and times in, scaled features out."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.layers import Calendar, HolidayCounts
from kseq.layers.scaling import ScaledContext, scale_context, soft_clip
from kseq.layers.types import Shape, Tensor
from kseq.networks.forecasting import Window
from kseq.tasks.forecast.data.dates import DAY
from kseq.tasks.forecast.data.forecast import BAD_INPUT, NO_HISTORY, OUTSIDE_HOLIDAYS
from kseq.tasks.forecast.data.numbers import MAX_MAGNITUDE
from kseq.tasks.forecast.data.schema import Schema

_EARLIER_KNOWN = 3  # A step also sees the known values of so many before it: rain wets the roads.
_FORGOTTEN = 0.05  # The share of categories that training hides, to learn what a new one means.
_NO_FLOOR = 1e9  # In units.


class ScaledWindow(NamedTuple):
    window: Window
    base: Tensor  # (batch, horizon), in the user's units.
    unit: Tensor  # (batch, 1)
    floored: Tensor  # (batch, 1): whether forecasts stop at zero.
    status: Tensor  # (batch,)


def input_specs(schema: Schema, rows: int, batch: int | None) -> dict[str, keras.InputSpec]:
    """Those of `Panel.windows`."""
    return {
        "values": keras.InputSpec("float32", (batch, rows, schema.width)),
        "observed": keras.InputSpec("int32", (batch, rows, schema.width)),
        "day": keras.InputSpec("int32", (batch, rows)),
        "second": keras.InputSpec("int32", (batch, rows)),
    }


class WindowReader(keras.layers.Layer):
    """Future rows give the known columns and the calendar. Their targets reach only `targets`."""

    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(**kwargs, autocast=False)
        self.schema = schema
        self.calendar = Calendar(schema.calendar) if schema.calendar else None
        self.holidays = None
        if schema.holidays:
            period = max(1, round(schema.frequency.seconds / DAY))
            self.holidays = HolidayCounts(schema.holidays.days, period)
        self.embeddings = [
            keras.layers.Embedding(len(one.categories) + 1, min(len(one.categories), 8))
            for one in schema.covariates
            if one.categories
        ]
        self.seeds = keras.random.SeedGenerator()

    def build(self, inputs_shape: Shape | None = None) -> None:
        for embedding in self.embeddings:
            embedding.build()

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> ScaledWindow:
        schema, now = self.schema, self.schema.context
        specs = input_specs(schema, now + schema.horizon, None)
        values, observed, day, second = (
            ops.reshape(inputs[name], (-1, *specs[name].shape[1:])) for name in specs
        )
        # Operands of one shape, as LiteRT is slow to compare or to choose with a broadcast.
        claimed = ops.clip(ops.cast(observed, "float32"), 0.0, 1.0)
        usable = ops.abs(values) <= (2.0 * claimed - 1.0) * MAX_MAGNITUDE  # NaN is not.
        seen = ops.cast(usable, "float32")
        values = ops.where(usable, values, seen)
        target, target_seen = values[..., 0], seen[..., 0]
        context, context_seen = target[:, :now], target_seen[:, :now]
        grain = 0.5 * schema.counts
        scaled = scale_context(
            context, context_seen, schema.seasons, schema.horizon, schema.typical, grain
        )

        columns = self._columns(values, seen, training)
        changes, missing = soft_clip(scaled.changes), 1.0 - context_seen
        history = [ops.stack([soft_clip(scaled.values), changes, missing], axis=2)]
        history += [one[:, :now] for one in (*columns["past"], *columns["known"])]
        future = [soft_clip(scaled.pulls), soft_clip(scaled.lags), 1.0 - scaled.lags_seen]
        if columns["known"]:
            known = ops.pad(
                ops.concatenate(columns["known"], 2), ((0, 0), (_EARLIER_KNOWN, 0), (0, 0))
            )
            future += [
                known[:, now + k : now + k + schema.horizon] for k in range(_EARLIER_KNOWN + 1)
            ]
        if self.calendar:
            future.append(self.calendar(day[:, now:], second[:, now:]))
        if self.holidays:
            holidays = self.holidays(day)
            history.append(holidays[:, :now, 1:2] * context_seen[..., None])
            future.append(holidays[:, now:])

        floored, unit = self._floored(context), scaled.unit
        window = Window(
            history=ops.concatenate(history, axis=2),
            static=ops.concatenate([*self._level(scaled), changes[:, -3:], *columns["static"]], 1),
            future=ops.concatenate(future, axis=2),
            changes=scaled.changes,
            pulls=scaled.pulls,
            lowest=ops.where(floored, -scaled.base / unit, -_NO_FLOOR),
            targets=ops.clip((target[:, now:] - scaled.base) / unit, -1e4, 1e4)
            * target_seen[:, now:],
            seen=target_seen[:, now:],
        )
        faults = {
            NO_HISTORY: ops.max(context_seen, axis=1) < 1,
            BAD_INPUT: ops.max(claimed - seen, axis=(1, 2)) > 0,
        }
        if schema.holidays:
            span = schema.holidays.span
            faults[OUTSIDE_HOLIDAYS] = (day[:, now] < span.start) | (day[:, -1] >= span.stop)
        status = sum(bit * ops.cast(fault, "int32") for bit, fault in faults.items())
        return ScaledWindow(window, scaled.base, unit, floored, status)

    def _columns(self, values: Tensor, seen: Tensor, training: bool) -> dict[str, list[Tensor]]:
        """For each role its features, zero where missing. Static ones have no axis of steps."""
        features: dict[str, list[Tensor]] = {"past": [], "known": [], "static": []}
        embeddings = iter(self.embeddings)
        for role, found in features.items():
            own = {n: one for n, one in enumerate(self.schema.covariates, 1) if one.role == role}
            rows = self.schema.context if role == "static" else slice(None)
            if numeric := [place for place, one in own.items() if one.is_numeric]:
                mean = np.array([own[place].mean for place in numeric], "float32")
                deviation = np.array([own[place].deviation for place in numeric], "float32")
                part = (slice(None), rows, slice(numeric[0], numeric[-1] + 1))
                standard = ops.clip((values[part] - mean) / deviation, -1e4, 1e4)
                found.append(soft_clip(standard) * seen[part])
            for place in (place for place, one in own.items() if not one.is_numeric):
                found.append(self._embedded(next(embeddings), values[:, rows, place], training))
        return features

    def _embedded(self, embedding: keras.layers.Embedding, codes: Tensor, training: bool) -> Tensor:
        listed = (codes > 0) & (codes < embedding.input_dim)
        if training:
            listed &= keras.random.uniform(ops.shape(codes), seed=self.seeds) >= _FORGOTTEN
        vectors = embedding(ops.cast(ops.where(listed, codes, 0.0), "int32"))
        return 10.0 * ops.cast(
            vectors, "float32"
        )  # As large as other features, and as quick to move.

    def _level(self, scaled: ScaledContext) -> list[Tensor]:
        """What scaling hides. Where values have a true zero, as sales do, their size tells much."""
        ratios = [scaled.unit / scaled.spread]
        if self.schema.floor != "none":
            ratios += [scaled.spread / self.schema.typical, 1.0 + scaled.size / scaled.spread]
        return [soft_clip(0.5 * ops.log(ops.clip(ops.concatenate(ratios, axis=1), 1e-9, 1e9)))]

    def _floored(self, context: Tensor) -> Tensor:
        unsigned = ops.min(context, axis=1, keepdims=True) >= 0
        if self.schema.floor == "counts":
            return unsigned & (ops.max(context - ops.floor(context), axis=1, keepdims=True) <= 0)
        return unsigned & (self.schema.floor == "all")
