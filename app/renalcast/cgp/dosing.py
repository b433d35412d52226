"""Treatment as the engine sees it: a dose rate of each kind that is constant between edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from renalcast.cgp.layout import Floats


class Run(NamedTuple):
    kind: int
    start_h: float
    end_h: float
    dose: float


@dataclass(frozen=True, slots=True)
class Dosing:
    """`rates[i]` holds from `edges_h[i - 1]` to `edges_h[i]`; `rates[0]`, before any edge, is 0.

    edges_h: (E,), rising. rates: (E + 1, K, 1), or (E + 1, K, N) where each path has its own.
    """

    edges_h: Floats
    rates: Floats

    @classmethod
    def from_runs(cls, runs: Sequence[Run], n_kinds: int, one_at_a_time: bool) -> "Dosing":
        """Runs never add up: where they overlap, the one that started last holds.

        With `one_at_a_time` that is so across kinds too.
        """
        edges_h = sorted({hour for run in runs for hour in (run.start_h, run.end_h)})
        row_after = {hour: row for row, hour in enumerate(edges_h, 1)}
        rates = np.zeros((len(edges_h) + 1, n_kinds, 1))
        for run in sorted(runs, key=lambda run: (run.start_h, -run.end_h, run.dose, run.kind)):
            during = rates[row_after[run.start_h] : row_after[run.end_h]]
            if one_at_a_time:
                during[:] = 0.0
            during[:, run.kind] = run.dose
        return cls(np.array(edges_h, dtype=np.float64), rates)

    def after(self, hours: Floats) -> Floats:
        """The rates just after each hour: (hours, K, 1 or N)."""
        return self.rates[self.edges_h.searchsorted(hours, "right")]

    @property
    def jumps(self) -> Floats:
        """The change of rate at each edge: (E, K, 1 or N)."""
        return self.rates[1:] - self.rates[:-1]
