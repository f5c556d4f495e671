"""The stages of a forecaster's `fit`: hold out, train, learn the held-out steps too, calibrate."""

import math
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import pandas as pd

from kseq.data.incomplete import require_complete
from kseq.tasks.forecast.data.datasets import weighted_tables
from kseq.tasks.forecast.data.formats import FORMAT_OPTIONS
from kseq.tasks.forecast.data.panel import Panel
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.schema_inference import require_no_faults, target_statistics
from kseq.tasks.forecast.data.table import Tables
from kseq.tasks.forecast.data.windows import HELD_OUT_SHARE, RandomWindows, Span
from kseq.tasks.forecast.model.held_out import HeldOut
from kseq.training import DivergedError, Interrupted
from kseq.training.devices import replicas_of

if TYPE_CHECKING:
    from kseq.tasks.forecast.model.forecaster import Forecaster


BATCH_TARGETS = 2000
EPOCH_STEPS = 100
PASSES, FEWEST_STEPS, MOST_STEPS = 5, 600, 6000
_FEWEST_ROWS = 32
_FIRST_STAGE = 0.8  # Its share of a budget, if a refit follows.
_FEWEST_HELD_OUT = 30  # Targets. Fewer say little about an interval.


def fit_forecaster(
    model: "Forecaster",
    fit: Callable[..., Any],
    table: Any,
    *,
    validation_data: Any = None,
    validation_split: float = HELD_OUT_SHARE,
    refit: bool = True,
    sample_weight: Any = None,
    class_weight: Any = None,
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
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    **options: Any,
) -> Any:
    """`fit` is `TaskModel.fit`, and `Forecaster.fit` describes the rest."""
    if not shuffle:
        raise ValueError("A forecaster draws its windows at random, so shuffle cannot be False.")
    if class_weight is not None:
        raise ValueError("A forecaster has no classes. To weigh its rows, give sample_weight.")
    started, schema, replicas = time.monotonic(), model.schema, replicas_of(model)
    tables, row_weights = weighted_tables(schema, table, sample_weight)
    whole = Span.whole(_training_panel(schema, tables, row_weights, strict))
    schema = model.schema = _brought_up_to_date(schema, tables, whole.panel)
    if validation_data is None:
        training, held = _split(whole, schema.horizon, validation_split)
    else:
        training, held = whole, _following(schema, whole, tables, validation_data, strict)
    unseen = _for_calibration(model, held) if held.size else None
    if not unseen and keras.ops.convert_to_numpy(model.widening).any():
        warnings.warn("New weights undo calibration. Calibrate again.", stacklevel=3)
    refit = refit and validation_data is None and held.size > 0
    if verbose == "auto" and replicas.is_chief:
        _announce(model, training, held)

    rows = batch_size or max(_FEWEST_ROWS, batch_tokens // schema.horizon)
    share = _FIRST_STAGE if refit else 1
    first_steps = steps and math.ceil(share * steps)
    if steps is None and options.get("epochs") is None:
        # More time cannot help a small table, and would leave it to stop at a high learning rate.
        enough = max(FEWEST_STEPS, PASSES * training.size // rows)
        first_steps = enough if minutes else min(enough, MOST_STEPS)
    epoch = steps_per_epoch or min(EPOCH_STEPS, max(EPOCH_STEPS // 4, training.size // rows))

    def run(spans: list[Span], **settings: Any) -> Any:
        feed = RandomWindows(spans, schema.context, schema.horizon, rows, epoch, shuffle_seed)
        return fit(feed, bfloat16=bfloat16, shuffle_seed=shuffle_seed, **settings)

    def begin(logs: Any) -> None:
        """From here on the model holds these rows, even in a file that a callback saves."""
        model.trained_until = (held if held.size else training).panel.end_time(model.trained_until)

    try:
        history = run(
            [training],
            validation_data=(held, None) if held.size else None,
            steps=first_steps,
            minutes=minutes and share * minutes,
            verbose=verbose,
            callbacks=[keras.callbacks.LambdaCallback(on_train_begin=begin), *(callbacks or ())],
            **options,
        )
    except (Interrupted, DivergedError):  # The model that is kept must have honest intervals too.
        if unseen:
            HeldOut(model, unseen).calibrate()
        raise
    held_out = HeldOut(model, unseen) if unseen else None

    # As many steps as show each held-out window as often as the best weights saw the others.
    more = round(2 * history.params["best_step"] * held.size / training.size) if refit else 0
    taken = history.params["steps_taken"]
    more = min(more, steps - taken if steps else taken // 2)
    minutes_left = (
        minutes and minutes - replicas.max_over_workers(time.monotonic() - started)[0] / 60
    )
    if more > 0 and (minutes_left is None or minutes_left > 0):
        schedule = model.schedule
        model.schedule = schedule and replace(schedule, peak=schedule.peak / 2, decay=1.0)
        try:
            run([training, held], steps=more, minutes=minutes_left, verbose=0)
        except (Interrupted, DivergedError):
            if held_out:
                held_out.calibrate()
            raise
        finally:
            model.schedule, model.history = schedule, history
    if held_out:
        held_out.calibrate()
    return history


def read_weighted(schema: Schema, data: Any, sample_weight: Any, strict: bool) -> Panel:
    """Returns the series of `data`, with `sample_weight` as `Forecaster.fit` takes it."""
    tables, row_weights = weighted_tables(schema, data, sample_weight)
    panel = schema.read(tables)
    require_complete(None, panel.faults, strict)
    return panel if row_weights is None else panel.with_weights(row_weights)


def _training_panel(
    schema: Schema, tables: Tables, row_weights: np.ndarray | None, strict: bool
) -> Panel:
    panel = schema.read(tables)
    if strict:
        require_no_faults(panel)
    require_complete(None, panel.faults, strict=False)
    if not panel.history.any():
        raise ValueError(f"The table has no values of {', '.join(schema.columns.target)}.")
    return panel if row_weights is None else panel.with_weights(row_weights)


def _brought_up_to_date(schema: Schema, tables: Tables, panel: Panel) -> Schema:
    """Returns it with the flags of this table, and with no rule on targets that these break."""
    first = next(iter(tables.parts.values()))
    if any(first.attrs.get(flag) is not None for flag in FORMAT_OPTIONS):
        spelling = replace(panel.spelling, percentages=schema.spelling.percentages)
        schema = replace(schema, spelling=spelling)
    facts = target_statistics(list(map(panel.target, range(len(panel)))))
    # A floor gives the networks more inputs, so a model that has one keeps it for counts.
    floor = "counts" if schema.floor == "all" != facts["floor"] else schema.floor
    return replace(schema, counts=schema.counts and facts["counts"], floor=floor)


def _split(whole: Span, horizon: int, share: float) -> tuple[Span, Span]:
    if not 0 <= share < 1:
        raise ValueError(f"validation_split is a share from 0 to below 1, not {share}.")
    return whole.split(horizon, share) if share else (whole, replace(whole, first=whole.end))


def _for_calibration(model: "Forecaster", held: Span) -> Span:
    """Returns the held-out steps that no earlier run has seen, if there are enough of them."""
    seen = held.panel.steps_until(model.trained_until)
    unseen = replace(held, first=np.clip(seen, held.first, held.end))
    if unseen.size >= _FEWEST_HELD_OUT:
        return unseen
    if unseen.size < held.size:
        message = (
            "An earlier run has seen the held-out steps, so the intervals may be too narrow. "
            "Give later rows as validation data, or to calibrate."
        )
    else:
        message = f"Only {held.size} steps could be held out, so the intervals are a rough guess."
    warnings.warn(message, stacklevel=4)
    return held


def _following(
    schema: Schema, training: Span, table: Tables, validation: Any, strict: bool
) -> Span:
    """The validation rows, with the training rows before them as their context."""
    weights = None
    if isinstance(validation, tuple) and len(validation) in (2, 3) and validation[1] is None:
        validation, _, weights = (*validation, None)[:3]  # Keras's (x, y, sample_weight).
    later, weights = weighted_tables(schema, validation, weights)
    if weights is not None:
        weights = np.concatenate([np.ones(len(training.panel.row_is_kept), "float32"), weights])
    sides = {"training": table, "validation": later}
    joined = Tables(
        {
            f"{side} {name}".strip(): part
            for side, own in sides.items()
            for name, part in own.parts.items()
        }
    )
    panel, trained = _training_panel(schema, joined, weights, strict), training.panel
    own = pd.Index(trained.names).get_indexer(panel.names)
    last = trained.wall_times(own, training.end[own] - 1)
    first = np.where(own < 0, 0, np.rint(schema.frequency.steps(panel.anchor, last)) + 1)
    held = Span(panel, np.minimum(first.astype(int), panel.history), panel.history)
    if not held.size:
        raise ValueError("The validation table has no targets after those of the training table.")
    return held


def _announce(model: "Forecaster", training: Span, held: Span) -> None:
    facts = "; ".join(f"{label} {fact}" for label, fact in model.schema.facts().items())
    print(
        f"Found: {facts}.\nTraining {model.count_params():,} parameters on {training.size:,} steps "
        f"of {len(training.panel):,} series, validating on another {held.size:,}.",
        file=sys.stderr,
    )
