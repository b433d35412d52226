"""A patient's record. Times are hours from one origin; values are in each signal's own unit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

MAX_AGE_YEARS = 125
MIN_ADULT_KG, MAX_WEIGHT_KG = 20, 500


@dataclass(frozen=True, slots=True)
class Patient:
    """What is known of the person. None is unknown."""

    age_years: float | None = None
    sex: Literal["female", "male"] | None = None
    weight_kg: float | None = None
    esrd: bool | None = None
    baseline_creatinine_mg_dl: float | None = None
    # Numbers that a site's own recipe reads, by name.
    covariates: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Series:
    """One signal's results in time order.

    A collected signal (urine) holds the mean rate from each of `starts_h` to each of `hours`,
    in spans that never overlap. Time between spans is uncharted, not zero.
    """

    hours: Floats
    values: Floats
    starts_h: Floats | None = None

    def __len__(self) -> int:
        return len(self.hours)

    def between(self, first_h: float, last_h: float) -> "Series":
        """The results from `first_h` to `last_h`, both included."""
        kept = slice(self.hours.searchsorted(first_h), self.hours.searchsorted(last_h, "right"))
        starts_h = None if self.starts_h is None else self.starts_h[kept]
        return Series(self.hours[kept], self.values[kept], starts_h)

    def without(self, indices: list[int]) -> "Series":
        starts_h = None if self.starts_h is None else np.delete(self.starts_h, indices)
        return Series(np.delete(self.hours, indices), np.delete(self.values, indices), starts_h)

    def counted_from(self, origin_h: float) -> "Series":
        starts_h = None if self.starts_h is None else self.starts_h - origin_h
        return Series(self.hours - origin_h, self.values, starts_h)


@dataclass(frozen=True, slots=True)
class Treatment:
    """One run of one kind. `intensity` is in the unit of that kind's intensity field."""

    kind: str
    start_h: float
    end_h: float
    intensity: float | None = None


@dataclass(frozen=True, slots=True)
class History:
    """Results and treatments. For a forecast the origin is `as_of`, and nothing lies after it.

    `series` has no empty entries. `treatments` are ordered by start and may overlap; one that is
    still running at the origin ends at 0.
    """

    patient: Patient
    series: Mapping[str, Series]
    treatments: tuple[Treatment, ...] = ()
    admitted_h: float | None = None
    # The patient was treated before this, at unknown times.
    treatments_known_since_h: float | None = None
    # If earlier, collected signals count from here: dialysis that is only suspected hides no urine.
    collected_since_h: float | None = None

    def as_of(self, hour: float) -> "History":
        """What was known at `hour`, with that hour as the origin."""
        known = {name: series.between(-np.inf, hour) for name, series in self.series.items()}
        since_h = self.treatments_known_since_h
        return History(
            patient=self.patient,
            series={name: series.counted_from(hour) for name, series in known.items() if series},
            treatments=tuple(
                replace(run, start_h=run.start_h - hour, end_h=min(run.end_h - hour, 0.0))
                for run in self.treatments
                if run.start_h <= hour
            ),
            admitted_h=None if self.admitted_h is None else self.admitted_h - hour,
            treatments_known_since_h=None if since_h is None else min(since_h - hour, 0.0),
        )
