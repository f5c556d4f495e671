"""All that a forecaster knows of its tables. It is saved and exported with the model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from kseq.data.incomplete import require_complete
from kseq.tasks.forecast.data.columns import ROLES, Columns
from kseq.tasks.forecast.data.frequency import Frequency
from kseq.tasks.forecast.data.grid import lay_out
from kseq.tasks.forecast.data.hashing import hashed_label
from kseq.tasks.forecast.data.holidays import Holidays
from kseq.tasks.forecast.data.panel import Panel
from kseq.tasks.forecast.data.rows import Rows
from kseq.tasks.forecast.data.seasons import MAX_CONTEXT
from kseq.tasks.forecast.data.spelling import Spelling
from kseq.tasks.forecast.data.table import as_tables

MAX_HORIZON = 2048
DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_TAILS = (0.01, 0.025, 0.05)


@dataclass(frozen=True)
class Covariate:
    """A column beside the target: numbers, with their mean and deviation, or `categories`.

    A category that is an id, or that only one row or one series had, is kept only as its hash.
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
        """Whether an empty cell is a category, as in a column of events on an ordinary day."""
        return "" in (self.categories or ())

    def numbers(self, cells: Any) -> np.ndarray:
        """As a model takes them: a category is its place from 1, or 0 if it is a new one."""
        if self.categories is None:
            return np.asarray(cells)
        known = {label: place for place, label in enumerate(self.categories, 1)}
        places = [
            known.get(label) or known.get(hashed_label(label), 0) for label in cells.categories
        ]
        return np.asarray(np.array([*places, known.get("", np.nan)])[cells.codes])


@dataclass(frozen=True)
class Schema:
    """`Forecaster.for_data` makes one, and describes most of its attributes.

    Attributes:
        covariates: The columns of a model's `values`, after the target: past, known and
            static ones, each with its numbers before its categories.
        typical: The usual size of a target, which stands in when a series has no history.
        counts: Whether all targets were whole and not negative. Quantiles are then whole too.
        floor: Which forecasts stop at zero, if their context has nothing negative: "all",
            those of "counts", or "none".
        spelling: That of the training table, which settles what a later table leaves open.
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
    spelling: Spelling = field(default_factory=Spelling)

    def __post_init__(self) -> None:
        ordered = sorted(
            self.covariates, key=lambda one: (ROLES.index(one.role), not one.is_numeric)
        )
        object.__setattr__(self, "covariates", tuple(ordered))
        for name, most in {"horizon": MAX_HORIZON, "context": MAX_CONTEXT}.items():
            steps = getattr(self, name)
            if not isinstance(steps, int | np.integer) or not 1 <= steps <= most:
                raise ValueError(f"{name} is a number of steps from 1 to {most:,}, not {steps!r}.")
            object.__setattr__(self, name, int(steps))
        if not all(2 <= season <= self.context for season in self.seasons):
            raise ValueError(
                f"A season lasts from 2 steps to the context, {self.context}; got {self.seasons}."
            )
        if self.absent not in ("missing", "zero"):
            raise ValueError(f"absent is 'missing' or 'zero', not {self.absent!r}.")
        if not all(0.001 <= level <= 0.999 for level in self.quantiles):
            raise ValueError(f"Quantiles lie from 0.001 to 0.999; got {list(self.quantiles)}.")

    @property
    def width(self) -> int:
        return 1 + len(self.covariates)

    @property
    def season(self) -> int:
        """The shortest season, or 1."""
        return min(self.seasons, default=1)

    @property
    def levels(self) -> tuple[float, ...]:
        """The quantiles that the model learns. Each has its mirror image, to form an interval."""
        wanted = (*_TAILS, *DECILES, *self.quantiles)
        return tuple(sorted({round(side, 6) for level in wanted for side in (level, 1 - level)}))

    @property
    def time_formats(self) -> list[str | None]:
        """Those to expect of a table whose times fit several, with the likeliest first."""
        if not self.frequency.dated:
            return ["steps"]
        period = "months" if self.frequency.unit == "month" else "weeks"
        return [self.spelling.order, self.spelling.time_format, period, "spreadsheet"]

    def check_percentages(self, numbers: Mapping[str, np.ndarray], spelling: Spelling) -> None:
        """5% is 0.05, so a column that has the sign only now, or only had it, must not mean 5."""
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

    def panel(self, data: Any, *, forecasting: bool = False, strict: bool = True) -> Panel:
        """Returns the series of a table, a file or arrays. A fault is an error if `strict`."""
        panel = self.read(data, forecasting=forecasting)
        return require_complete(panel, panel.faults, strict)

    def read(self, data: Any, *, forecasting: bool = False) -> Panel:
        """Returns the sound series of `data`. The caller must report the panel's `faults`."""
        labelled = [covariate.name for covariate in self.covariates if not covariate.is_numeric]
        tables = as_tables(data, self.columns.names)
        return lay_out(Rows(tables, self.columns, labelled, self), self, forecasting)

    def with_hashed_labels(self) -> "Schema":
        """Returns it with every category as its hash. It reads all tables as before."""
        covariates = tuple(
            replace(column, categories=tuple(map(hashed_label, column.categories)))
            if column.categories
            else column
            for column in self.covariates
        )
        return replace(self, covariates=covariates)

    def facts(self) -> dict[str, str]:
        """Labelled, for people."""
        facts = {
            "target": ", ".join(self.columns.target) + " (counts)" * self.counts,
            "time": f"{', '.join(self.columns.time)}: a row for each {self.frequency}",
            "id": ", ".join(self.columns.id),
            "horizon": f"{self.horizon} steps",
            "context": f"{self.context} steps",
            "seasons": f"{' and '.join(map(str, self.seasons))} steps" if self.seasons else "none",
            "calendar": ", ".join(self.calendar),
            "holidays": self.holidays and f"{self.holidays.country}, to {self.holidays.last_year}",
            **{role: self._listed(role) for role in ("known", "past", "static")},
            "absent rows": self.absent,
        }
        return {label: fact for label, fact in facts.items() if fact}

    def _listed(self, role: str) -> str:
        return ", ".join(
            one.name + (f" ({len(one.categories)} categories)" if one.categories else "")
            for one in self.covariates
            if one.role == role
        )

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Schema":
        fields = _known_fields(cls, config)
        fields["columns"] = Columns(**_known_fields(Columns, config["columns"]))
        fields["frequency"] = Frequency(**config["frequency"])
        fields["covariates"] = tuple(
            Covariate(**_known_fields(Covariate, one)) for one in config["covariates"]
        )
        fields["spelling"] = Spelling(**_known_fields(Spelling, config.get("spelling", {})))
        if config["holidays"]:
            fields["holidays"] = Holidays(**_known_fields(Holidays, config["holidays"]))
        return cls(**fields)


def as_levels(quantiles: Any) -> tuple[float, ...]:
    return tuple(sorted(set(map(float, quantiles if np.iterable(quantiles) else [quantiles]))))


def _known_fields(kind: Any, config: dict[str, Any]) -> dict[str, Any]:
    """JSON has no tuples, and a reader must pass over the keys of later releases."""
    return {
        name: tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else value
        for name, value in config.items()
        if name in kind.__dataclass_fields__
    }
