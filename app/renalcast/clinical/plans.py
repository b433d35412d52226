"""What is to be done from `as_of` on. Times are hours from `as_of`."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from renalcast.clinical.history import Treatment


@dataclass(frozen=True, slots=True)
class Threshold:
    """A level in the signal's own unit. `stated` is the same level in the caller's unit."""

    signal: str
    level: float
    above: bool
    stated: float

    def crossed_by(self, values: NDArray[np.floating]) -> NDArray[np.bool_]:
        return values > self.level if self.above else values < self.level


@dataclass(frozen=True, slots=True)
class Rule:
    """Check a signal on a schedule, and act when the result is beyond a threshold.

    `then` is timed from the check (an infinite `end_h` is "throughout"); None stops treatment.
    """

    every_h: float
    first_check_h: float
    min_gap_h: float
    condition: Threshold
    then: Treatment | None


@dataclass(frozen=True, slots=True)
class Plan:
    """Treatments with repeats written out, ordered by start and cut at the horizon."""

    # Plans that differ only in name are equal, and so are followed once.
    name: str = field(compare=False)
    treatments: tuple[Treatment, ...] = ()
    rules: tuple[Rule, ...] = ()
    # Treat as the doctors in the training data did.
    usual_care: bool = False

    @property
    def is_adaptive(self) -> bool:
        """Whether its treatment depends on results."""
        return bool(self.rules) or self.usual_care
