"""One patient's facts, out of the entries that were collected. Nothing here depends on `as_of`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from renalcast.fhir.dialysis import NOT_GIVEN, Procedure, read_procedure
from renalcast.fhir.elements import read_moment, status_of, text
from renalcast.fhir.entries import Collector, Entry
from renalcast.fhir.observations import Panels, Result, read_observation
from renalcast.fhir.omissions import NO_PATIENT, OTHER_PATIENT, SUPERSEDED, Omission
from renalcast.fhir.person import Diagnosis, Person, Visits, read_condition, read_person
from renalcast.fhir.repeats import without_repeats
from renalcast.fhir.subjects import Subjects
from renalcast.fhir.versions import latest_version, superseded

_FACT_TYPES = ("Observation", "Procedure", "Condition")


@dataclass(slots=True)
class Chart:
    patient_id: str | None
    # Whether a Patient resource is among the entries, and is this patient's.
    has_patient: bool
    person: Person
    visits: Visits
    # The zone in which dates without one are read.
    zone: tzinfo
    results: list[Result] = field(default_factory=list)
    procedures: list[Procedure] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)


def read_chart(
    collected: Collector, patient_id: str | None, zone: tzinfo = UTC, home_server: str = ""
) -> Chart:
    """Without `patient_id` the entries must be one patient's. Raises `UnknownPatient`.

    `zone` serves for dates only if no result shows the hospital's own. `home_server` is the base
    URL, with its final slash, that the entries came from.
    """
    return _ChartReader(collected, patient_id, zone, home_server).read()


class _ChartReader:
    def __init__(
        self, collected: Collector, patient_id: str | None, zone: tzinfo, home_server: str
    ) -> None:
        self._entries, self._codes = collected.entries, collected.codes
        facts = [
            entry
            for resource_type in _FACT_TYPES
            for entry in self._entries[resource_type]
            if entry.is_fact
        ]
        self._subjects = Subjects(self._entries["Patient"], facts, patient_id, home_server)
        self._zone = _local_zone(self._entries["Observation"]) or zone
        patients = self._subjects.patients
        person = read_person(latest_version(patients).resource if patients else {}, self._zone)
        encounters = filter(self._subjects.may_be_ours, self._current("Encounter", []))
        visits = Visits(list(encounters), self._zone)
        self._chart = Chart(self._subjects.patient_id, bool(patients), person, visits, self._zone)

    def read(self) -> Chart:
        if self._chart.person.born is None:
            dated = (entry for entry in self._subjects.patients if "birthDate" in entry.resource)
            self._chart.omissions += (
                Omission(e, "its birthDate is not a FHIR date") for e in dated
            )
        self._read_observations()
        self._read_procedures()
        self._read_conditions()
        return self._chart

    def _read_observations(self) -> None:
        chart, results = self._chart, []
        observations = self._current("Observation", chart.omissions)
        panels = Panels(observations, self._current("DiagnosticReport", []))
        for entry in observations:
            above = panels.above(entry)
            stranger = None if self._subjects.is_ours(entry) else self._stranger(entry, above)
            if above and not stranger:
                above = list(filter(self._subjects.may_be_ours, above))
            for found in read_observation(entry, above, self._codes, self._zone):
                if stranger:
                    chart.omissions.append(Omission(entry, stranger, found.path))
                elif isinstance(found, Result):
                    results.append(found)
                else:
                    chart.omissions.append(found)
        chart.results, repeats = without_repeats(results)
        chart.omissions += repeats

    def _read_procedures(self) -> None:
        chart = self._chart
        for entry, stranger in self._coded("Procedure"):
            assert entry.concept is not None
            status = status_of(entry.resource)
            not_given = f"its status is {status}" if status in NOT_GIVEN else None
            other = stranger if stranger == OTHER_PATIENT else None
            if reason := other or not_given or entry.concept.excluded:
                chart.omissions.append(Omission(entry, reason))
                continue
            procedure = read_procedure(entry, chart.visits.around(entry), self._zone)
            # It may be this patient's, and unknown is not none.
            procedure.doubt = stranger or procedure.doubt
            chart.procedures.append(procedure)

    def _read_conditions(self) -> None:
        chart = self._chart
        for entry, stranger in self._coded("Condition"):
            found = read_condition(entry, chart.visits, self._zone)
            if stranger:
                chart.omissions.append(Omission(entry, stranger))
            elif isinstance(found, Omission):
                chart.omissions.append(found)
            else:
                chart.diagnoses.append(found)

    def _coded(self, resource_type: str) -> Iterator[tuple[Entry, str | None]]:
        for entry in self._current(resource_type, self._chart.omissions):
            if entry.concept:
                yield entry, self._stranger(entry, [])

    def _current(self, resource_type: str, omissions: list[Omission]) -> list[Entry]:
        entries = self._entries[resource_type]
        if not (replaced := superseded(entries, self._subjects.may_be_ours)):
            return entries
        for entry in entries:
            if entry in replaced and entry.is_fact:
                is_ours = self._subjects.may_be_ours(entry)
                omissions.append(Omission(entry, SUPERSEDED if is_ours else OTHER_PATIENT))
        return [entry for entry in entries if entry not in replaced]

    def _stranger(self, entry: Entry, panels: list[Entry]) -> str | None:
        """Why an entry is not this patient's. One with no subject takes its panel's."""
        for each in (entry, *panels):
            if self._subjects.is_ours(each):
                return None
            if not self._subjects.is_unclaimed(each):
                return OTHER_PATIENT
        return NO_PATIENT


def _local_zone(observations: list[Entry]) -> tzinfo | None:
    times = [text(entry.resource.get("effectiveDateTime")) for entry in observations]
    latest = read_moment(max((time for time in times if len(time) > 19), default=None))
    return latest.exact.tzinfo if latest and latest.exact else None
