"""Who the patient is: Patient, Encounter and Condition."""

import math
from dataclasses import dataclass
from datetime import date, datetime, tzinfo

from renalcast.clinical.history import MAX_AGE_YEARS
from renalcast.fhir.elements import (
    Moment,
    Resource,
    codes_in,
    read_moment,
    read_period,
    status_of,
    text,
)
from renalcast.fhir.entries import Entry, Index
from renalcast.fhir.omissions import Omission

UNDATED = "it has no onset, recorded date or dated Encounter"

_NEVER_HAPPENED = ("planned", "cancelled", "entered-in-error")
_NOT_ESTABLISHED = {"refuted", "entered-in-error", "provisional", "differential", "unconfirmed"}
_OVER = {"inactive", "remission", "resolved"}


@dataclass(frozen=True, slots=True)
class Person:
    sex: str | None = None
    born: Moment | None = None
    # Epoch seconds. Minus infinity where the chart says only that they have died.
    died: float = math.inf

    def age_years(self, at: datetime) -> int | None:
        """Completed years. A birth date without its day or month counts from its middle."""
        if self.born is None:
            return None
        born = datetime.fromtimestamp((self.born.first + self.born.last) / 2, at.tzinfo).date()
        age = at.year - born.year - (_day_of_year(at.date()) < _day_of_year(born))
        return age if 0 <= age <= MAX_AGE_YEARS else None


def _day_of_year(day: date) -> tuple[int, int]:
    return day.month, day.day


def read_person(patient: Resource, zone: tzinfo) -> Person:
    gender = text(patient.get("gender")).lower()
    death = read_moment(patient.get("deceasedDateTime"), zone)
    undated_death = -math.inf if patient.get("deceasedBoolean") is True else math.inf
    return Person(
        sex=gender if gender in ("female", "male") else None,
        born=read_moment(patient.get("birthDate"), zone),
        died=death.last if death else undated_death,
    )


class Visits:
    """When Encounters began and ended, in epoch seconds. Unknown bounds are infinite."""

    def __init__(self, encounters: list[Entry], zone: tzinfo) -> None:
        self.encounters = [e for e in encounters if status_of(e.resource) not in _NEVER_HAPPENED]
        self._index = Index(self.encounters)
        self._zone = zone

    def bounds(self, encounter: Entry | None) -> tuple[float, float]:
        start, end = read_period(encounter and encounter.resource.get("period"), self._zone)
        return start.first if start else -math.inf, end.last if end else math.inf

    def around(self, entry: Entry) -> tuple[float, float]:
        return self.bounds(self._index.find(entry, entry.resource.get("encounter")))


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """End-stage renal disease from `first` until `last`, in epoch seconds."""

    entry: Entry
    first: float
    last: float


def read_condition(entry: Entry, visits: Visits, zone: tzinfo) -> Diagnosis | Omission:
    resource = entry.resource
    if entry.doubt:
        return Omission(entry, entry.doubt)
    if doubts := codes_in(resource.get("verificationStatus")) & _NOT_ESTABLISHED:
        return Omission(entry, f"its verificationStatus is {min(doubts)}")
    abatement = _dated(resource, "abatement", zone)
    has_abated = any(key.startswith("abatement") for key in resource)
    if abatement is None and (has_abated or codes_in(resource.get("clinicalStatus")) & _OVER):
        return Omission(entry, "it is no longer active, since an unknown date")
    onset = _dated(resource, "onset", zone) or read_moment(resource.get("recordedDate"), zone)
    first = onset.first if onset else visits.around(entry)[0]
    if first == -math.inf:
        return Omission(entry, UNDATED)
    return Diagnosis(entry, first, abatement.first if abatement else math.inf)


def _dated(resource: Resource, name: str, zone: tzinfo) -> Moment | None:
    start, end = read_period(resource.get(f"{name}Period"), zone)
    return read_moment(resource.get(f"{name}DateTime"), zone) or start or end
