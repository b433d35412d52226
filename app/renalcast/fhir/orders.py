"""Drafted dialysis orders as a plan. Drafts may be incomplete; what is assumed is said."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import count, islice, takewhile
from typing import Any

from renalcast.clinical.vocabulary import TreatmentKind
from renalcast.fhir.codes import CodeTable, Concept
from renalcast.fhir.dialysis import longest_hours
from renalcast.fhir.elements import (
    HOUR,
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
    unversioned,
)
from renalcast.fhir.snapshot import Snapshot
from renalcast.forecasts.request import MAX_PLANNED_TREATMENTS

_HOURS_IN = {"s": 1 / 3600, "min": 1 / 60, "h": 1.0, "d": 24.0, "wk": 168.0}
_HOURS_IN |= {"minutes": 1 / 60, "hr": 1.0, "hour": 1.0, "hours": 1.0, "days": 24.0}
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_NOT_TO_BE_GIVEN = ("revoked", "entered-in-error", "completed", "on-hold")


class UnreadableOrder(Exception):
    """No honest plan follows from the drafts."""

    @property
    def plain_cause(self) -> str:
        return str(self)


@dataclass(frozen=True, slots=True)
class Order:
    resource: Resource
    concept: Concept
    # How `selections` may refer to it.
    names: set[str]


def drafted_dialysis(drafts: Resource, patient_id: str, codes: CodeTable) -> list[Order]:
    """The ServiceRequests for dialysis of this patient. Drafts are often not valid FHIR."""
    orders = []
    for item in items(drafts.get("entry")):
        resource = part(item.get("resource"))
        concept = codes.concept_of("Procedure", resource.get("code"))
        subject = unversioned(text(part(resource.get("subject")).get("reference")))
        if (
            resource.get("resourceType") == "ServiceRequest"
            and concept is not None
            and not concept.excluded
            and status_of(resource) not in _NOT_TO_BE_GIVEN
            and not resource.get("doNotPerform")
            and ("Patient/" not in subject or subject.endswith(f"Patient/{patient_id}"))
        ):
            names = {f"ServiceRequest/{text(resource.get('id'))}", text(item.get("fullUrl"))}
            orders.append(Order(resource, concept, names))
    return orders


def plans_for(
    orders: list[Order], snapshot: Snapshot, horizon_h: float
) -> tuple[list[dict[str, Any]], list[str]]:
    """No dialysis and the orders together, as a request's `plans`; and notes for the reader."""
    treatments: list[dict[str, Any]] = []
    kinds, notes = snapshot.vocabulary.treatments, []
    for order in orders:
        name = order.concept.subject
        if name is None or name not in kinds:
            raise UnreadableOrder("the order's code does not say which kind of dialysis it is")
        if "modifierExtension" in order.resource:
            raise UnreadableOrder("the order has a modifierExtension, which may change its meaning")
        schedule = _Schedule(order.resource, kinds[name], snapshot, horizon_h)
        treatments += ({"kind": name, **run} for run in schedule.runs)
        notes.append(schedule.describe())
        if len(treatments) > MAX_PLANNED_TREATMENTS:
            raise UnreadableOrder(f"the orders come to over {MAX_PLANNED_TREATMENTS} sessions")
    if not treatments:
        raise UnreadableOrder(f"the order gives no dialysis in the next {horizon_h:g} h")
    if any(run.end is None for run in snapshot.dialysis.runs):
        notes.append("The running dialysis stops now unless the order continues it.")
    plans: list[dict[str, Any]] = [
        {"name": "no dialysis", "treatments": []},
        {"name": "as ordered", "treatments": treatments},
    ]
    return plans, list(dict.fromkeys(notes))


class _Schedule:
    """One order's runs, in hours from `as_of`."""

    def __init__(
        self, order: Resource, kind: TreatmentKind, snapshot: Snapshot, horizon_h: float
    ) -> None:
        self._kind, self._horizon_h = kind, horizon_h
        self._now, self._zone = snapshot.as_of.timestamp(), snapshot.chart.zone
        self._assumed: list[str] = []
        timing = part(order.get("occurrenceTiming"))
        self._repeat = part(timing.get("repeat"))
        period = order.get("occurrencePeriod") or self._repeat.get("boundsPeriod")
        start, end = read_period(period, self._zone)
        start = start or read_moment(order.get("occurrenceDateTime"), self._zone)
        self._end_h = self._hours(end.last) if end else math.inf
        events = timing.get("event") if isinstance(timing.get("event"), list) else []
        moments = [m for each in events or () if (m := read_moment(each, self._zone))]
        first_h = min(map(self._start_h, moments)) if moments else self._start_h(start)
        if bound_h := _hours_of(part(self._repeat.get("boundsDuration"))):
            self._end_h = min(self._end_h, first_h + bound_h)

        starts = sorted(map(self._start_h, moments)) if len(moments) > 1 else self._starts(first_h)
        is_span = bool(start and start.exact and end and end.exact) and not timing
        length_h = self._length_h(order, self._end_h - first_h if is_span else None)
        self.runs = [run for start_h in starts if (run := self._run(start_h, length_h))]

    def describe(self) -> str:
        runs = [
            f"from {run['start_hours']:.3g} h"
            + (f" for {run['duration_hours']:.3g} h" if run["duration_hours"] else " throughout")
            for run in self.runs[:4]
        ]
        said = ", ".join(runs + ["and so on"] * (len(self.runs) > 4)) or "after this forecast ends"
        assumed = f" Assumed: {'; '.join(dict.fromkeys(self._assumed))}." if self._assumed else ""
        return f"Order read as {self._kind.label} {said}.{assumed}"

    def _hours(self, seconds: float) -> float:
        return (seconds - self._now) / HOUR

    def _start_h(self, start: Moment | None) -> float:
        if start and start.exact:
            return self._hours(start.first)
        noon_h = self._hours(start.first) + 12 if start else 0.0
        self._assumed.append(f"a start {'at noon' if noon_h > 0 else 'now'}, as no time is stated")
        return max(noon_h, 0.0)

    def _starts(self, first_h: float) -> list[float]:
        # One more than a plan holds is enough for the order to be refused.
        limit = int(min(number(self._repeat.get("count")) or math.inf, MAX_PLANNED_TREATMENTS + 1))
        last_h = min(self._end_h, self._horizon_h)
        # An order is often dated a little before it is signed, and then has yet to be given.
        starts = self._recurring(0.0 if -24 < first_h < 0 else first_h)
        due = takewhile(lambda start_h: start_h < last_h, islice(starts, max(limit, 1)))
        return list(due)

    def _recurring(self, first_h: float) -> Iterator[float]:
        days = self._repeat.get("dayOfWeek")
        period_h = _hours_of({"value": self._repeat.get("period")}, self._repeat.get("periodUnit"))
        if isinstance(days, list) and any(day in days for day in _WEEKDAYS):
            daily = count(first_h if first_h >= 0 else first_h % 24, 24.0)
            return (h for h in daily if h >= self._horizon_h or self._weekday(h) in days)
        if period_h is None:
            return iter([first_h])
        frequency = max(number(self._repeat.get("frequency")) or 1, 1)
        if frequency > 1:
            self._assumed.append("evenly spaced sessions")
        every_h = period_h / frequency
        return count(first_h if first_h >= 0 else first_h % every_h, every_h)

    def _weekday(self, hour: float) -> str:
        return _WEEKDAYS[datetime.fromtimestamp(self._now + hour * HOUR, self._zone).weekday()]

    def _length_h(self, order: Resource, span_h: float | None) -> float:
        duration = {"value": self._repeat.get("duration")}
        stated = _hours_of(duration, self._repeat.get("durationUnit"))
        stated = stated or _hours_of(part(order.get("quantityQuantity")))
        longest_h = longest_hours(self._kind)
        if stated and stated > longest_h:
            raise UnreadableOrder(f"the order is for a session of over {longest_h:g} h")
        if stated or self._kind.continuous:
            return stated or math.inf
        # A longer period is the window in which to give the session, not its length.
        if span_h and 0 < span_h <= longest_h:
            return span_h
        usual_h = self._kind.usual_hours or longest_h
        self._assumed.append(f"the usual {usual_h:g} h, as no length is stated")
        return usual_h

    def _run(self, start_h: float, length_h: float) -> dict[str, Any] | None:
        if start_h < -24 and not self._kind.continuous:
            return None
        start_h = max(start_h, 0.0)
        if self._kind.continuous:
            length_h = min(length_h, self._end_h - start_h)
        if length_h <= 0 or start_h >= self._horizon_h:
            return None
        return {
            "start_hours": start_h,
            "duration_hours": None if math.isinf(length_h) else length_h,
        }


def _hours_of(quantity: Resource, unit: object = None) -> float | None:
    size = _HOURS_IN.get((text(unit) or unit_of(quantity)).lower(), 0.0)
    hours = (number(quantity.get("value")) or 0.0) * size
    return hours if hours > 0 else None
