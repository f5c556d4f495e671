"""The stages of `Forecaster.fit`: hold out, train, refit on the held-out steps, calibrate."""

import math
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import keras
import numpy as np
import pandas as pd
from keras.callbacks import Callback, History, LambdaCallback

from kseq.data.incomplete import require_complete
from kseq.tasks.forecast.data.cleaning import without_glitches
from kseq.tasks.forecast.data.parsing.formats import FORMAT_OPTIONS
from kseq.tasks.forecast.data.parsing.table import Tables
from kseq.tasks.forecast.data.payments import without_payments
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.schema_inference import require_no_faults, target_statistics
from kseq.tasks.forecast.data.series.datasets import weighted_tables
from kseq.tasks.forecast.data.series.grid import checked_panel, read_panel
from kseq.tasks.forecast.data.series.panel import Cutoff, Panel
from kseq.tasks.forecast.data.series.windows import HELD_OUT_SHARE, RandomWindows, Span
from kseq.tasks.forecast.model.held_out import Calibratable, HeldOutErrors
from kseq.tasks.forecast.model.window_reader import WindowReader
from kseq.training import DivergedError, Interrupted, Schedule
from kseq.training.devices import replicas_of

BATCH_TARGETS = 2000
EPOCH_STEPS = 100
PASSES, MIN_STEPS, MAX_STEPS = 5, 600, 6000
_MIN_BATCH_SIZE, _MIN_BATCHES_IN_A_PASS = 32, 100
_FIRST_STAGE_SHARE = 0.8  # The share of `steps` and `minutes`, if a refit follows.
_MIN_HELD_OUT = 30  # With fewer targets, an interval cannot be estimated well.


class Trainable(Calibratable, Protocol):
    """The parts of a `Forecaster` that `fit_forecaster` uses."""

    reader: WindowReader
    trained_until: Cutoff
    schedule: Schedule | None
    history: History

    def count_params(self) -> int: ...


def fit_forecaster(
    model: Trainable,
    fit: Callable[..., History],
    table: object,
    *,
    validation_data: object = None,
    validation_split: float = HELD_OUT_SHARE,
    refit: bool = True,
    sample_weight: object = None,
    class_weight: object = None,
    strict: bool = True,
    steps: int | None = None,
    minutes: float | None = None,
    steps_per_epoch: int | None = None,
    batch_size: int | None = None,
    batch_tokens: int = BATCH_TARGETS,
    shuffle: bool = True,
    shuffle_seed: int = 0,
    bfloat16: bool = False,
    verbose: int | str = "auto",
    callbacks: Sequence[Callback] | None = None,
    **options: Any,
) -> History:
    """Trains and calibrates `model` on `table`, and returns the history of the first stage.

    `fit` is the model's inherited `TaskModel.fit`. `Forecaster.fit` describes the other arguments.
    """
    if not shuffle:
        raise ValueError("A forecaster draws its windows at random, so shuffle cannot be False.")
    if class_weight is not None:
        raise ValueError("A forecaster has no classes. To weigh its rows, give sample_weight.")
    started, schema, replicas = time.monotonic(), model.schema, replicas_of(model)
    tables, row_weights = weighted_tables(schema, table, sample_weight)
    whole = Span.whole(_training_panel(schema, tables, row_weights, strict))
    schema = model.schema = _updated_schema(schema, tables, whole.panel)
    if validation_data is None:
        training, held = _hold_out(whole, schema.horizon, validation_split)
    else:
        training, held = whole, _validation_span(schema, whole, tables, validation_data, strict)
    unseen = _calibration_span(model, held) if held.size else None
    if not unseen and keras.ops.convert_to_numpy(model.widening).any():
        warnings.warn("New weights undo calibration. Calibrate again.", stacklevel=3)
    refit = refit and validation_data is None and held.size > 0
    if options.get("must_improve") is None:
        # Only the refit learns from new rows, so the first stage of an update may gain nothing.
        options["must_improve"] = validation_data is not None
    if verbose == "auto" and replicas.is_chief:
        _print_summary(model, training, held)
    # A payment must not pass for a holiday's effect, or for a change of level.
    unpaid = replace(whole, panel=without_payments(schema, whole.panel))
    model.reader.fit_holidays(replace(training, panel=unpaid.panel))
    if model.modesty:
        model.modesty.remember(schema, unpaid)

    if batch_size is None:
        batch_size = batch_tokens // schema.horizon
        if model.pretrained:  # It makes each window dear, and leaves less to learn.
            batch_size = min(batch_size, training.size // _MIN_BATCHES_IN_A_PASS)
        batch_size = max(batch_size, _MIN_BATCH_SIZE)
    share = _FIRST_STAGE_SHARE if refit else 1
    first_steps = steps and math.ceil(share * steps)
    if steps is None and options.get("epochs") is None:
        # More time cannot help a small table, and would leave it to stop at a high learning rate.
        enough = max(MIN_STEPS, PASSES * training.size // batch_size)
        first_steps = enough if minutes else min(enough, MAX_STEPS)
    epoch = steps_per_epoch or min(EPOCH_STEPS, max(EPOCH_STEPS // 4, training.size // batch_size))

    def train(spans: list[Span], **settings: Any) -> History:
        feed = RandomWindows(spans, schema.context, schema.horizon, batch_size, epoch, shuffle_seed)
        return fit(feed, bfloat16=bfloat16, shuffle_seed=shuffle_seed, **settings)

    def record_cutoff(logs: object) -> None:
        """Sets `trained_until` as training begins, so that a file saved by a callback has it."""
        model.trained_until = (held if held.size else training).panel.end_time(model.trained_until)

    try:
        history = train(
            [training],
            validation_data=(held, None) if held.size else None,
            steps=first_steps,
            minutes=minutes and share * minutes,
            verbose=verbose,
            callbacks=[LambdaCallback(on_train_begin=record_cutoff), *(callbacks or ())],
            **options,
        )
    except (Interrupted, DivergedError):  # The model is still kept, so it needs calibration too.
        if unseen:
            HeldOutErrors(model, unseen, weigh=True).calibrate()
        raise
    errors = HeldOutErrors(model, unseen, weigh=True) if unseen else None
    if refit:
        model.reader.fit_holidays(unpaid)

    # The refit shows each held-out window as often as the best weights saw each of the others.
    refit_steps = round(2 * history.params["best_step"] * held.size / training.size) if refit else 0
    taken = history.params["steps_taken"]
    refit_steps = min(refit_steps, steps - taken if steps else taken // 2)
    if minutes:
        minutes -= replicas.max_over_workers(time.monotonic() - started)[0] / 60
    if refit_steps > 0 and (minutes is None or minutes > 0):
        schedule = model.schedule
        model.schedule = schedule and replace(schedule, peak=schedule.peak / 2, decay=1.0)
        try:
            train([training, held], steps=refit_steps, minutes=minutes, verbose=0)
        except (Interrupted, DivergedError):
            if errors:
                errors.calibrate()
            raise
        finally:
            model.schedule, model.history = schedule, history
    if errors:
        errors.calibrate()
    return history


def read_weighted_panel(schema: Schema, data: object, sample_weight: object, strict: bool) -> Panel:
    """Reads `data` as a panel, with `sample_weight` as `Forecaster.fit` takes it."""
    tables, row_weights = weighted_tables(schema, data, sample_weight)
    panel = without_glitches(schema, checked_panel(schema, tables, strict=strict))
    return panel if row_weights is None else panel.with_weights(row_weights)


def _training_panel(
    schema: Schema, tables: Tables, row_weights: np.ndarray | None, strict: bool
) -> Panel:
    """Reads the tables as a weighted panel, and raises `ValueError` if it has no targets."""
    panel = read_panel(schema, tables)
    if strict:
        require_no_faults(panel)
    require_complete(None, panel.faults, strict=False)
    if not panel.history.any():
        raise ValueError(f"The table has no values of {', '.join(schema.columns.target)}.")
    panel = without_glitches(schema, panel)
    return panel if row_weights is None else panel.with_weights(row_weights)


def _updated_schema(schema: Schema, tables: Tables, panel: Panel) -> Schema:
    """Returns `schema` updated for a new training table.

    It takes any format options of that table, and relaxes `counts` and `floor` if the new targets
    break them.
    """
    first = next(iter(tables.parts.values()))
    if any(first.attrs.get(flag) is not None for flag in FORMAT_OPTIONS):
        spelling = replace(panel.spelling, percentages=schema.spelling.percentages)
        schema = replace(schema, spelling=spelling)
    statistics = target_statistics(list(map(panel.target, range(len(panel)))))
    # A floor gives the networks more inputs, so a model that has one keeps it for counts.
    floor = "counts" if schema.floor == "all" != statistics["floor"] else schema.floor
    return replace(schema, counts=schema.counts and statistics["counts"], floor=floor)


def _hold_out(whole: Span, horizon: int, share: float) -> tuple[Span, Span]:
    """Returns the spans to train on and to hold out. With a `share` of 0, the second is empty."""
    if not 0 <= share < 1:
        raise ValueError(f"validation_split is a share from 0 to below 1, not {share}.")
    return whole.split(horizon, share) if share else (whole, replace(whole, first=whole.end))


def _calibration_span(model: Trainable, held: Span) -> Span:
    """Returns the held-out steps that no earlier run has seen.

    If those are too few, it warns and returns all the held-out steps.
    """
    seen = held.panel.steps_until(model.trained_until)
    unseen = replace(held, first=np.clip(seen, held.first, held.end))
    if unseen.size >= _MIN_HELD_OUT:
        return unseen
    if unseen.size < held.size:
        message = (
            "An earlier run has seen the held-out steps, so the intervals may be too narrow. "
            "Give later rows as validation data, or to calibrate."
        )
    elif model.pretrained:  # Its own intervals stand in for the errors that are lacking.
        return held
    else:
        message = f"Only {held.size} steps could be held out, so the intervals are a rough guess."
    warnings.warn(message, stacklevel=4)
    return held


def _validation_span(
    schema: Schema, training: Span, tables: Tables, validation: object, strict: bool
) -> Span:
    """Returns the span of the validation rows, with the earlier training rows as their context."""
    weights = None
    if isinstance(validation, tuple) and len(validation) in (2, 3) and validation[1] is None:
        validation, _, weights = (*validation, None)[:3]  # Keras's (x, y, sample_weight).
    later, weights = weighted_tables(schema, validation, weights)
    if weights is not None:
        weights = np.concatenate([np.ones(len(training.panel.row_is_kept), "float32"), weights])
    parts: dict[str, pd.DataFrame] = {}
    for side, side_tables in {"training": tables, "validation": later}.items():
        parts |= {f"{side} {name}".strip(): part for name, part in side_tables.parts.items()}
    panel = _training_panel(schema, Tables(parts), weights, strict)
    series = pd.Index(training.panel.names).get_indexer(panel.names)  # -1 for a new series.
    last = training.panel.wall_times(series, training.end[series] - 1)
    first = np.where(series < 0, 0, np.rint(panel.frequency.steps(panel.anchor, last)) + 1)
    held = Span(panel, np.minimum(first.astype(int), panel.history), panel.history)
    if not held.size:
        raise ValueError("The validation table has no targets after those of the training table.")
    return held


def _print_summary(model: Trainable, training: Span, held: Span) -> None:
    """Prints the schema, and the sizes of the model and the data, to standard error."""
    facts = "; ".join(f"{label} {fact}" for label, fact in model.schema.facts().items())
    print(
        f"Found: {facts}.\nTraining {model.count_params():,} parameters on {training.size:,} steps "
        f"of {len(training.panel):,} series, validating on another {held.size:,}.",
        file=sys.stderr,
    )
