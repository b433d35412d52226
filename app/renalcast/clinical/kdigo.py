"""Today's stage of acute kidney injury, by the KDIGO 2012 criteria."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import numpy as np

from renalcast.clinical.history import History, Series
from renalcast.clinical.kidneys import CREATININE, URINE
from renalcast.clinical.urine import charted_until

_WEEK_H = 168.0
_YEAR_H = 365 * 24.0
_SLACK_H = 1e-6
# Creatinine is still climbing back for this long after dialysis.
_TROUGH_H = 48.0
# Urine is staged up to its last entry, which may be a shift old.
_URINE_FRESH_H = 12.0
_UNCHARTED_H = 0.1
# Stage, hours, and the mean output in mL/kg/h that they must be under.
_URINE_CRITERIA = ((3, 24.0, 0.3), (2, 12.0, 0.5), (1, 6.0, 0.5))
_RATIO_CRITERIA = ((3, 3.0), (2, 2.0), (1, 1.5))

Say = Callable[[float], str]


@dataclass(frozen=True, slots=True)
class BaselineCreatinine:
    mg_dl: float
    method: str


@dataclass(frozen=True, slots=True)
class Staging:
    """`stage` is 0 to 3, or None where it cannot be assessed."""

    stage: int | None
    reason: str
    baseline: BaselineCreatinine | None


def stage_aki(history: History, say: Say = "{:.2f} mg/dL".format) -> Staging:
    """The stage at hour 0 of a history with nothing after it. `say` words a creatinine."""
    if history.patient.esrd:
        return Staging(None, "AKI is not staged in ESRD.", None)
    creatinine = history.series.get(CREATININE)
    earlier = _undialysed(creatinine, history) if creatinine else None
    baseline = _baseline(history, earlier, creatinine)

    since_h = history.treatments_known_since_h
    if any(run.end_h >= -_WEEK_H for run in history.treatments):
        return Staging(3, "Dialysis in the past 7 days is stage 3 at any creatinine.", baseline)
    if since_h is not None and since_h >= -_WEEK_H:
        return Staging(3, "Dialysis, given at unknown times, is stage 3.", baseline)

    by_urine = _urine_stage(history)
    if not creatinine or earlier is None or baseline is None:
        if by_urine:
            return Staging(*by_urine, baseline)
        return Staging(None, "Not assessable without a creatinine and a baseline for it.", baseline)
    by_creatinine = _creatinine_stage(creatinine, earlier, baseline.mg_dl, say)
    worse = by_urine if by_urine and by_urine[0] > by_creatinine[0] else by_creatinine
    return Staging(*worse, baseline)


def _undialysed(creatinine: Series, history: History) -> Series:
    """The results before the latest, without those that dialysis had lowered."""
    hours, values = creatinine.hours, creatinine.values
    kept = hours < hours[-1]
    if history.treatments:
        starts = np.array([run.start_h for run in history.treatments])
        lowered_until = np.array([-math.inf, *(run.end_h for run in history.treatments)])
        kept &= hours > np.maximum.accumulate(lowered_until)[starts.searchsorted(hours)] + _TROUGH_H
    return Series(hours[kept], values[kept])


def _baseline(
    history: History, earlier: Series | None, creatinine: Series | None
) -> BaselineCreatinine | None:
    if history.patient.baseline_creatinine_mg_dl is not None:
        return BaselineCreatinine(history.patient.baseline_creatinine_mg_dl, "as stated")
    if not earlier or not creatinine:
        return None
    last_h = creatinine.hours[-1]
    if week := earlier.between(last_h - _WEEK_H - _SLACK_H, last_h):
        method = "lowest of the 7 days before the latest result, off dialysis"
        return BaselineCreatinine(float(week.values.min()), method)
    if year := earlier.between(last_h - _YEAR_H, last_h):
        method = "median of the year before the latest result, off dialysis"
        return BaselineCreatinine(median(year.values.tolist()), method)
    return None


def _creatinine_stage(
    creatinine: Series, earlier: Series, baseline: float, say: Say
) -> tuple[int, str]:
    last_h, latest = creatinine.hours[-1], float(creatinine.values[-1])
    two_days = earlier.between(last_h - 48 - _SLACK_H, last_h)
    # Rounded, since 26.5 and 353.6 µmol/L fall just short of 0.3 and 4.0 mg/dL.
    rise = round(latest - float(two_days.values.min(initial=latest)), 2)
    ratio = round(latest / baseline, 3)
    by_ratio = next((stage for stage, least in _RATIO_CRITERIA if ratio >= least), 0)

    # Rounded down, so that 1.96 times is not called 2.0 times beside stage 1.
    times = f"{math.floor(ratio * 10) / 10:.1f} times the baseline of {say(baseline)}"
    if not by_ratio and rise < 0.3:
        return 0, f"Creatinine is {say(latest)}, {times}, and no criterion is met."
    evidence = times if by_ratio else f"up {say(rise)} within 48 h"
    if by_ratio < 3 and round(latest, 2) >= 4:
        return 3, f"Creatinine is {say(latest)}, {evidence}, and has reached {say(4.0)}."
    return max(by_ratio, 1), f"Creatinine is {say(latest)}, {evidence}."


def _urine_stage(history: History) -> tuple[int, str] | None:
    """The worst criterion met by the mean of a fully charted window that ends at the last entry."""
    urine = history.series.get(URINE)
    if not urine or urine.hours[-1] < -_URINE_FRESH_H:
        return None
    lengths = np.array([0.0, *(hours for _, hours, _ in _URINE_CRITERIA)])
    volumes, charted = charted_until(urine, urine.hours[-1] - lengths)
    mean_ml_h = {
        length: (volumes[0] - volume) / (charted[0] - hours)
        for length, volume, hours in zip(lengths[1:], volumes[1:], charted[1:], strict=True)
        if charted[0] - hours >= length - _UNCHARTED_H
    }
    if mean_ml_h.get(12.0, math.inf) < 1e-6:
        return 3, "No urine was passed for 12 h."
    weight_kg = history.patient.weight_kg
    for stage, hours, limit in _URINE_CRITERIA:
        if weight_kg and hours in mean_ml_h and round(mean_ml_h[hours] / weight_kg, 6) < limit:
            output = f"{mean_ml_h[hours] / weight_kg:.2f} mL/kg/h over {hours:g} h"
            return stage, f"Urine output averaged {output}, under {limit}."
    return None
