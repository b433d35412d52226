"""Procedures as dialysis: runs with known times, and stretches in which the times are unknown.

No length is ever assumed. A record that cannot be timed marks how late it may have run.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from itertools import accumulate

from renalcast.clinical.vocabulary import TreatmentKind, Vocabulary
from renalcast.fhir.elements import DAY, HOUR, Moment, part, read_moment, read_period, status_of
from renalcast.fhir.entries import Entry
from renalcast.fhir.omissions import AFTER_AS_OF, Omission

NOT_GIVEN = ("preparation", "not-done", "entered-in-error")
_GIVEN = ("completed", "in-progress", "stopped", "on-hold")
# For a kind that comes in sessions, where the model states no limit of its own.
_LONGEST_SESSION_H = 24.0
# CRRT that has been "in progress" for longer than this was never closed.
_LONGEST_OPEN_CRRT = 60 * DAY
# A code for a whole course of dialysis may be dated this long before the first run.
_COURSE_LEAD = 2 * DAY


@dataclass(slots=True)
class Procedure:
    """One dialysis record as charted."""

    entry: Entry
    kind: str | None
    start: Moment | None
    end: Moment | None
    # The bounds of its Encounter, in epoch seconds.
    visit: tuple[float, float]
    # Why its times cannot be trusted, whatever they are.
    doubt: str | None = None

    @property
    def is_running(self) -> bool:
        return self.end is None and status_of(self.entry.resource) == "in-progress"


@dataclass(slots=True)
class Run:
    entry: Entry
    kind: str
    start: datetime
    # None: still running.
    end: datetime | None

    @property
    def is_unconfirmed(self) -> bool:
        return status_of(self.entry.resource) not in _GIVEN


@dataclass(slots=True)
class Untimed:
    """Dialysis was given at some time from `first` to `last` (epoch seconds; either infinite)."""

    procedure: Procedure
    reason: str
    first: float
    last: float


@dataclass(slots=True)
class Dialysis:
    runs: list[Run] = field(default_factory=list)
    untimed: list[Untimed] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)


def read_procedure(entry: Entry, visit: tuple[float, float], zone: tzinfo) -> Procedure:
    assert entry.concept is not None
    resource = entry.resource
    start, end = read_period(resource.get("performedPeriod"), zone)
    start = start or read_moment(resource.get("performedDateTime"), zone)
    if entry.concept.billed and start and not _is_timed_period(start, end):
        # Billing systems fill the time of day with midnight.
        start, end = _whole_day(start), end and _whole_day(end)
    doubt = entry.doubt
    if end is None and "end" in part(resource.get("performedPeriod")):
        doubt = "its end is not a readable time"
    return Procedure(entry, entry.concept.subject, start, end, visit, doubt)


def _is_timed_period(start: Moment, end: Moment | None) -> bool:
    times = [moment.exact for moment in (start, end) if moment and moment.exact]
    return len(times) == 2 and any(time.hour or time.minute for time in times)


def _whole_day(moment: Moment) -> Moment:
    if moment.exact is None:
        return moment
    midnight = moment.exact.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    return Moment(midnight, midnight + DAY)


def longest_hours(kind: TreatmentKind) -> float:
    return kind.max_hours or (math.inf if kind.continuous else _LONGEST_SESSION_H)


def longest_runs(vocabulary: Vocabulary) -> dict[str, float]:
    """The seconds that one run of each of a model's kinds can last."""
    return {name: HOUR * longest_hours(kind) for name, kind in vocabulary.treatments.items()}


def dialysis_until(
    now: float, procedures: list[Procedure], longest: Mapping[str, float]
) -> Dialysis:
    """What the records say was given up to `now`."""
    dialysis, untimed = Dialysis(), []
    begun = []
    for procedure in procedures:
        if _earliest(procedure) > now:
            dialysis.omissions.append(Omission(procedure.entry, AFTER_AS_OF))
        else:
            begun.append(procedure)
    successors = _Successors(begun)
    for procedure in begun:
        found = _timed(procedure, now, longest, successors)
        if isinstance(found, Run):
            dialysis.runs.append(found)
        else:
            untimed.append(found)
    coverage = _Coverage(dialysis.runs, now)
    for stretch in untimed:
        if coverage.explains(stretch.procedure):
            reason = "it repeats a session that is recorded with its times"
            dialysis.omissions.append(Omission(stretch.procedure.entry, reason))
        else:
            dialysis.untimed.append(stretch)
    dialysis.runs.sort(key=lambda run: run.start)
    return dialysis


def _earliest(procedure: Procedure) -> float:
    moments = [moment.first for moment in (procedure.start, procedure.end) if moment]
    return min(moments) if procedure.start else min([procedure.visit[0], *moments])


def _timed(
    procedure: Procedure, now: float, longest: Mapping[str, float], successors: "_Successors"
) -> Run | Untimed:
    start, end, kind = procedure.start, procedure.end, procedure.kind
    limit = longest.get(kind or "", _LONGEST_SESSION_H * HOUR)

    def untimed(reason: str, last: float | None = None) -> Untimed:
        last = _latest(procedure, limit) if last is None else last
        return Untimed(procedure, reason, _earliest(procedure), min(last, now))

    if procedure.doubt:
        return untimed(procedure.doubt)
    if start is None or start.exact is None or (end is not None and end.exact is None):
        return untimed("it has no exact times")
    if kind is None or kind not in longest:
        return untimed("its code names no kind of dialysis that the model knows")
    if end is None and not procedure.is_running:
        return untimed("its length is unknown")
    if end is not None and end.first <= start.first:
        return untimed("it does not end after it starts")
    if end is not None and end.first <= now:
        if end.first - start.first > limit:
            return untimed("it was left open for longer than such a session lasts")
        return Run(procedure.entry, kind, start.exact, end.exact)
    closed_by = start.first + limit
    if end is None and kind == "crrt":
        closed_by = min(start.first + _LONGEST_OPEN_CRRT, successors.after(start.first))
        if procedure.visit[1] > start.first:
            closed_by = min(closed_by, procedure.visit[1])
    if closed_by < now:
        return untimed("it was left open, and cannot still be running", closed_by)
    return Run(procedure.entry, kind, start.exact, None)


def _latest(procedure: Procedure, limit: float) -> float:
    """How late a record without usable times may have run."""
    start, end, entry = procedure.start, procedure.end, procedure.entry
    assert entry.concept is not None
    visit_end = procedure.visit[1] if procedure.visit[1] > _earliest(procedure) else math.inf
    if end is not None and (start is None or end.last > start.first):
        return end.last
    if start is None or (procedure.is_running and procedure.kind is None):
        return visit_end
    if entry.concept.name == "dialysis_course_billed" and visit_end < math.inf:
        return max(visit_end, start.last)
    if entry.concept.billed or (start.exact is None and limit < math.inf):
        return start.last
    # Continuous therapy stops at discharge at the latest, and a finished one before its last edit.
    edited = read_moment(part(entry.resource.get("meta")).get("lastUpdated"))
    is_bounded = edited and edited.last > start.last and not procedure.is_running
    return min(start.last + limit, visit_end, edited.last if edited and is_bounded else math.inf)


class _Successors:
    """An intermittent session shows that the CRRT before it had stopped."""

    def __init__(self, procedures: list[Procedure]) -> None:
        sessions = (p.start for p in procedures if p.kind in ("ihd", "sled") and not p.doubt)
        self._starts = [*sorted(start.first for start in sessions if start), math.inf]

    def after(self, time: float) -> float:
        return self._starts[bisect_right(self._starts, time)]


class _Coverage:
    """Whether a record that names only a day or an instant is one of the timed runs again."""

    def __init__(self, runs: list[Run], now: float) -> None:
        self._spans: dict[str | None, tuple[list[float], list[float]]] = {}
        for kind in {None, *(run.kind for run in runs)}:
            spans = sorted(
                (run.start.timestamp(), run.end.timestamp() if run.end else now)
                for run in runs
                if kind in (None, run.kind)
            )
            reach = list(accumulate((end for _, end in spans), max))
            self._spans[kind] = [start for start, _ in spans], reach

    def explains(self, procedure: Procedure) -> bool:
        start, end, concept = procedure.start, procedure.end, procedure.entry.concept
        assert concept is not None
        if start is None or procedure.kind not in self._spans or procedure.is_running:
            return False
        starts, reach = self._spans[procedure.kind]
        if start.exact and end and end.exact:
            begun = bisect_right(starts, start.first)
            return bool(begun) and reach[begun - 1] >= end.last
        if (end or start).last - start.first > DAY:
            return False
        # A later run of continuous therapy does not say when an earlier one ended.
        if not concept.billed and procedure.kind in ("crrt", "pd") and start.exact is None:
            return False
        lead = _COURSE_LEAD if concept.name == "dialysis_course_billed" else 0
        begun = bisect_right(starts, start.last + lead - (not start.exact))
        return bool(begun) and reach[begun - 1] > start.first
