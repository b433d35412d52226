"""Urine as it is charted, turned into mean rates over spans that never overlap."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from renalcast.clinical.history import Flags, Floats, Series

Indices = NDArray[np.intp]

MAX_GAP_H = 24.0
# A volume charted this soon after another is a second bag from the same round.
_SAME_ROUND_H = 0.25
# Hours are floats, so a span's start can miss the end of the one before by a rounding error.
_SLACK_H = 1e-6

NO_START = "a volume with no start, and no entry in the 24 h before it to count from"
IMPLAUSIBLE = "outside the plausible range as a rate"
COVERED = "its period is covered by other entries, and is counted once"


@dataclass(frozen=True, slots=True)
class Spans:
    """`sources` holds one entry's index for each span; `left_out`, entries' indices by reason."""

    series: Series
    sources: Indices
    left_out: dict[str, Indices]


def rate_spans(
    hours: Floats,
    values: Floats,
    starts_h: Floats | None = None,
    is_rate: Flags | None = None,
    plausible: tuple[float, float] = (0.0, np.inf),
) -> Spans:
    """Spans from entries in any order: volumes (mL), or rates (mL/h) where `is_rate`.

    An entry whose start is NaN, or not before its time, counts from the entry before. With none
    in 24 h, a volume is left out and a rate stands for one hour. Volumes over one span add up
    (two drains), and a total never adds to the entries within it.
    """
    is_rate = np.zeros(len(hours), bool) if is_rate is None else is_rate
    starts_h = np.full(len(hours), np.nan) if starts_h is None else starts_h
    starts, ends = _periods(hours, starts_h, is_rate)
    rates = np.where(is_rate, values, values / (ends - starts))
    untimed = np.isnan(starts)
    implausible = ~untimed & ~((rates >= plausible[0]) & (rates <= plausible[1]))

    usable = np.flatnonzero(~untimed & ~implausible)
    usable = usable[np.lexsort((-starts[usable], ends[usable]))]
    starts, ends = starts[usable], ends[usable]
    opens_span = np.ones(len(usable), bool)
    opens_span[1:] = (np.diff(ends) > _SLACK_H) | (np.abs(np.diff(starts)) > _SLACK_H)
    span_of = opens_span.cumsum() - 1
    pooled = _pooled_rates(span_of, rates[usable], is_rate[usable])
    starts, ends = starts[opens_span], ends[opens_span]

    kept = _without_double_counts(starts, ends)
    left_out = {
        NO_START: np.flatnonzero(untimed),
        IMPLAUSIBLE: np.flatnonzero(implausible),
        COVERED: usable[~kept[span_of]],
    }
    return Spans(
        Series(ends[kept], pooled[kept], _trimmed(starts[kept], ends[kept])),
        usable[opens_span][kept],
        {reason: entries for reason, entries in left_out.items() if len(entries)},
    )


def charted_until(urine: Series, hours: Floats) -> tuple[Floats, Floats]:
    """The volume passed and the hours charted from the first span up to each of `hours`."""
    assert urine.starts_h is not None
    lengths = urine.hours - urine.starts_h
    charted = _accumulated(urine.starts_h, urine.hours, lengths, hours)
    return _accumulated(urine.starts_h, urine.hours, lengths * urine.values, hours), charted


def _accumulated(starts: Floats, ends: Floats, amounts: Floats, hours: Floats) -> Floats:
    edges = np.empty(2 * len(ends))
    edges[::2], edges[1::2] = starts, ends
    totals = np.zeros(len(edges))
    totals[1::2] = amounts
    return np.asarray(np.interp(hours, edges, totals.cumsum()))


def _periods(hours: Floats, starts_h: Floats, is_rate: Flags) -> tuple[Floats, Floats]:
    """Each entry's start (NaN where it has none) and end."""
    stated = starts_h < hours - _SLACK_H
    if stated.all():
        return starts_h, hours
    # A total charted between two hourly entries did not empty the bag.
    unstated = np.sort(hours[~stated])
    is_total = stated & (unstated.searchsorted(hours) > unstated.searchsorted(starts_h, "right"))
    rounds = np.unique(hours[~is_total])
    gaps = np.diff(rounds, prepend=-np.inf)
    is_late_bag = gaps < _SAME_ROUND_H
    is_late_bag[1:] &= ~is_late_bag[:-1]
    if not (stated | is_rate).any():
        rounds = rounds[~np.append(is_late_bag[1:], False)]

    position = rounds.searchsorted(hours).clip(max=len(rounds) - 1)
    ends = np.where(stated, hours, rounds[position])
    before = np.append(-np.inf, rounds)[position]
    fallback = np.where(is_rate, ends - 1, np.nan)
    implied = np.where(ends - before <= MAX_GAP_H + _SLACK_H, before, fallback)
    return np.where(stated, starts_h, implied), ends


def _pooled_rates(span_of: Indices, rates: Floats, is_rate: Flags) -> Floats:
    """Volumes over one span add up. Rates restate the same urine, so they are averaged."""
    volumes = np.bincount(span_of, ~is_rate)
    summed = np.bincount(span_of, rates * ~is_rate)
    return np.where(volumes > 0, summed, np.bincount(span_of, rates) / np.bincount(span_of))


def _without_double_counts(starts: Floats, ends: Floats) -> Flags:
    """Which spans to keep: the finest, unless they chart less than half of a total around them.

    Spans are distinct, and ordered by end and then by length.
    """
    is_total = _holds_another(starts)
    kept = ~is_total
    if kept.all():
        return kept
    fine_starts, fine_ends = _trimmed(starts[kept], ends[kept]), ends[kept]
    charted = _accumulated(
        fine_starts, fine_ends, fine_ends - fine_starts, np.stack([starts, ends])
    )
    sparse = np.flatnonzero(is_total & (charted[1] - charted[0] < (ends - starts) / 2))
    sparse = sparse[~_holds_another(starts[sparse])]
    next_total = ends[sparse].searchsorted(ends - _SLACK_H)
    kept &= starts < np.append(starts[sparse], np.inf)[next_total] - _SLACK_H
    kept[sparse] = True
    return kept


def _holds_another(starts: Floats) -> Flags:
    holds = np.zeros(len(starts), bool)
    holds[1:] = np.maximum.accumulate(starts)[:-1] >= starts[1:] - _SLACK_H
    return holds


def _trimmed(starts: Floats, ends: Floats) -> Floats:
    """Starts moved up to the end of the span before, where the two overlap."""
    return starts.clip(min=np.append(-np.inf, ends)[:-1])
