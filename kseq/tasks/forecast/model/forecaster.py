"""The forecasting model."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.feeds import Arrays, Batching, Feed
from kseq.layers.scaling import shift_later
from kseq.layers.types import Config, Shape, Tensor
from kseq.models.base import TaskModel
from kseq.networks import ForecastNetwork
from kseq.networks.heads import mean_weights, sort_ascending
from kseq.objectives import Objective, Pinball
from kseq.tasks.forecast.data.columns import Columns, Names, as_names
from kseq.tasks.forecast.data.datasets import in_memory
from kseq.tasks.forecast.data.panel import Cutoff, with_hashed_ids
from kseq.tasks.forecast.data.predictor import ForecastPredictor
from kseq.tasks.forecast.data.schema import DECILES, Schema, as_levels
from kseq.tasks.forecast.data.schema_inference import SchemaOptions, infer_schema
from kseq.tasks.forecast.data.table import ARRAY_COLUMNS, as_table, is_arrays
from kseq.tasks.forecast.data.windows import FixedWindows, RandomWindows, Span
from kseq.tasks.forecast.model.fitting import fit_forecaster, read_weighted
from kseq.tasks.forecast.model.held_out import HeldOut
from kseq.tasks.forecast.model.presets import forecast_networks
from kseq.tasks.forecast.model.window_reader import ScaledWindow, WindowReader, input_specs
from kseq.training import Schedule, adapter
from kseq.training.fingerprints import Fingerprints

_VALIDATION_TARGETS = 40_000
_LEAST_WIDTH = 0.1  # In units, so that calibration can widen an interval that has closed.


@keras.saving.register_keras_serializable("kseq")
class Forecaster(ForecastPredictor, TaskModel):
    """Forecasts series from their own past and other columns, as calibrated quantiles.

    `fit`, `predict` and `forecast` take a DataFrame, a path, a list of either, arrays `(time,)` or
    `(series, time)`, or a `tf.data.Dataset` of series or of dicts of columns. A call takes windows,
    which `preprocess` makes, and returns each member's uncalibrated `quantiles` and `total`,
    `(batch, horizon, members, levels)`, and their `unit`.

    A faulty series raises `kseq.IncompleteError`. With `strict=False` it is left out instead, with
    a warning.

    Args:
        schema: The columns, the steps and the scaling. `for_data` makes one.
        networks: The members of the ensemble, whose quantiles are averaged.
        trained_until: The last time that `fit` saw, or each series' last step by the hash of its
            id. It is None once other weights have been set or loaded.

    >>> demand = np.tile([5, 9, 14, 9], 30)
    >>> model = Forecaster.for_data(demand, horizon=3, members=1)
    >>> history = model.fit(demand, steps=20, verbose=0)
    >>> model.predict(demand)["forecast"].tolist()
    [5.0, 9.0, 14.0]
    """

    saved_parts = ("networks",)

    def __init__(
        self,
        schema: Schema,
        networks: ForecastNetwork | Sequence[ForecastNetwork],
        trained_until: Cutoff = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.autocast = False  # Raw values need all of float32.
        self.networks = [networks] if isinstance(networks, ForecastNetwork) else list(networks)
        if not self.networks or not all(isinstance(one, ForecastNetwork) for one in self.networks):
            raise ValueError("networks takes one or more kseq.networks.ForecastNetwork(encoder).")
        if any(one.built for one in self.networks):
            raise ValueError("A network serves one forecaster. Make a new one.")
        self.trained_until: Cutoff = (
            with_hashed_ids(trained_until) if isinstance(trained_until, Mapping) else trained_until
        )
        self.reader = WindowReader(schema)
        self._in_training = False

    @property
    def schema(self) -> Schema:
        schema: Schema = self.reader.schema
        return schema

    @schema.setter
    def schema(self, schema: Schema) -> None:
        if schema != self.schema:
            self.reader.schema = schema
            self.train_function = self.test_function = None  # They were traced with the old one.

    def _graph_settings(self) -> Any:
        return self.schema.counts, self.schema.floor

    @classmethod
    def for_data(
        cls,
        table: Any,
        time: Names | None = None,
        target: Names | None = None,
        *,
        horizon: int,
        id: Names = (),
        known: Names = (),
        past: Names = (),
        static: Names = (),
        categorical: Names = (),
        country: str | None = None,
        holidays_until: int | None = None,
        timezone: str | None = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        time_format: str | None = None,
        absent: str = "missing",
        quantiles: Iterable[float] = DECILES,
        frequency: str | None = None,
        seasons: Sequence[int] | None = None,
        context: int | None = None,
        calendar: Names | None = None,
        architecture: str | Sequence[str] = "mlp",
        head: str = "direct",
        size: str = "tiny",
        members: int | None = None,
        networks: ForecastNetwork | Sequence[ForecastNetwork] | None = None,
        strict: bool = True,
        **kwargs: Any,
    ) -> "Forecaster":
        """An untrained model for this table. `model.schema.facts()` says what was found in it.

        Args:
            time: The column of dates or step numbers, or a date column and an hour column.
                By default, the one column or index of dates.
            target: The column to forecast, if there is more than one beside the time. Several are
                forecast as series of their own.
            horizon: How many steps ahead.
            id: The columns that tell series apart.
            known: Columns whose future values will be given, such as a price.
            past: Columns that are known only up to the forecast.
            static: Columns with one value for each series. An id may also be one.
            categorical: Those columns whose numbers are labels. Columns of text always are.
            country: For its public holidays, such as "US" or "AU-VIC".
            holidays_until: Their last year; by default ten years from now.
            timezone: Where the series are, such as "Europe/Paris", if times come in UTC.
            decimal, day_first, time_format: How the table is spelt, where its cells fit more than
                one spelling; see `kseq.read_table`. The model remembers them.
            absent: Whether a step with no row is "missing" or "zero".
            quantiles: Those that `predict` gives by default.
            frequency, seasons, context: Such as "15 minutes", `[96, 672]` and 1344 steps.
            calendar: Any of "time_of_day", "weekday" and "month".
            architecture: "mlp", "transformer", or a cell as for `Classifier.for_data`.
                Members take several in turn.
            head: "direct" or "autoregressive".
            size: "tiny", "small" or "base".
            members: Networks in the ensemble; by default 2, or one for each architecture.
            networks: Your own, in place of the last four arguments.
            strict: Refuse a table that has a faulty series, rather than leave that out.
        """
        table, _ = in_memory(table)
        if is_arrays(table):
            id, time, target = (ARRAY_COLUMNS[role] for role in ("id", "time", "target"))
        roles = {
            "time": time,
            "target": target,
            "id": id,
            "past": past,
            "known": known,
            "static": static,
        }
        names = {role: as_names(given) for role, given in roles.items()}
        table = as_table(table, [name for own in names.values() for name in own])
        flags = {"decimal": decimal, "day_first": day_first, "time_format": time_format}
        table = table.copy(deep=False)  # The caller's `attrs` stay as they are.
        table.attrs |= {name: flag for name, flag in flags.items() if flag is not None}
        wishes = SchemaOptions(
            categorical=categorical,
            frequency=frequency,
            seasons=seasons,
            context=context,
            calendar=calendar,
            country=country,
            holidays_until=holidays_until,
            strict=strict,
        )
        columns = Columns.from_table(table, names, timezone)
        schema = infer_schema(
            table, columns, wishes, horizon=horizon, absent=absent, quantiles=as_levels(quantiles)
        )
        networks = networks or forecast_networks(as_names(architecture), head, size, members)
        model = cls(schema, networks, **kwargs)
        model.ensure_built()
        return model

    def build(self, input_shape: Shape | None = None) -> None:
        schema = self.schema
        self.reader.build()
        specs = input_specs(schema, schema.context + schema.horizon, 1)
        window = self.reader(
            {name: ops.zeros(one.shape, one.dtype) for name, one in specs.items()}
        )[0]
        for network in self.networks:
            network.head.levels = np.array(schema.levels)
            network.build(tuple((None, *part.shape[1:]) for part in window))
        self.widening = self.add_weight(
            name="widening",
            shape=(2, schema.horizon, len(schema.levels)),  # For steps, and for totals.
            initializer="zeros",
            trainable=False,
            autocast=False,
        )

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        reading = self.reader(inputs, training=training)
        members = [network(reading.window, training=training) for network in self.networks]
        steps, running = (ops.stack(parts, axis=2) for parts in zip(*members, strict=True))
        base, unit = (one[..., None, None] for one in self._measures(reading))
        return {
            "quantiles": base[:, 0] + unit[:, 0] * steps,
            "total": base[:, 1] + unit[:, 1] * running,
            "unit": reading.unit,
        }

    def _measures(self, reading: ScaledWindow) -> tuple[Tensor, Tensor]:
        """The base and the unit of steps and of totals, each `(batch, 2, horizon)`."""
        counts = np.arange(1, self.schema.horizon + 1, dtype="float32")
        base = ops.stack([reading.base, ops.cumsum(reading.base, axis=1)], axis=1)
        return base, reading.unit[..., None] * np.stack([np.ones_like(counts), counts])

    def _uncalibrated(self, reading: ScaledWindow) -> tuple[Tensor, Tensor]:
        """The ensemble's quantiles `(batch, 2, horizon, levels)`, and their 80% width."""
        members = [ops.stack(one.forecast(reading.window), axis=1) for one in self.networks]
        scaled = sum(members[1:], members[0]) * (1 / len(members))
        low, high = (self.schema.levels.index(level) for level in (0.1, 0.9))
        width = ops.abs(scaled[..., high] - scaled[..., low]) + _LEAST_WIDTH
        base, unit = self._measures(reading)
        return base[..., None] + unit[..., None] * scaled, unit * width

    def forecast_windows(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Scale, forecast and calibrate: the one graph behind `forecast` and the exported file."""
        reading, levels = self.reader(inputs), np.array(self.schema.levels)
        quantiles, width = self._uncalibrated(reading)
        median = quantiles[..., len(levels) // 2][..., None]
        side = np.sign(levels - 0.5).astype("float32")
        moved = quantiles + self.widening * width[..., None]
        quantiles = sort_ascending(median + side * ops.relu(side * (moved - median)))
        floor = ops.reshape(ops.where(reading.floored, 0.0, -np.inf), (-1, 1, 1))
        quantiles = ops.maximum(quantiles, floor[:, None])
        mean = ops.sum(quantiles[:, 0] * mean_weights(levels), axis=2)
        if self.schema.counts:
            quantiles = ops.floor(quantiles + 0.5)
        steps = quantiles[:, 0]
        total = ops.concatenate([steps[:, :1], quantiles[:, 1, 1:]], axis=1)
        if self.schema.floor != "none":
            total = ops.maximum(total, _never_falling(total) + floor)
        return {"quantiles": steps, "total": total, "mean": mean, "status": reading.status}

    def run_windows(self, windows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """`forecast_windows` on NumPy arrays."""
        return dict(self._graph("forecast", self.forecast_windows)(windows))

    def fit(
        self,
        x: Any = None,
        y: None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        verbose: int | str = "auto",
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Train on random windows of the table `x`, and calibrate on others.

        A part of each series is held out, to stop early and to calibrate. Then a short run
        learns from it too. An epoch is at most 100 batches. `steps` and `minutes` bound the whole,
        which with neither takes a few passes over the table. See `TaskModel.fit` for the rest.

        Args:
            validation_split: The share to hold out; by default 0.1, or a horizon or two.
            validation_data: Instead, a table of the rows that follow `x`. It is not trained on.
            sample_weight: The weight in the loss of each row's target. For arrays, a weight for
                each series or for each step. A dataset yields `(x, sample_weight)` instead.
            refit: Whether to make that short run.
            strict: Refuse a table that has a faulty series, rather than leave that out.
        """
        if y is not None:
            raise ValueError("A forecaster's table holds its target, so leave y out.")
        kwargs |= {"batch_size": batch_size, "epochs": epochs, "callbacks": callbacks}
        return fit_forecaster(self, super().fit, x, verbose=verbose, **kwargs)

    def calibrate(self, table: Any, *, strict: bool = True) -> None:
        """Fit the intervals anew, to the rows of `table` that come after the training data."""
        panel = read_weighted(self.schema, table, None, strict)
        if self.trained_until is None:
            warnings.warn(
                "The model does not know which rows it was trained on, so all count as new. "
                "If it has seen any of them, its intervals will be too narrow.",
                stacklevel=2,
            )
        span = Span(panel, panel.steps_until(self.trained_until), panel.history)
        if not span.size:
            raise ValueError("The table has no targets after those that the model was trained on.")
        HeldOut(self, span).calibrate()

    def run_uncalibrated(self, windows: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Quantiles of steps and totals, `(batch, 2, horizon, levels)`, and their 80% widths."""
        graph = self._graph("uncalibrated", lambda inputs: self._uncalibrated(self.reader(inputs)))
        quantiles, width = graph(windows)
        return quantiles, width

    def preprocess(self, table: Any, batch_size: int = 32, *, strict: bool = True) -> Arrays:
        """One batch `(inputs, targets)` of random windows, for a call or for `train_on_batch`."""
        span, schema = Span.whole(read_weighted(self.schema, table, None, strict)), self.schema
        windows = span.sample(schema.horizon, batch_size)
        batch: Arrays = windows.batch(span.panel, schema.context, schema.horizon)
        return batch

    def feed(
        self,
        x: Any,
        y: Any,
        batching: Batching,
        steps: int | None = None,
        sample_weight: Any = None,
    ) -> Feed:
        if isinstance(x, RandomWindows):
            return x
        context, horizon = self.schema.context, self.schema.horizon
        span = (
            x
            if isinstance(x, Span)
            else Span.whole(read_weighted(self.schema, x, sample_weight, batching.strict))
        )
        rows = batching.batch_size or max(1, 4 * batching.batch_tokens // horizon)
        most = int(np.clip(_VALIDATION_TARGETS // horizon, 100, 4000))
        return FixedWindows(span, context, horizon, rows, most)

    @contextmanager
    def _training(
        self, batching: Batching | None = None, validation: adapter.BatchAdapter | None = None
    ) -> Iterator[None]:
        self.ensure_built()
        self.widening.assign(ops.zeros(self.widening.shape))  # It was fitted to the old weights.
        before, self._in_training = self._in_training, True
        try:
            yield
        finally:
            self._in_training = before

    @contextmanager
    def _replacing_weights(self) -> Iterator[None]:
        """New weights may bring a widening of their own, but not a word on what they have seen."""
        self.ensure_built()
        learnt = Fingerprints(w for network in self.networks for w in network.weights)
        widening = Fingerprints([self.widening])
        yield
        if learnt.checksum_of_changes() and not self._in_training:
            self.trained_until = None
            if not widening.checksum_of_changes():
                self.widening.assign(ops.zeros(self.widening.shape))

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(~ops.isnan(targets), "float32")

    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Any, sample_weight: Tensor | None = None
    ) -> Any:
        """Metrics get the targets and the median, in the user's units."""
        median = ops.mean(y_pred["quantiles"][..., len(self.schema.levels) // 2], axis=2)
        weights = ops.reshape(self._weights_of(y, sample_weight), (-1,))
        rows = (ops.reshape(one, (-1, 1)) for one in (ops.nan_to_num(y), median))
        return keras.Model.compute_metrics(self, x, *rows, weights)

    def default_objective(self, loss: Any) -> Objective:
        if loss is not None:
            raise ValueError(
                "A forecaster learns quantiles, which a Keras loss cannot score. Leave loss out, "
                "or give an objective such as a subclass of kseq.objectives.Pinball."
            )
        return Pinball()

    def default_optimizer(self) -> keras.optimizers.Optimizer:
        return keras.optimizers.AdamW(weight_decay=0.05, global_clipnorm=1.0)

    def default_schedule(self) -> Schedule:
        return Schedule(
            peak=0.016 / max(one.units for one in self.networks) ** 0.5, warmup_steps=50
        )

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "schema": self.schema.get_config(),
            "trained_until": self.trained_until,
        }

    @classmethod
    def from_config(cls, config: Config) -> Self:
        # Keras has marked the tuples in these.
        stored, until = keras.saving.deserialize_keras_object(
            [config["schema"], config["trained_until"]]
        )
        schema = Schema.from_config(stored)
        if "spelling" not in stored:
            # Such a file also lists every label as text, and does not say which are ids or rare.
            schema = schema.with_hashed_labels()
        return super().from_config({**config, "schema": schema, "trained_until": until})


def _never_falling(values: Tensor) -> Tensor:
    """The running maximum of `(batch, steps, any)`, which is not negative, in doubling strides."""
    for power in range((values.shape[1] - 1).bit_length()):
        values = ops.maximum(values, shift_later(values, 2**power))
    return values
