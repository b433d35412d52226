"""A relevant resource that was left out, and why."""

from dataclasses import dataclass

from renalcast.fhir.entries import Entry
from renalcast.forecasts.answer import Ignored

SUPERSEDED = "a later version of it is in the record"
OTHER_PATIENT = "it is about another patient"
NO_PATIENT = "it does not say which patient it is about"
AFTER_AS_OF = "it is after as_of"


@dataclass(slots=True)
class Omission:
    """`reason` holds none of the resource's values, so equal reasons can be counted."""

    entry: Entry
    reason: str
    # Where it is, if that is a component and not the whole resource.
    path: str = ""

    @property
    def location(self) -> str:
        return self.path or self.entry.path

    def as_ignored(self) -> Ignored:
        label = self.entry.type if self.reason == OTHER_PATIENT else self.entry.label
        return {"path": self.location, "reason": f"{label}: {self.reason}"}
