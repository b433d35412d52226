"""A request as it was understood."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from renalcast.clinical.falls import Fall
from renalcast.clinical.history import Floats, History, Series, Treatment
from renalcast.clinical.plans import Plan, Threshold
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.forecasts.answer import DataUsed, Ignored, ScheduledTreatment


@dataclass(frozen=True, slots=True)
class DisplayUnit:
    """The caller's unit for a signal. A value in the model's unit times `per_unit` is in it."""

    name: str
    per_unit: float = 1.0

    @property
    def digits(self) -> int:
        """The decimals of an answer's curves."""
        return 4 if self.per_unit >= 1 else 6

    def number(self, value: float) -> str:
        """A value in the model's unit, to the precision that a clinician would say it."""
        shown = value * self.per_unit
        digits = 0 if self.per_unit > 20 or abs(shown) >= 20 else 3 if self.per_unit < 0.1 else 1
        return f"{round(shown, digits) + 0.0:.{digits}f}"

    def say(self, value: float) -> str:
        return f"{self.number(value)} {self.name}"


@dataclass(frozen=True, slots=True)
class ResultPaths:
    """Where in the request each result of a series came from."""

    indices: Sequence[int]

    def __getitem__(self, position: int) -> str:
        return measurement_path(self.indices[position])


def measurement_path(index: int) -> str:
    return f"history.measurements[{index}]"


@dataclass(frozen=True, slots=True)
class Result:
    hour: float
    value: float


@dataclass(frozen=True, slots=True)
class Case:
    """Hours count from `as_of`, and values are in the model's units."""

    vocabulary: Vocabulary
    as_of: datetime
    # Every usable result up to `as_of`, however old.
    history: History
    paths: Mapping[str, ResultPaths]
    # The treatments under way at `as_of`. In `history` they look like those that end then.
    running: tuple[Treatment, ...]
    plans: tuple[Plan, ...]
    schedules: tuple[list[ScheduledTreatment], ...]
    hours: Floats
    levels: tuple[float, ...]
    signals: tuple[str, ...]
    thresholds: tuple[Threshold, ...]
    display: Mapping[str, DisplayUnit]
    ignored: list[Ignored]
    data_used: DataUsed
    # A sign of unrecorded dialysis. If confirmed, `history` knows treatments from its end only.
    unexplained_fall: Fall | None
    # The caller's own `treatments_known_since`.
    stated_known_since_h: float | None
    # In mmol/L, even if the model has no use for it or it was left out as too high.
    latest_potassium: Result | None
    # Signals whose newest entry could not be used.
    newest_left_out: tuple[str, ...]
    # The main signal's series as it was sent, if the model set its latest result aside.
    before_doubt: Series | None = None
