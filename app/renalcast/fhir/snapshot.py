"""A chart as of one time, in the form of a native request.

Whatever the native route would refuse is left out here, since a caller cannot edit the chart.
"""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import accumulate
from typing import Any

from renalcast.clinical.history import MAX_WEIGHT_KG, MIN_ADULT_KG
from renalcast.clinical.units import conversion_factor
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.fhir.chart import Chart
from renalcast.fhir.dialysis import Dialysis, Run, dialysis_until, longest_runs
from renalcast.fhir.elements import DAY, HOUR
from renalcast.fhir.observations import UNKNOWN_UNIT, Result
from renalcast.fhir.omissions import AFTER_AS_OF, Omission
from renalcast.forecasts.intake.measurements import Unusable, plausible, unit_factor
from renalcast.forecasts.request import MAX_MEASUREMENTS, MAX_TREATMENTS

WEIGHT = "weight"
WEIGHT_LASTS = 366 * DAY


@dataclass(slots=True)
class Snapshot:
    """What was known at `as_of`. `results` and `times` line up, as do `dialysis.runs`."""

    chart: Chart
    as_of: datetime
    vocabulary: Vocabulary
    # The start of the model's window, in epoch seconds.
    window_start: float
    dialysis: Dialysis
    weight_kg: float | None = None
    esrd: bool | None = None
    results: list[Result] = field(default_factory=list)
    times: list[datetime] = field(default_factory=list)
    # Tests that were done by `as_of`, but whose value could not be used.
    unusable: list[Result] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    known_since: datetime | None = None
    # Untimed dialysis may have come after the latest result of the main signal.
    ends_in_doubt: bool = False

    @property
    def recent_runs(self) -> list[Run]:
        runs = self.dialysis.runs
        return [run for run in runs if (run.end or self.as_of).timestamp() >= self.window_start]

    @property
    def has_recent_dialysis(self) -> bool:
        return self.known_since is not None or bool(self.recent_runs)

    @property
    def is_deceased(self) -> bool:
        return self.chart.person.died <= self.as_of.timestamp()

    def latest_time(self, signal: str) -> datetime | None:
        pairs = zip(self.results, self.times, strict=True)
        latest = max((pair for pair in pairs if pair[0].signal == signal), key=_order, default=None)
        return latest and latest[1]

    def latest_result(self) -> Result:
        """Of the main signal, which must have one. Of a tie the highest, as in the forecast."""
        own = (result for result in self.results if result.signal == self.vocabulary.main_signal)
        return max(own, key=lambda result: (result.seconds, self._level(result)))

    def latest_level(self) -> float:
        """The value of `latest_result`, in the model's unit."""
        return self._level(self.latest_result())

    def newest_unusable(self, signal: str) -> Result | None:
        """The newest test of a signal, if it is recent and its value could not be used."""
        tests = [(r.moment.last, r) for r in self.unusable if r.signal == signal and r.moment]
        if not tests:
            return None
        time, result = max(tests, key=lambda test: test[0])
        used = self.latest_time(signal)
        return result if time > (used.timestamp() if used else self.window_start) else None

    def _level(self, result: Result) -> float:
        signal = self.vocabulary.signals[result.signal]
        return result.value * unit_factor(result.signal, signal, result.unit, None)

    def history(self) -> dict[str, Any]:
        history: dict[str, Any] = {
            "measurements": self._measurements(),
            "treatments": [_treatment(run) for run in self.dialysis.runs],
        }
        if self.known_since is not None:
            history["treatments_known_since"] = self.known_since
        return history

    def _measurements(self) -> list[dict[str, Any]]:
        facts = [(r.signal, r.seconds) for r in self.results]
        shared = {fact for fact, count in Counter(facts).items() if count > 1}
        measurements = []
        for result, time, fact in zip(self.results, self.times, facts, strict=True):
            entry = {"time": time, "signal": result.signal, "value": result.value}
            entry["unit"] = result.unit
            if result.start is not None:
                entry["start"] = result.start
            # Two tubes drawn at once are two results. Without ids they are one, sent twice.
            if fact in shared and (result.entry.id or result.entry.url):
                entry["id"] = result.path
            measurements.append(entry)
        return measurements


def _order(pair: tuple[Result, datetime]) -> float:
    return pair[0].seconds


def _treatment(run: Run) -> dict[str, Any]:
    return {"kind": run.kind, "start": run.start, "end": run.end}


def take_snapshot(
    chart: Chart,
    as_of: datetime,
    vocabulary: Vocabulary,
    *,
    is_live: bool = False,
    weight_kg: float | None = None,
) -> Snapshot:
    """`is_live` says that `as_of` is now, so that everything charted has already happened."""
    now = as_of.timestamp()
    dialysis = dialysis_until(now, chart.procedures, longest_runs(vocabulary))
    snapshot = Snapshot(chart, as_of, vocabulary, now - vocabulary.window_hours * HOUR, dialysis)
    snapshot.omissions = [*chart.omissions, *dialysis.omissions]
    snapshot.weight_kg = weight_kg or _weight_kg(snapshot)
    snapshot.esrd = _has_esrd(snapshot)
    _add_results(snapshot, is_live)
    _keep_within_limits(snapshot)
    _mark_untimed_dialysis(snapshot)
    return snapshot


def believable_kg(weight: Result) -> float | None:
    kg = weight.value * (conversion_factor(WEIGHT, weight.unit, "kg") or 0.0)
    return kg if weight.flaw is None and MIN_ADULT_KG <= kg <= MAX_WEIGHT_KG else None


def _weight_kg(snapshot: Snapshot) -> float | None:
    """The latest believable weight of the past year."""
    now, weights = snapshot.as_of.timestamp(), []
    for result in snapshot.chart.results:
        if result.signal != WEIGHT:
            continue
        kg = believable_kg(result)
        if result.moment is None or kg is None:
            reason = result.flaw or "it is not a plausible adult weight in a known unit"
        elif result.moment.first > now:
            reason = AFTER_AS_OF
        elif result.moment.last < now - WEIGHT_LASTS:
            reason = "it is a weight from over a year before as_of"
        else:
            weights.append((result.moment.first, kg, result))
            continue
        snapshot.omissions.append(result.omitted(reason))
    weights.sort(key=lambda weight: weight[:2])
    snapshot.omissions += (each[2].omitted("a later weight is used") for each in weights[:-1])
    return weights[-1][1] if weights else None


def _has_esrd(snapshot: Snapshot) -> bool | None:
    """No diagnosis on the chart is unknown, not false."""
    now, found = snapshot.as_of.timestamp(), None
    for diagnosis in snapshot.chart.diagnoses:
        if diagnosis.first <= now < diagnosis.last:
            found = True
        else:
            reason = AFTER_AS_OF if diagnosis.first > now else "it had abated by as_of"
            snapshot.omissions.append(Omission(diagnosis.entry, reason))
    return found


def _add_results(snapshot: Snapshot, is_live: bool) -> None:
    now, dated = snapshot.as_of.timestamp(), []
    for result in snapshot.chart.results:
        moment = result.moment
        if result.signal == WEIGHT:
            continue
        if moment is not None and moment.first > now:
            snapshot.omissions.append(result.omitted(AFTER_AS_OF))
        elif flaw := result.flaw or _refusal(result, snapshot.vocabulary):
            _set_aside(snapshot, result, flaw)
        elif moment is not None and moment.exact is not None:
            snapshot.results.append(result)
            snapshot.times.append(moment.exact)
        else:
            dated.append(result)
    if dated:
        _add_day_only_results(snapshot, dated, is_live)


def _refusal(result: Result, vocabulary: Vocabulary) -> str | None:
    """Other signals' faults are found, and listed, when the native request is read."""
    if result.signal != vocabulary.main_signal:
        return None
    signal = vocabulary.signals[result.signal]
    try:
        factor = unit_factor(result.signal, signal, result.unit, None)
        plausible(result.signal, signal, result.value * factor)
    except Unusable as fault:
        return UNKNOWN_UNIT if fault.field == "unit" else f"it is {fault.problem}"
    return None


def _set_aside(snapshot: Snapshot, result: Result, reason: str) -> None:
    result.flaw = reason
    snapshot.unusable.append(result)
    snapshot.omissions.append(result.omitted(reason))


def _add_day_only_results(snapshot: Snapshot, dated: list[Result], is_live: bool) -> None:
    """Such a result stands at noon, but only on a day when its hour cannot matter much."""
    zone, now = snapshot.chart.zone, snapshot.as_of.timestamp()

    def day(seconds: float) -> date:
        return datetime.fromtimestamp(seconds, zone).date()

    timed = {(result.signal, day(result.seconds)) for result in snapshot.results}
    # In order of their starts, so each day needs only the latest end so far.
    runs = snapshot.dialysis.runs
    began = [day(run.start.timestamp()) for run in runs]
    reached = list(accumulate((day((run.end or snapshot.as_of).timestamp()) for run in runs), max))
    for result in dated:
        assert result.moment is not None
        noon = result.moment.first + DAY / 2
        if (begun := bisect_right(began, day(noon))) and reached[begun - 1] >= day(noon):
            rival = "that day's dialysis"
        elif (result.signal, day(noon)) in timed:
            rival = "that day's timed results"
        elif result.moment.last > now and not is_live:
            rival = "as_of"
        else:
            snapshot.results.append(result)
            snapshot.times.append(min(datetime.fromtimestamp(noon, zone), snapshot.as_of))
            continue
        reason = f"it has a date but no time of day, so it cannot be ordered against {rival}"
        _set_aside(snapshot, result, reason)


def _keep_within_limits(snapshot: Snapshot) -> None:
    """Of a chart too long for one request, the oldest parts go, and the main signal last."""
    runs, main_signal = snapshot.dialysis.runs, snapshot.vocabulary.main_signal
    too_old = "it is older than the most recent {:,}, which is all that a request holds"
    snapshot.omissions += (
        Omission(run.entry, too_old.format(MAX_TREATMENTS)) for run in runs[:-MAX_TREATMENTS]
    )
    del runs[:-MAX_TREATMENTS]
    if len(snapshot.results) <= MAX_MEASUREMENTS:
        return
    pairs = sorted(zip(snapshot.results, snapshot.times, strict=True), key=_order)
    pairs.sort(key=lambda p: (_order(p) >= snapshot.window_start, p[0].signal == main_signal))
    reason = too_old.format(MAX_MEASUREMENTS)
    snapshot.omissions += (result.omitted(reason) for result, _ in pairs[:-MAX_MEASUREMENTS])
    snapshot.results = [result for result, _ in pairs[-MAX_MEASUREMENTS:]]
    snapshot.times = [time for _, time in pairs[-MAX_MEASUREMENTS:]]


def _mark_untimed_dialysis(snapshot: Snapshot) -> None:
    recent = []
    for stretch in snapshot.dialysis.untimed:
        if stretch.last >= snapshot.window_start:
            recent.append(stretch.last)
            outcome = "it sets treatments_known_since"
        else:
            outcome = "it is too long before as_of to matter"
        snapshot.omissions.append(Omission(stretch.procedure.entry, f"{stretch.reason}; {outcome}"))
    if not recent:
        return
    snapshot.known_since = datetime.fromtimestamp(max(recent), snapshot.as_of.tzinfo)
    latest = snapshot.latest_time(snapshot.vocabulary.main_signal)
    if latest is not None and latest < snapshot.known_since:
        # A forecast needs one result to start from, so the latest is kept, with a warning.
        snapshot.known_since, snapshot.ends_in_doubt = latest, True
