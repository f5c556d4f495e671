"""The description of a forecaster's tables, which is saved and exported with the model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from kseq.tasks.forecast.data.hashing import hashed_label
from kseq.tasks.forecast.data.parsing.columns import ROLES, Columns
from kseq.tasks.forecast.data.parsing.formats import TableFormat
from kseq.tasks.forecast.data.timing.frequency import Frequency
from kseq.tasks.forecast.data.timing.holidays import Holidays
from kseq.tasks.forecast.data.timing.seasons import MAX_CONTEXT, calendar_pair, season_pair

MAX_HORIZON = 2048
DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_TAILS = (0.01, 0.025, 0.05)


@dataclass(frozen=True)
class Covariate:
    """An input column besides the target: numeric with a mean and deviation, or categorical.

    A category that is an id, or that only one row or one series had, is stored only as its hash.
    """

    name: str
    role: str
    mean: float = 0.0
    deviation: float = 1.0
    categories: tuple[str, ...] | None = None

    @property
    def is_numeric(self) -> bool:
        return self.categories is None

    @property
    def may_be_blank(self) -> bool:
        """Whether an empty cell is a category of its own, as for a day without an event."""
        return "" in (self.categories or ())

    def to_numbers(self, cells: Any) -> np.ndarray:
        """Returns parsed cells as model inputs: a category's index from 1, or 0 if it is new."""
        if self.categories is None:
            return np.asarray(cells)
        index = {label: i for i, label in enumerate(self.categories, 1)}
        ids = [index.get(label) or index.get(hashed_label(label), 0) for label in cells.categories]
        return np.asarray(np.array([*ids, index.get("", np.nan)])[cells.codes])


@dataclass(frozen=True)
class Schema:
    """The columns, frequency and window sizes of a forecaster, with statistics of its data.

    `Forecaster.for_data` builds one, and describes the attributes that are not listed here.

    Attributes:
        covariates: The columns of a model's `values` after the target: past, known and then static
            ones, with numeric columns before categorical ones in each role.
        typical: The typical magnitude of a target, used as the scale of a series without history.
        counts: Whether all targets were non-negative integers. A context of integers then gets
            quantiles that are integers too.
        floor: Which forecasts are clipped at zero if their context has no negative value: "all",
            those of "counts", or "none".
        spelling: The training table's formats, which resolve ambiguities in later tables.
        general: Whether the model needs no training, and so belongs to no table.
        max_horizon: For a general model's schema of a table, the most steps that one run gives.
        pretrained: Whether the model starts from a pretrained network.
        due: With `aggregate`, a time at which a reading is due, if each row goes to the nearest
            step from there. With `None`, it goes to the period of the calendar that it is in.
        monthly: Whether the model looks for payments: amounts that come on one day of each month.
        unit_free: Whether forecasts follow a change of units. It is false for an older model, whose
            networks read a series' size, and which takes every context for counts if `counts`.
    """

    columns: Columns
    frequency: Frequency
    horizon: int
    context: int = 1
    seasons: tuple[int, ...] = ()
    covariates: tuple[Covariate, ...] = ()
    calendar: tuple[str, ...] = ()
    holidays: Holidays | None = None
    absent: str = "missing"
    quantiles: tuple[float, ...] = DECILES
    typical: float = 1.0
    counts: bool = False
    floor: str = "none"
    spelling: TableFormat = field(default_factory=TableFormat)
    general: bool = False
    pretrained: bool = False
    aggregate: str | None = None
    due: int | None = None
    glitches: bool = True
    unit_free: bool = True
    max_horizon: int = 0
    monthly: bool = False

    def __post_init__(self) -> None:
        ordered = sorted(self.covariates, key=lambda c: (ROLES.index(c.role), not c.is_numeric))
        object.__setattr__(self, "covariates", tuple(ordered))
        for name, limit in {"horizon": MAX_HORIZON, "context": MAX_CONTEXT}.items():
            steps = getattr(self, name)
            if not isinstance(steps, int | np.integer) or not 1 <= steps <= limit:
                raise ValueError(f"{name} is a number of steps from 1 to {limit:,}, not {steps!r}.")
            object.__setattr__(self, name, int(steps))
        if not all(2 <= season <= self.context for season in self.seasons):
            raise ValueError(
                f"A season lasts from 2 steps to the context, {self.context}; got {self.seasons}."
            )
        if self.absent not in ("missing", "zero"):
            raise ValueError(f"absent is 'missing' or 'zero', not {self.absent!r}.")
        if self.aggregate not in (None, "sum", "mean", "last"):
            raise ValueError(f"aggregate is 'sum', 'mean' or 'last', not {self.aggregate!r}.")
        if not all(0.001 <= level <= 0.999 for level in self.quantiles):
            raise ValueError(f"Quantiles lie from 0.001 to 0.999; got {list(self.quantiles)}.")

    @property
    def width(self) -> int:
        """The number of columns in a model's `values`: the target and the covariates."""
        return 1 + len(self.covariates)

    @property
    def recent(self) -> int:
        """The number of past steps that the members read. Only a pretrained network reads more."""
        enough = max(8 * self.season, 2 * max(self.seasons, default=1), 32)
        return min(self.context, enough) if self.pretrained else self.context

    @property
    def season_pair(self) -> np.ndarray:
        """Two seasons, shape `(1, 2)`: the calendar's, unless others were found or given."""
        by_calendar = calendar_pair(self.frequency) if self.frequency.dated else ()
        return season_pair(by_calendar if set(self.seasons) <= set(by_calendar) else self.seasons)

    @property
    def known_columns(self) -> slice | None:
        """The known columns' places in a model's `values`, or `None` if there are none."""
        places = [i for i, column in enumerate(self.covariates, 1) if column.role == "known"]
        return slice(places[0], places[-1] + 1) if places else None

    @property
    def season(self) -> int:
        """The shortest season, or 1."""
        return min(self.seasons, default=1)

    @property
    def levels(self) -> tuple[float, ...]:
        """The quantile levels that the model learns, in symmetric pairs that form intervals."""
        levels = (*_TAILS, *DECILES, *self.quantiles)
        return tuple(sorted({round(side, 6) for level in levels for side in (level, 1 - level)}))

    @property
    def time_formats(self) -> list[str | None]:
        """The time formats to prefer if a table's times fit several, most likely first."""
        if not self.frequency.dated:
            return ["steps"]
        period = "months" if self.frequency.unit in ("month", "calendar") else "weeks"
        return [self.spelling.order, self.spelling.time_format, period, "spreadsheet"]

    def check_percentages(self, numbers: Mapping[str, np.ndarray], spelling: TableFormat) -> None:
        """Raises `ValueError` if a column gained or lost its percent sign and so changed scale.

        5% is read as 0.05, so it must not stand where the training table had 5, nor the reverse.
        """
        sizes = dict.fromkeys(self.columns.target, self.typical)
        sizes |= {c.name: np.hypot(c.mean, c.deviation) for c in self.covariates if c.is_numeric}
        for name in sorted({*spelling.percentages} ^ {*self.spelling.percentages}):
            ratio = abs(numbers[name][np.isfinite(numbers[name])]).max(initial=0) / sizes[name]
            if 0 < ratio < 0.1 if name in spelling.percentages else ratio > 10:
                now, then = ("5%", "5")[:: 1 if name in spelling.percentages else -1]
                raise ValueError(
                    f"The column {name} has numbers such as {now}, but the model was trained on "
                    f"such as {then}. Write them as in training."
                )

    def with_hashed_labels(self) -> "Schema":
        """Returns a copy with every category replaced by its hash. It reads tables as before."""
        covariates = tuple(
            replace(column, categories=tuple(map(hashed_label, column.categories)))
            if column.categories
            else column
            for column in self.covariates
        )
        return replace(self, covariates=covariates)

    def facts(self) -> dict[str, str]:
        """Returns a human-readable summary of the schema, as a mapping from label to text."""
        facts = {
            "target": ", ".join(self.columns.target) + " (counts)" * self.counts,
            "time": f"{', '.join(self.columns.time)}: a row for each {self.frequency}",
            "id": ", ".join(self.columns.id),
            "horizon": f"{self.horizon} steps",
            "context": f"{self.context} steps",
            "seasons": f"{' and '.join(map(str, self.seasons))} steps" if self.seasons else "none",
            "calendar": ", ".join(self.calendar),
            "payments": "monthly" * self.monthly,
            "holidays": self.holidays and f"{self.holidays.country}, to {self.holidays.last_year}",
            **{role: self._describe_covariates(role) for role in ("known", "past", "static")},
            "aggregate": self.aggregate,
            "absent rows": self.absent,
        }
        return {label: fact for label, fact in facts.items() if fact}

    def _describe_covariates(self, role: str) -> str:
        """Returns the names of the covariates in a role, each with its number of categories."""
        return ", ".join(
            column.name + (f" ({len(column.categories)} categories)" if column.categories else "")
            for column in self.covariates
            if column.role == role
        )

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Schema":
        # A model from before these fields must keep its outputs.
        fields = _known_fields(cls, {"glitches": False, "unit_free": False, **config})
        fields["columns"] = Columns(**_known_fields(Columns, config["columns"]))
        fields["frequency"] = Frequency(**_known_fields(Frequency, config["frequency"]))
        fields["covariates"] = tuple(
            Covariate(**_known_fields(Covariate, covariate)) for covariate in config["covariates"]
        )
        fields["spelling"] = TableFormat(**_known_fields(TableFormat, config.get("spelling", {})))
        if config["holidays"]:
            fields["holidays"] = Holidays(**_known_fields(Holidays, config["holidays"]))
        return cls(**fields)


def as_levels(quantiles: Any) -> tuple[float, ...]:
    """Returns one or several quantile levels as a sorted tuple without duplicates."""
    return tuple(sorted(set(map(float, quantiles if np.iterable(quantiles) else [quantiles]))))


def _known_fields(record_type: Any, config: dict[str, Any]) -> dict[str, Any]:
    """Returns the entries of `config` that are fields of a dataclass, with lists as tuples.

    JSON has no tuples, and keys that later releases add must be ignored.
    """
    return {
        name: tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else value
        for name, value in config.items()
        if name in record_type.__dataclass_fields__
    }
