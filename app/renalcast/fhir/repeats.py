"""Results that would count something twice: flowsheet copies, and irrigant in urine."""

import math
from collections import defaultdict
from collections.abc import Iterator

from renalcast.clinical.units import collected_unit
from renalcast.fhir.observations import Result
from renalcast.fhir.omissions import Omission


def without_repeats(results: list[Result]) -> tuple[list[Result], list[Omission]]:
    omitted = dict([*_copies(results), *_irrigant(results)])
    kept = [result for result in results if result not in omitted]
    return kept, [result.omitted(reason) for result, reason in omitted.items()]


def _copies(results: list[Result]) -> Iterator[tuple[Result, str]]:
    if copies := [result for result in results if result.concept.is_copy]:
        originals = {(r.signal, r.seconds, r.value) for r in results if not r.concept.is_copy}
        for copy in copies:
            if (copy.signal, copy.seconds, copy.value) in originals:
                yield copy, "it repeats a laboratory result"


def _irrigant(results: list[Result]) -> Iterator[tuple[Result, str]]:
    """Where irrigant was charted at the same time, it is taken off the volume that came out."""
    instilled: defaultdict[float, float] = defaultdict(float)
    for result in results:
        if result.concept.name == "irrigant":
            instilled[result.seconds] += _millilitres(result)
            yield result, "it is bladder irrigant, not urine"
    for result in results:
        if result.concept.name == "urine_with_irrigant":
            net = _millilitres(result) - instilled.pop(result.seconds, math.nan)
            if net >= 0:
                result.value, result.unit = net, "mL"
            else:
                yield result, "it includes bladder irrigant, with no matching volume to subtract"


def _millilitres(result: Result) -> float:
    unit = collected_unit(result.unit)
    return math.nan if unit is None or unit.is_rate or result.flaw else result.value * unit.factor
