"""The stages of a forecaster's `fit`: hold out, train, learn the held-out steps too, calibrate."""

import math
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kseq.data.series import Schema
from kseq.data.series.table import Tables, as_tables
from kseq.data.series.windows import HELD_OUT_SHARE, RandomWindows, Span
from kseq.models.held_out import HeldOut
from kseq.training import DivergedError, Interrupted
from kseq.training.replicas import replicas_of

if TYPE_CHECKING:
    from kseq.models.forecaster import Forecaster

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
    strict: bool = False,
    steps: int | None = None,
    minutes: float | None = None,
    steps_per_epoch: int | None = None,
    batch_size: int | None = None,
    batch_tokens: int = BATCH_TARGETS,
    shuffle: bool = True,
    shuffle_seed: int = 0,
    bfloat16: bool = False,
    verbose: int | str = "auto",
    **options: Any,
) -> Any:
    """`fit` is `TaskModel.fit`, and `Forecaster.fit` describes the rest."""
    if not shuffle:
        raise ValueError("A forecaster draws its windows at random, so shuffle cannot be False.")
    started, schema, replicas = time.monotonic(), model.schema, replicas_of(model)
    training, held = _hold_out(schema, table, validation_data, validation_split, strict)
    if (held.first < held.panel.steps_until(model.trained_until)).any() and held.size:
        warnings.warn(
            "An earlier run has seen some of the held-out steps, so the intervals may be too "
            "narrow. Give later rows as validation data, or to calibrate.",
            stacklevel=3,
        )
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

    def finish(held_out: HeldOut | None) -> None:
        if held_out:
            held_out.calibrate()
        model.trained_until = (held if held.size else training).panel.latest(model.trained_until)

    try:
        history = run(
            [training],
            validation_data=(held, None) if held.size else None,
            steps=first_steps,
            minutes=minutes and share * minutes,
            verbose=verbose,
            **options,
        )
    except (Interrupted, DivergedError):  # The model that is kept must have honest intervals too.
        finish(HeldOut(model, held) if held.size else None)
        raise
    held_out = HeldOut(model, held) if held.size else None

    # As many steps as show each held-out window as often as the best weights saw the others.
    more = round(2 * history.params["best_step"] * held.size / training.size) if refit else 0
    taken = history.params["steps_taken"]
    more = min(more, steps - taken if steps else taken // 2)
    minutes_left = minutes and minutes - replicas.highest(time.monotonic() - started)[0] / 60
    if more > 0 and (minutes_left is None or minutes_left > 0):
        schedule = model.schedule
        model.schedule = schedule and replace(schedule, peak=schedule.peak / 2, decay=1.0)
        try:
            run([training, held], steps=more, minutes=minutes_left, verbose=0)
        except (Interrupted, DivergedError):
            finish(held_out)
            raise
        finally:
            model.schedule, model.history = schedule, history
    finish(held_out)
    return history


def _hold_out(
    schema: Schema, data: Any, validation: Any, share: float, strict: bool
) -> tuple[Span, Span]:
    if not 0 <= share < 1:
        raise ValueError(f"validation_split is a share from 0 to below 1, not {share}.")
    table = as_tables(data, schema.columns.names)
    whole = Span.whole(schema.panel(table, strict=strict))
    if not whole.size:
        raise ValueError(f"The table has no values of {', '.join(schema.columns.target)}.")
    if validation is not None:
        training, held = whole, _following(schema, whole, table, validation, strict)
    elif share:
        training, held = whole.split(schema.horizon, share)
    else:
        return whole, replace(whole, first=whole.end)
    if held.size < _FEWEST_HELD_OUT:
        message = f"Only {held.size} steps could be held out, so the intervals are a rough guess."
        warnings.warn(message, stacklevel=4)
    return training, held


def _following(
    schema: Schema, training: Span, table: Tables, validation: Any, strict: bool
) -> Span:
    """The validation rows, with the training rows before them as their context."""
    sides = {"training": table, "validation": as_tables(validation, schema.columns.names)}
    joined = Tables(
        {
            f"{side} {name}".strip(): part
            for side, own in sides.items()
            for name, part in own.parts.items()
        }
    )
    panel, trained = schema.panel(joined, strict=strict), training.panel
    own = pd.Index(trained.names).get_indexer(panel.names)
    last = trained.wall(own, training.end[own] - 1)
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
