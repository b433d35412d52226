"""From paths to the numbers in an answer."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from renalcast.cgp.layout import Draws
from renalcast.clinical.history import Floats
from renalcast.clinical.plans import Plan, Threshold
from renalcast.forecasts.answer import Danger, Exceedance, Numbers, Trajectory
from renalcast.forecasts.futures import Futures
from renalcast.forecasts.intake import Case, DisplayUnit


@lru_cache(maxsize=64)
def _rank_weights(count: int, levels: tuple[float, ...]) -> NDArray[np.float32]:
    """Weights on sorted draws for the mean, the median and each band's two ends: (count, ·).

    A quantile is a beta-weighted mean of the ranks near it, as in Harrell and Davis (1982) but
    narrower. One rank alone would make the bands jagged.
    """
    chances = np.array([0.5, *((1 + side * level) / 2 for level in levels for side in (-1, 1))])
    ranks = (np.arange(count)[:, None] + 0.5) / count
    log_weights = 2 * count * (chances * np.log(ranks) + (1 - chances) * np.log1p(-ranks))
    # Weights too small for a float32 would slow the product a hundredfold.
    weights = np.exp((log_weights - log_weights.max(0)).clip(-40))
    weights = np.column_stack([np.ones(count), weights])
    return np.asarray(weights / weights.sum(0), dtype=np.float32)


def statistics(draws: Draws, levels: tuple[float, ...]) -> Floats:
    """The mean, the median and each band's ends: (·, hours). Sorts draws (hours, N) in place."""
    draws.sort()
    found = (draws @ _rank_weights(draws.shape[-1], levels)).T.astype(np.float64)
    if not math.isfinite(found.sum()):
        raise FloatingPointError
    return found


def trajectory(draws: Draws, levels: tuple[float, ...], unit: DisplayUnit) -> Trajectory:
    # Adding zero turns -0.0 into 0.0.
    mean, median, *ends = (
        (statistics(draws, levels) * unit.per_unit).round(unit.digits) + 0.0
    ).tolist()
    return {
        "unit": unit.name,
        "mean": mean,
        "median": median,
        "bands": [
            {"level": level, "lower": lower, "upper": upper}
            for level, lower, upper in zip(levels, ends[::2], ends[1::2], strict=True)
        ],
    }


def exceedance(futures: Futures, plan: Plan, threshold: Threshold, hours: Floats) -> Exceedance:
    measured = futures.measured(plan, threshold.signal, hours)
    found: Exceedance = {
        "probability": chances(threshold.crossed_by(measured).mean(1)),
        "by_then": chances(futures.crossed_by(plan, threshold, hours)),
    }
    stated = threshold.stated
    return {"above": stated, **found} if threshold.above else {"below": stated, **found}


def dangers(futures: Futures, plan: Plan, case: Case, by_h: float) -> list[Danger]:
    """A signal without a recent result has an unknown chance, which is not a low one."""
    found: list[Danger] = []
    for name, signal in futures.vocabulary.signals.items():
        for above, level in ((True, signal.danger_above), (False, signal.danger_below)):
            if level is None:
                continue
            unit, probability = case.display[name], None
            stated = round(level * unit.per_unit, 4)
            if case.data_used["results"].get(name):
                threshold = Threshold(name, level, above, stated)
                (probability,) = chances(futures.crossed_by(plan, threshold, np.array([by_h])))
            danger: Danger = {"signal": name, "unit": unit.name, "probability": probability}
            found.append({**danger, "above": stated} if above else {**danger, "below": stated})
    return found


def chances(values: Floats) -> Numbers:
    numbers: Numbers = values.round(4).tolist()
    return numbers
