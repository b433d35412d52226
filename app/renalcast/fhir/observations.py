"""Observations as results: statuses, panels, components, times, comparators and units."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from renalcast.clinical.kidneys import URINE
from renalcast.clinical.units import collected_unit, urea_to_bun_factor
from renalcast.fhir.codes import CodeTable, Concept
from renalcast.fhir.elements import (
    Moment,
    Resource,
    items,
    number,
    part,
    read_moment,
    read_period,
    status_of,
    text,
    unit_of,
)
from renalcast.fhir.entries import MODIFIED, Entry, Index
from renalcast.fhir.omissions import Omission

UNKNOWN_UNIT = "its unit is not one that is known for this test"

_SETTLED = ("final", "amended", "corrected")
_WITHDRAWN = ("registered", "cancelled", "entered-in-error")
_COMPARATORS = ("<", "<=", ">=", ">")
_NUMBER_WITH_UNIT = re.compile(r"\s*(<=|>=|<|>)?\s*(\d{1,9}(?:\.\d{1,12})?)\s*([^\W\d].{0,30})?")
_MAX_PANELS = 16
_MAX_UNIT_LENGTH = 40


@dataclass(slots=True, eq=False)
class Result:
    """One value. With a `flaw` it is not used, but shows that the test was done."""

    entry: Entry
    path: str
    concept: Concept
    signal: str
    moment: Moment | None
    is_provisional: bool
    value: float = 0.0
    unit: str = ""
    comparator: str = ""
    start: datetime | None = None
    flaw: str | None = None

    @property
    def seconds(self) -> float:
        """The earliest that it can have been taken, in epoch seconds."""
        return self.moment.first if self.moment else -math.inf

    def omitted(self, reason: str) -> Omission:
        return Omission(self.entry, reason, self.path)


class Panels:
    """The panels and reports that list each Observation."""

    def __init__(self, observations: list[Entry], reports: list[Entry]) -> None:
        self._parents: defaultdict[Entry, list[Entry]] = defaultdict(list)
        listing = [(e, "hasMember") for e in observations if "hasMember" in e.resource]
        listing += [(report, "result") for report in reports]
        index = Index(observations if listing else [])
        for parent, field in listing:
            for reference in items(parent.resource.get(field)):
                if member := index.find(parent, reference):
                    self._parents[member].append(parent)

    def above(self, entry: Entry) -> list[Entry]:
        """Nearest first. A malformed record may list itself, so the climb is bounded."""
        if entry not in self._parents:
            return []
        found = [entry]
        for each in found:
            for parent in self._parents.get(each, ())[:_MAX_PANELS]:
                if len(found) <= _MAX_PANELS and parent not in found:
                    found.append(parent)
        return found[1:]


def read_observation(
    entry: Entry, panels: list[Entry], codes: CodeTable, zone: tzinfo
) -> Iterator[Result | Omission]:
    """The Observation's own value and its components', where their codes are known."""
    resource, status = entry.resource, status_of(entry.resource)
    withdrawal = _withdrawal(resource, status, panels) or entry.doubt
    holders = [(resource, entry.concept, entry.path)]
    if "component" in resource:
        # A panel that carries its test's code but no value is only a wrapper.
        if not any(key.startswith(("value", "dataAbsent")) for key in resource) and (
            entry.concept is None or not entry.concept.excluded
        ):
            holders = []
        for index, each in enumerate(items(resource["component"])):
            concept = codes.concept_of("Observation", each.get("code"))
            holders.append((each, concept, f"{entry.path}.resource.component[{index}]"))
    for holder, concept, path in holders:
        if concept is None:
            continue
        if reason := concept.excluded or withdrawal or ("modifierExtension" in holder and MODIFIED):
            yield Omission(entry, reason, path)
            continue
        assert concept.subject is not None
        result = Result(entry, path, concept, concept.subject, None, status not in _SETTLED)
        value_flaw = _set_value(result, holder)
        time_flaw = _set_time(result, panels, zone)
        result.flaw = value_flaw or time_flaw
        yield result


def _withdrawal(resource: Resource, status: str, panels: list[Entry]) -> str | None:
    if status in _WITHDRAWN:
        return f"its status is {status}"
    if status not in _SETTLED and status not in ("preliminary", "unknown", ""):
        return "its status is not one that FHIR R4 defines"
    if "focus" in resource:
        return "its focus is someone or something other than the patient"
    if panels and any(status_of(panel.resource) == "entered-in-error" for panel in panels):
        return "its panel or report was entered-in-error"
    return None


def _set_time(result: Result, panels: list[Entry], zone: tzinfo) -> str | None:
    """Returns what is wrong with the time, if anything."""
    resource = result.entry.resource
    if "effectiveDateTime" not in resource:
        dated = (e.resource for e in (result.entry, *panels) if _has_time(e.resource))
        resource = next(dated, resource)
    if "effectivePeriod" in resource:
        start, end = read_period(resource["effectivePeriod"], zone)
        result.moment = end if result.signal == URINE else start or end
        if result.signal == URINE and start is not None:
            if not (end and end.exact and start.exact and start.first <= end.first):
                return "its collection period lacks an exact start and end, in that order"
            result.start = start.exact if start.first < end.first else None
    else:
        stated = resource.get("effectiveDateTime") or resource.get("effectiveInstant")
        result.moment = read_moment(stated, zone)

    moment = result.moment
    if moment is None:
        return "it has no readable specimen time (effectiveDateTime); issued is only its release"
    if moment.exact is None:
        if result.signal == URINE:
            return "it has a date but no time of day with a zone, so no rate follows from it"
        return None if moment.is_day else "its date gives no day"
    if result.signal == URINE and result.start is None:
        unit = collected_unit(result.unit)
        if covers_h := result.concept.covers_h or (unit and unit.covers_h):
            result.start = moment.exact - timedelta(hours=covers_h)
    return None


def _has_time(resource: Resource) -> bool:
    return any(key.startswith("effective") for key in resource)


def _set_value(result: Result, holder: Resource) -> str | None:
    """Returns what is wrong with the value, if anything."""
    if "dataAbsentReason" in holder:
        return "it has no value (dataAbsentReason)"
    if "valueQuantity" in holder:
        quantity = part(holder["valueQuantity"])
        value, unit = number(quantity.get("value")), unit_of(quantity)
        comparator = quantity.get("comparator")
    elif found := _NUMBER_WITH_UNIT.fullmatch(text(holder.get("valueString"))):
        comparator, value, unit = found[1], float(found[2]), (found[3] or "").strip()
    else:
        value = None
    if value is None:
        return "its value is not a number with a unit"
    result.value, result.unit = value, unit
    if comparator:
        result.comparator = comparator if comparator in _COMPARATORS else ""
        return "its value is a bound (it has a comparator), not an exact result"
    if result.concept.name == "weight_lb":
        result.unit = "lb"
    elif not unit:
        return "its value has no unit"
    elif len(unit) > _MAX_UNIT_LENGTH:
        return UNKNOWN_UNIT
    elif result.concept.name == "urea":
        return _urea_as_bun(result)
    return None


def _urea_as_bun(result: Result) -> str | None:
    factor = urea_to_bun_factor(result.unit)
    if factor is None:
        return UNKNOWN_UNIT
    # A mole of urea is a mole of "urea nitrogen", so a molar result stays in the caller's unit.
    if factor != urea_to_bun_factor("mmol/L"):
        result.value, result.unit = result.value * factor, "mg/dL"
    return None
