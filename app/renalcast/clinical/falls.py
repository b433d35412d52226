"""Falls in creatinine that neither the kidneys nor the recorded dialysis can explain.

Dialysis that is missing from the record looks like recovery, which is the most dangerous way for
a forecast to be wrong. A single low result, though, is more often a diluted or mislabelled sample.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from renalcast.clinical.history import History, Series
from renalcast.clinical.kidneys import CREATININE, TYPICAL_WEIGHT_KG, URINE
from renalcast.clinical.urine import charted_until

# Charted times are loose, and blood lags the tissues.
_AFTER_DIALYSIS_H = 2.0
_OLIGURIA_ML_KG_H = 0.3
_BRISK_ML_H = 150.0
# Two assays can disagree, so results closer together than this are allowed as much of a fall.
_SHORTEST_GAP_H = 5.0
# A last result under this share of the one before may be diluted, however little urine is passed.
_DILUTED_BELOW = 0.6


@dataclass(frozen=True, slots=True)
class _Allowance:
    """How far creatinine may fall unaided: on the log scale, `noise` plus `per_hour`."""

    per_hour: float
    noise: float
    least_mg_dl: float


# 28% in 6 h, 40% in 12 h, 58% in 24 h.
_RECOVERING = _Allowance(per_hour=0.03, noise=0.15, least_mg_dl=0.8)
# Kidneys that pass little clear little, which leaves dilution: 26% in 24 h, 29% in 48 h.
_OLIGURIC = _Allowance(per_hour=0.002, noise=0.25, least_mg_dl=0.35)
# A relieved obstruction or a new transplant clears as healthy kidneys do.
_BRISK_PER_HOUR = 0.1


@dataclass(frozen=True, slots=True)
class Fall:
    """From one result to a later one, in mg/dL. Unconfirmed, the later one may be a bad sample."""

    start_h: float
    end_h: float
    start_mg_dl: float
    end_mg_dl: float
    during_oliguria: bool
    confirmed: bool


def unexplained_fall(history: History, first_h: float) -> Fall | None:
    """The latest fall since `first_h` that suggests unrecorded dialysis, followed to its end."""
    series = history.series[CREATININE].between(first_h, math.inf)
    if len(series) < 2:
        return None
    results = _Results(history, series)
    suspects = [(low, high, False) for high, low in results.too_fast()]
    # One dip that comes straight back is a bad sample. Several are the teeth of a saw.
    sawtooth = any(after[1] > before[0] for before, after in pairwise(suspects))
    suspects += [(low, high, True) for high, low in results.while_oliguric()]

    lone_latest = None
    for low, high, oliguric in sorted(suspects, reverse=True):
        if low == len(series) - 1:
            confirmed = not results.may_be_diluted(low) if oliguric else sawtooth
        else:
            confirmed = results.stays_down(high, low) or (sawtooth and not oliguric)
        if confirmed:
            return results.fall(high, results.trough(low), oliguric)
        if low == len(series) - 1:
            lone_latest = replace(results.fall(high, low, oliguric), confirmed=False)
    return lone_latest


class _Results:
    """Creatinine results as lists, with what happened in the gap before each of them."""

    def __init__(self, history: History, series: Series) -> None:
        self.hours: list[float] = series.hours.tolist()
        self.values: list[float] = series.values.tolist()
        self.treated = _treated_gaps(history, self.hours)
        self.volume = self.charted = [0.0] * len(series)
        if URINE in history.series:
            volume, charted = charted_until(history.series[URINE], series.hours)
            self.volume, self.charted = volume.tolist(), charted.tolist()
        # Output does not grow with fat, so a heavy patient's weight would make oliguria of it.
        weight_kg = min(history.patient.weight_kg or math.inf, TYPICAL_WEIGHT_KG)
        self.oliguria_ml_h = _OLIGURIA_ML_KG_H * weight_kg

    def too_fast(self) -> Iterator[tuple[int, int]]:
        for high, low in self._beyond(_RECOVERING, self.treated):
            brisk = (self._urine_ml_h(high, low) or 0) >= _BRISK_ML_H
            if not brisk or self._excess(high, low, _BRISK_PER_HOUR) > _RECOVERING.noise:
                yield high, low

    def while_oliguric(self) -> Iterator[tuple[int, int]]:
        if not self.charted[-1]:
            return
        # An hour or two of urine says little, so only a fuller gap counts as passing enough.
        passed = np.diff(self.volume, prepend=0.0)
        charted = np.diff(self.charted, prepend=0.0)
        breaks = (passed > self.oliguria_ml_h * np.maximum(charted, 3)) | self.treated
        for high, low in self._beyond(_OLIGURIC, breaks.tolist()):
            rate = self._urine_ml_h(high, low)
            if rate is not None and rate < self.oliguria_ml_h:
                yield high, low

    def stays_down(self, high: int, low: int) -> bool:
        """Whether the next result bears out the fall, rather than returning to the trend."""
        hours, values = self.hours, self.values
        expected = values[high]
        if high and values[high] < values[high - 1]:
            steps = (hours[low + 1] - hours[high]) / max(hours[high] - hours[high - 1], 6)
            expected *= (values[high] / values[high - 1]) ** steps
        return values[low + 1] <= max(1.15 * values[low], 0.8 * expected)

    def may_be_diluted(self, low: int) -> bool:
        return self.values[low] < _DILUTED_BELOW * self.values[low - 1]

    def trough(self, low: int) -> int:
        """The last result before creatinine climbs again or recorded dialysis begins."""
        lowest = self.values[low]
        for index in range(low + 1, len(self.values)):
            if self.treated[index] or self.values[index] > 1.05 * lowest:
                return index - 1
            lowest = min(lowest, self.values[index])
        return len(self.values) - 1

    def fall(self, high: int, low: int, oliguric: bool) -> Fall:
        hours, values = self.hours, self.values
        return Fall(hours[high], hours[low], values[high], values[low], oliguric, confirmed=True)

    def _beyond(self, allowed: _Allowance, breaks: list[bool]) -> Iterator[tuple[int, int]]:
        """Pairs of results that fall further than allowed, with no break between them."""
        high = None
        for index, value in enumerate(self.values):
            if high is None or breaks[index]:
                excess, high = -1.0, None
            else:
                excess = self._excess(high, index, allowed.per_hour)
                gap_h = self.hours[index] - self.hours[high]
                noise = allowed.noise + allowed.per_hour * max(_SHORTEST_GAP_H - gap_h, 0)
                large = excess > noise and self.values[high] - value >= allowed.least_mg_dl
                if large and value <= self.values[index - 1]:
                    yield high, index
            if excess <= 0 and not self._is_spike(index):
                high = index

    def _excess(self, high: int, low: int, per_hour: float) -> float:
        fall = math.log(self.values[high] / self.values[low])
        return fall - per_hour * (self.hours[low] - self.hours[high])

    def _is_spike(self, index: int) -> bool:
        """A lone high result, out of a normal level or faster than creatinine can climb."""
        if not 0 < index < len(self.values) - 1:
            return False
        before, value, after = self.values[index - 1 : index + 2]
        if value < 1.3 * before or value < 1.3 * after:
            return False
        fastest_rise = 0.2 + 0.12 * (self.hours[index] - self.hours[index - 1])
        return max(before, after) < 1.5 or value - before > fastest_rise

    def _urine_ml_h(self, high: int, low: int) -> float | None:
        """The mean rate between two results, if at least half of that time was charted."""
        charted = self.charted[low] - self.charted[high]
        if charted < max(3.0, (self.hours[low] - self.hours[high]) / 2):
            return None
        return (self.volume[low] - self.volume[high]) / charted


def _treated_gaps(history: History, hours: list[float]) -> list[bool]:
    """For each result, whether recorded dialysis touches the time since the result before."""
    starts = [run.start_h for run in history.treatments]
    ends = (run.end_h + _AFTER_DIALYSIS_H for run in history.treatments)
    latest_end = [-math.inf, *accumulate(ends, max)]
    gaps = pairwise(hours)
    return [False, *(latest_end[bisect_right(starts, hour)] > before for before, hour in gaps)]
