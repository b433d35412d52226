"""The clearance response from now on, along every path at once."""

import math
from typing import NamedTuple

import numpy as np

from renalcast.cgp.compiled import compiled
from renalcast.cgp.layout import Draws, Floats, Places, single


class Solute(NamedTuple):
    """A cleared signal's level now, and its rates per hour."""

    now: Draws  # (N,)
    generation: Draws  # (N,)
    native: Draws  # (cells, N), from the cell that has just ended.
    treatments: Draws  # (K, N), at the usual dose.

    def clearance(self, cells: Places, doses: Floats) -> Draws:
        """cells: (m,). doses: (m, K, 1 or N). Returns (m, N)."""
        if doses.shape[-1] == 1:
            return self.native[cells] + single(doses[..., 0]) @ self.treatments
        return self.native[cells] + single((doses * self.treatments).sum(1))


@compiled
def balance(
    first: Draws, generation: Draws, clearances: Draws, starts_h: Floats, hours: Floats
) -> Draws:
    """Solve dC/dt = G − k·C exactly at each of the rising hours: (hours, N).

    C is `first` at the first start, and `clearances` (m, N) hold from each start to the next.
    No hour may come before the first start.
    """
    count = len(first)
    levels, closed = np.empty((len(hours), count), np.float32), np.empty(count, np.float32)
    # Over many steps, single precision's rounding would add up.
    level, hour, row = first.astype(np.float64), starts_h[0], 0
    for m, clearance in enumerate(clearances):
        end_h = starts_h[m + 1] if m + 1 < len(starts_h) else np.inf
        steady, last_step_h = generation / clearance, np.float32(0)
        while row < len(hours) and hour < end_h:
            until_h = min(hours[row], end_h)
            step_h = np.float32(until_h - hour)
            # Equal steps close an equal share of the gap to the steady state.
            if step_h and step_h != last_step_h:
                for n in range(count):
                    closed[n] = -math.expm1(-np.float64(clearance[n] * step_h))
            if step_h:
                for n in range(count):
                    level[n] += closed[n] * (steady[n] - level[n])
            if until_h == hours[row]:
                for n in range(count):
                    levels[row, n] = level[n]
                row += 1
            hour, last_step_h = until_h, step_h
    return levels
