"""Whether results have stopped falling where forecasts put them, by Page's cumulative sums.

A sum, and not a mean over a window, because a shifted assay shows only briefly: once a patient's
history holds shifted results, the forecasts follow them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from scipy.special import ndtri

from renalcast.audit.monitoring_store import Score

# A flag stays up until this many results have followed the run that raised it.
WATCHED_RESULTS = 1_000
# One patient whom the model cannot follow is not drift.
MIN_PATIENTS = 10


@dataclass(frozen=True, slots=True)
class _Test:
    finding: str
    # What a result of this rank adds to the sum. It is negative on average while all is well.
    evidence: Callable[[float], float]
    threshold: float


_TESTS = (
    _Test("results ran higher than forecast", lambda rank: ndtri(rank) - 0.6, 10.0),
    _Test("results ran lower than forecast", lambda rank: -ndtri(rank) - 0.6, 10.0),
    _Test("results fell outside the 90% band", lambda rank: (abs(rank - 0.5) > 0.46) - 0.33, 8.0),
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
    """`scores` are in time order. Only next results count: doctors act on those in between."""
    watched = [score for score in scores[-WATCHED_RESULTS:] if score.is_next]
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


def _runs(scores: Sequence[Score], test: _Test) -> Iterator[Sequence[Score]]:
    """Each stretch over which the sum climbed from zero past the threshold, up to its peak."""
    total = peak = 0.0
    first = last = 0
    for position, score in enumerate(scores):
        total += test.evidence(score.rank)
        if total > peak:
            peak, last = total, position
        if total <= 0 or position == len(scores) - 1:
            if peak >= test.threshold:
                yield scores[first : last + 1]
            total, peak, first = 0.0, 0.0, position + 1
