"""The simulator's time grid. Step `s` runs from `HOURS[s]` to `HOURS[s + 1]`."""

import numpy as np

STEP_H = 0.5
# Illness begins before admission.
FIRST_H = -48.0
LONGEST_STAY_H = 336.0
LONGEST_HORIZON_H = 168.0

HOURS = np.arange(FIRST_H, LONGEST_STAY_H + LONGEST_HORIZON_H + 4 * STEP_H, STEP_H)


def step_at(hour: float) -> int:
    return int((hour - FIRST_H) // STEP_H)
