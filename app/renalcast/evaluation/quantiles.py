"""The quantiles that scoring asks of a forecast, and how to read them from an answer."""

import numpy as np

from renalcast.clinical.history import Floats
from renalcast.forecasts.answer import Trajectory

PERCENTS = tuple(range(5, 100, 5))
QUANTILES = [f"q{percent:02d}" for percent in PERCENTS]
LEVELS = [level / 10 for level in range(1, 10)]


def mean_and_quantiles(trajectory: Trajectory) -> Floats:
    """(hours, 1 + quantiles), from a trajectory with a band at each of `LEVELS`."""
    bands = trajectory["bands"]
    lower, upper = [band["lower"] for band in reversed(bands)], [band["upper"] for band in bands]
    return np.array([trajectory["mean"], *lower, trajectory["median"], *upper]).T
