"""Whether results have stopped falling where forecasts put them, by Page's cumulative sums.

A sum, and not a mean over a window, because a shifted assay shows only briefly: once a patient's
history holds shifted results, the forecasts follow them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from scipy.special import ndtri

from renalcast.audit.monitoring.store import Score

# The latest results are watched, and the days before them, so that a flag outlasts a busy weekend.
LATEST_RESULTS = 1_000
WATCHED_BEFORE = timedelta(days=14)
MAX_WATCHED_RESULTS = 5_000
# One patient whom the model cannot follow is not drift.
MIN_PATIENTS = 10
# Injury that is still to show makes results run high early in a stay. A wave of admissions
# would otherwise pass for drift, and hide an assay that has shifted down.
EARLY_H = 60.0
_THRESHOLD = 10.0


def in_90_band(rank: float) -> bool:
    return 0.05 <= rank <= 0.95


@dataclass(frozen=True, slots=True)
class _Test:
    finding: str
    surprise: Callable[[float], float]
    # More than the average surprise while all is well, so that the sum then stays near zero.
    allowance: float
    early_allowance: float

    def evidence(self, score: Score) -> float:
        is_early = score.history_h < EARLY_H
        return self.surprise(score.rank) - (self.early_allowance if is_early else self.allowance)


_TESTS = (
    _Test("results ran higher than forecast", ndtri, 0.6, 1.0),
    _Test("results ran lower than forecast", lambda rank: -ndtri(rank), 0.6, 0.45),
    _Test("results fell outside the 90% band", lambda rank: not in_90_band(rank), 0.33, 0.5),
)


@dataclass(frozen=True, slots=True)
class Alarm:
    finding: str
    # None where the run is in all callers' results together.
    caller: str | None
    first: datetime
    last: datetime
    results: int
    patients: int


def alarms(scores: Sequence[Score]) -> list[Alarm]:
    """Only next results count: doctors act on those in between."""
    watched = [score for score in _watched(scores) if score.is_next]
    streams: dict[str | None, list[Score]] = {None: watched}
    for score in watched:
        if score.caller:
            streams.setdefault(score.caller, []).append(score)
    return [
        Alarm(test.finding, caller, run[0].time, run[-1].time, len(run), patients)
        for caller, stream in streams.items()
        if caller is None or len(stream) < len(watched)
        for test in _TESTS
        for run in _runs(stream, test)
        if (patients := len({score.patient for score in run})) >= MIN_PATIENTS
    ]


def latest_arrivals(scores: Sequence[Score], count: int) -> list[Score]:
    return sorted(scores, key=lambda score: score.result_record)[-count:]


def _watched(scores: Sequence[Score]) -> list[Score]:
    if not scores:
        return []
    arrivals = latest_arrivals(scores, MAX_WATCHED_RESULTS)
    earliest = min(score.time for score in arrivals[-LATEST_RESULTS:])
    watched = (score for score in arrivals if earliest - score.time <= WATCHED_BEFORE)
    return sorted(watched, key=lambda score: (score.time, score.result))


def _runs(scores: Sequence[Score], test: _Test) -> Iterator[Sequence[Score]]:
    """Each stretch over which the sum climbed from zero past the threshold, up to its peak."""
    total = peak = 0.0
    first = last = 0
    for position, score in enumerate(scores):
        total += test.evidence(score)
        if total > peak:
            peak, last = total, position
        if total <= 0 or position == len(scores) - 1:
            if peak >= _THRESHOLD:
                yield scores[first : last + 1]
            total, peak, first = 0.0, 0.0, position + 1
