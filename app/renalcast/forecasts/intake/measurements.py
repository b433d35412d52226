"""A request's measurements as one series for each signal."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple, TypeVar

import numpy as np

from renalcast.clinical.history import Series
from renalcast.clinical.kidneys import CREATININE, POTASSIUM
from renalcast.clinical.units import (
    COLLECTED_UNITS,
    accepted_units,
    collected_unit,
    conversion_factor,
)
from renalcast.clinical.urine import rate_spans
from renalcast.clinical.vocabulary import Signal, Vocabulary
from renalcast.errors import InvalidRequest
from renalcast.forecasts.answer import Ignored
from renalcast.forecasts.intake.case import DisplayUnit, Result, ResultPaths, measurement_path
from renalcast.forecasts.request import Measurement

AFTER_AS_OF = "after as_of, so it does not inform the forecast"
REPEATED = "repeats another entry and counts once; give them different ids if both are real"

Item = TypeVar("Item")


class Unusable(Exception):
    """A value that cannot be converted. Its caller decides between refusing and leaving out."""

    def __init__(self, field: str, problem: str) -> None:
        self.field, self.problem = field, problem

    def refusal(self, path: str) -> InvalidRequest:
        return InvalidRequest(f"{path}.{self.field}", self.problem)


def hours_after(origin: datetime, time: datetime) -> float:
    return (time - origin).total_seconds() / 3600


def unit_factor(name: str, signal: Signal, unit: str | None, weight_kg: float | None) -> float:
    """From `unit` to the signal's own. For a collected signal, a volume stays a volume."""
    if unit == signal.unit or (unit is None and signal.unit == "1"):
        return 1.0
    if not signal.collected:
        if factor := conversion_factor(name, unit or "", signal.unit):
            return factor
    elif collected := collected_unit(unit or "", signal.unit):
        if not collected.per_kg:
            return collected.factor
        if weight_kg is None:
            raise Unusable("unit", "a rate per kg needs patient.weight_kg")
        return collected.factor * weight_kg
    known = COLLECTED_UNITS if signal.collected else accepted_units(name, signal.unit)
    problem = f"not a unit of {name}" if unit else f"{name} needs a unit"
    raise Unusable("unit", f"{problem}; give one of {', '.join(known)}")


def plausible(name: str, signal: Signal, value: float) -> float:
    low, high = signal.plausible
    # Converting a value that lies on a bound can land a rounding error beyond it.
    if low <= value <= high or low <= round(value, 9) <= high:
        return value
    bounds = f"{low:g} to {high:g} {signal.unit}"
    raise Unusable("value", f"outside {bounds}, the plausible range of {name}; check the unit")


def repeats(entries: Iterable[tuple[Hashable, str | None, Item]]) -> Iterator[Item]:
    """The items that only repeat an earlier one: the same content, and no id to say otherwise."""
    ids_by_content: dict[Hashable, set[str]] = {}
    for content, entry_id, item in entries:
        ids = ids_by_content.get(content)
        if ids is None:
            ids_by_content[content] = set() if entry_id is None else {entry_id}
        elif entry_id is None:
            yield item
        else:
            if not ids or entry_id in ids:
                yield item
            ids.add(entry_id)


class _Entry(NamedTuple):
    """Sorting by these fields makes the order of the request irrelevant."""

    hour: float
    value: float
    unit: str
    position: int
    factor: float


class Measurements:
    """Reads a request's measurements, and keeps account of those that were left out."""

    def __init__(
        self,
        measurements: list[Measurement],
        as_of: datetime,
        vocabulary: Vocabulary,
        weight_kg: float | None,
    ) -> None:
        self._measurements, self._as_of, self._weight_kg = measurements, as_of, weight_kg
        self._left_out: dict[int, str] = {}
        self.series: dict[str, Series] = {}
        self.paths: dict[str, ResultPaths] = {}
        self.display = {name: DisplayUnit(each.unit) for name, each in vocabulary.signals.items()}
        self.newest_left_out: list[str] = []

        self._known = self._by_signal(vocabulary)
        for name, signal in vocabulary.signals.items():
            if name in self._known:
                self._read(name, signal)

    def ignored(self) -> list[Ignored]:
        left_out = sorted(self._left_out.items())
        return [{"path": measurement_path(index), "reason": why} for index, why in left_out]

    def last_time(self, name: str) -> datetime:
        return self._measurements[self.paths[name].indices[-1]].time

    def latest_potassium(self) -> Result | None:
        """The highest of the newest results, read more leniently than the model reads them."""
        results = []
        for index, hour in self._known.get(POTASSIUM, ()):
            entry = self._measurements[index]
            if entry.value >= 1 and conversion_factor(POTASSIUM, entry.unit or "mEq/L", "mmol/L"):
                results.append((hour, entry.value))
        return Result(*max(results)) if results else None

    def _by_signal(self, vocabulary: Vocabulary) -> dict[str, list[tuple[int, float]]]:
        """The index and hour of each entry up to `as_of`."""
        known = defaultdict(list)
        unmodelled = f"not a signal of this model, which reads {', '.join(vocabulary.signals)}"
        for index, entry in enumerate(self._measurements):
            if entry.start is not None and entry.start > entry.time:
                raise InvalidRequest(f"{measurement_path(index)}.start", "must not be after time")
            hour = hours_after(self._as_of, entry.time)
            if hour > 0:
                self._left_out[index] = AFTER_AS_OF
                continue
            name = entry.signal
            if name not in vocabulary.signals:
                name = name.strip().lower()
                if name not in vocabulary.signals:
                    self._left_out[index] = unmodelled
            known[name].append((index, hour))
        return known

    def _read(self, name: str, signal: Signal) -> None:
        entries = self._once_each(sorted(self._converted(name, signal)), signal)
        if signal.collected:
            series, entries = self._collected(entries, signal)
        else:
            series = Series(*(np.array([entry[n] for entry in entries]) for n in (0, 1)))
            newest_h = max(hour for _, hour in self._known[name])
            if not entries or entries[-1].hour < newest_h:
                self.newest_left_out.append(name)
        if not entries:
            return
        self.series[name] = series
        self.paths[name] = ResultPaths([entry.position for entry in entries])
        if is_level(signal, entries[-1].unit):
            self.display[name] = DisplayUnit(entries[-1].unit, 1 / entries[-1].factor)

    def _converted(self, name: str, signal: Signal) -> Iterator[_Entry]:
        factors: dict[str | None, float] = {}
        for index, hour in self._known[name]:
            entry = self._measurements[index]
            try:
                if not (factor := factors.get(unit := entry.unit)):
                    factor = factors[unit] = unit_factor(name, signal, unit, self._weight_kg)
                value = entry.value * factor
                if not signal.collected:
                    plausible(name, signal, value)
            except Unusable as fault:
                if name == CREATININE:
                    raise fault.refusal(measurement_path(index)) from None
                self._left_out[index] = fault.problem
            else:
                yield _Entry(hour, value, unit or signal.unit, index, factor)

    def _once_each(self, entries: list[_Entry], signal: Signal) -> list[_Entry]:
        if len({entry.hour for entry in entries}) == len(entries):
            return entries
        contents = []
        for entry in entries:
            source = self._measurements[entry.position]
            span = (source.start, is_level(signal, entry.unit)) if signal.collected else None
            contents.append(((entry.hour, round(entry.value, 6), span), source.id, entry.position))
        self._left_out.update(dict.fromkeys(repeats(contents), REPEATED))
        return [entry for entry in entries if entry.position not in self._left_out]

    def _collected(self, entries: list[_Entry], signal: Signal) -> tuple[Series, list[_Entry]]:
        starts_h, is_rate = [], []
        for entry in entries:
            unit = collected_unit(entry.unit, signal.unit)
            assert unit is not None
            start = self._measurements[entry.position].start
            start_h = math.inf if start is None else hours_after(self._as_of, start)
            starts_h.append(start_h if start_h < entry.hour else entry.hour - (unit.covers_h or 0))
            is_rate.append(unit.is_rate)
        spans = rate_spans(
            np.array([entry.hour for entry in entries]),
            np.array([entry.value for entry in entries]),
            np.array(starts_h),
            np.array(is_rate, bool),
            signal.plausible,
        )
        for reason, positions in spans.left_out.items():
            self._left_out.update((entries[n].position, reason) for n in positions.tolist())
        return spans.series, [entries[n] for n in spans.sources.tolist()]


def is_level(signal: Signal, unit: str | None) -> bool:
    """Whether a value in `unit` compares with the signal's own. A volume of urine does not."""
    collected = collected_unit(unit or "", signal.unit) if signal.collected else None
    return collected is None or collected.is_rate
