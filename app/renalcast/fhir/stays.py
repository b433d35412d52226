"""One patient's chart as rows of a cohort, cut into stays."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from renalcast.clinical.vocabulary import Vocabulary
from renalcast.cohorts.tables import OLDEST_YEARS, Tally
from renalcast.fhir.chart import Chart
from renalcast.fhir.dialysis import Run, dialysis_until, longest_runs
from renalcast.fhir.elements import DAY, HOUR
from renalcast.fhir.observations import Result
from renalcast.fhir.omissions import Omission
from renalcast.fhir.snapshot import WEIGHT, WEIGHT_LASTS, believable_kg
from renalcast.forecasts.intake.measurements import Unusable, is_level, plausible, unit_factor

Row = dict[str, Any]

# Results from the emergency department belong to the admission that follows.
_BEFORE_ADMISSION = DAY
# Outside any Encounter, a gap this long between results begins a new stay.
_GAP = 30 * DAY


@dataclass(slots=True)
class Rows:
    patients: list[Row] = field(default_factory=list)
    # patient_id, time_h, signal, value, unit, start_h
    measurements: list[tuple[str, float, str, float, str, float | None]] = field(
        default_factory=list
    )
    treatments: list[Row] = field(default_factory=list)


@dataclass(slots=True)
class _Stay:
    """Its bounds are epoch seconds. `name` is its Encounter's id, if it has one."""

    first: float
    last: float
    name: str = ""
    results: list[tuple[float, Result]] = field(default_factory=list)


class StayWriter:
    """Adds charts to `rows`, and counts what it leaves out."""

    def __init__(self, vocabulary: Vocabulary, tally: Tally, knows_dialysis: bool) -> None:
        self.rows = Rows()
        self._vocabulary, self._tally, self._knows_dialysis = vocabulary, tally, knows_dialysis
        self._names: set[str] = set()

    def add(self, person_id: str, chart: Chart) -> None:
        stays = _stays(chart, sorted(self._timed(chart), key=lambda pair: pair[0]))
        ends = (procedure.end.last for procedure in chart.procedures if procedure.end)
        starts = (procedure.start.first for procedure in chart.procedures if procedure.start)
        # An open run lasts to the end of its stay, so it must be believable for that long.
        now = max([*ends, *starts, *(stay.last for stay in stays)], default=0.0)
        dialysis = dialysis_until(now, chart.procedures, longest_runs(self._vocabulary))
        self._leave_out(*chart.omissions, *dialysis.omissions)
        self._leave_out(*(Omission(each.procedure.entry, each.reason) for each in dialysis.untimed))
        used: set[int] = set()
        weighed = (result for result in chart.results if result.signal == WEIGHT)
        weights = [(result.seconds, kg) for result in weighed if (kg := believable_kg(result))]
        for stay in stays:
            name = self._unique(stay.name or person_id)
            first = stay.first - _BEFORE_ADMISSION
            untimed = any(u.first <= stay.last and u.last >= first for u in dialysis.untimed)
            patient = {"patient_id": name, "person_id": person_id, **_details(chart, stay, weights)}
            patient["untimed_dialysis"] = untimed if self._knows_dialysis else None
            self.rows.patients.append(patient)
            self._add_results(name, stay, patient["weight_kg"])
            used.update(id(run) for run in dialysis.runs if self._add_run(name, stay, run))
        outside = (run for run in dialysis.runs if id(run) not in used)
        self._leave_out(*(Omission(run.entry, "it is in no stay with results") for run in outside))

    def _timed(self, chart: Chart) -> list[tuple[float, Result]]:
        timed = []
        for result in chart.results:
            if result.flaw or result.moment is None:
                self._leave_out(result.omitted(result.flaw or "it has no time"))
            elif result.signal == WEIGHT:
                continue
            elif result.signal not in self._vocabulary.signals:
                self._leave_out(result.omitted("it is not a signal of the recipe"))
            elif result.moment.exact is None:
                self._leave_out(result.omitted("it has a date but no time of day"))
            else:
                timed.append((result.moment.first, result))
        return timed

    def _add_results(self, name: str, stay: _Stay, weight_kg: float | None) -> None:
        for time, result in stay.results:
            signal = self._vocabulary.signals[result.signal]
            try:
                value = result.value * unit_factor(result.signal, signal, result.unit, weight_kg)
                if is_level(signal, result.unit):
                    plausible(result.signal, signal, value)
            except Unusable as fault:
                self._leave_out(result.omitted(fault.problem))
                continue
            unit = signal.unit if is_level(signal, result.unit) else "mL"
            start_h = _hours(stay, result.start.timestamp()) if result.start else None
            row = (name, _hours(stay, time), result.signal, round(value, 6), unit, start_h)
            self.rows.measurements.append(row)
            self._tally.kept[f"{result.signal} results"] += 1

    def _add_run(self, name: str, stay: _Stay, run: Run) -> bool:
        """Dialysis shortly before a stay still bears on its first results."""
        start, end = run.start.timestamp(), run.end.timestamp() if run.end else stay.last
        lead = self._vocabulary.window_hours * HOUR
        if start > stay.last or end < stay.first - lead or end <= start:
            return False
        times = {"start_h": _hours(stay, start), "end_h": _hours(stay, end)}
        self.rows.treatments.append({"patient_id": name, "kind": run.kind, **times})
        self._tally.kept[f"{run.kind} runs"] += 1
        return True

    def _unique(self, name: str) -> str:
        unique, count = name, 1
        while unique in self._names:
            unique = f"{name}-{(count := count + 1)}"
        self._names.add(unique)
        return unique

    def _leave_out(self, *omissions: Omission) -> None:
        counted = (each for each in omissions if each.entry.path)
        self._tally.left_out.update(f"{each.entry.type}: {each.reason}" for each in counted)


def _hours(stay: _Stay, seconds: float) -> float:
    return round((seconds - stay.first) / HOUR, 6)


def _stays(chart: Chart, timed: list[tuple[float, Result]]) -> list[_Stay]:
    """The stays that hold a result. `timed` is in time order."""
    admissions, others = _admissions(chart), list[_Stay]()
    firsts = [stay.first for stay in admissions]
    previous: _Stay | None = None
    for time, result in timed:
        begun = bisect_right(firsts, time)
        if begun and time <= admissions[begun - 1].last:
            stay = admissions[begun - 1]
        elif begun < len(firsts) and firsts[begun] - time <= _BEFORE_ADMISSION:
            stay = admissions[begun]
        elif others and previous is others[-1] and time - others[-1].last < _GAP:
            stay = others[-1]
        else:
            others.append(stay := _Stay(time, time))
        stay.results.append((time, result))
        stay.last, previous = max(stay.last, time), stay
    stays = [stay for stay in (*admissions, *others) if stay.results]
    for stay in stays:
        stay.last = stay.results[-1][0] if math.isinf(stay.last) else stay.last
    return sorted(stays, key=lambda stay: stay.first)


def _admissions(chart: Chart) -> list[_Stay]:
    """Encounters in time order. Overlapping ones, like an ICU stay and its admission, are one."""
    spans = [(*chart.visits.bounds(entry), entry.id) for entry in chart.visits.encounters]
    stays: list[_Stay] = []
    for first, last, name in sorted(spans, key=lambda span: (span[0], -span[1], span[2])):
        if math.isinf(first) or last < first:
            continue
        if stays and math.isinf(stays[-1].last) and first - stays[-1].first > _GAP:
            stays[-1].last = first - 1  # It was never closed.
        if stays and first <= stays[-1].last:
            stays[-1].last = max(stays[-1].last, last)
        else:
            stays.append(_Stay(first, last, name))
    return stays


def _details(chart: Chart, stay: _Stay, weights: list[tuple[float, float]]) -> Row:
    age = chart.person.age_years(datetime.fromtimestamp(stay.first, chart.zone))
    since = stay.first - WEIGHT_LASTS
    nearby = [(abs(time - stay.first), kg) for time, kg in weights if since <= time <= stay.last]
    began = stay.first + _BEFORE_ADMISSION
    has_esrd = any(each.first <= began and stay.first < each.last for each in chart.diagnoses)
    return {
        "age_years": None if age is None else min(age, OLDEST_YEARS),
        "sex": chart.person.sex,
        "weight_kg": round(min(nearby)[1], 3) if nearby else None,
        "esrd": has_esrd or None,
    }
