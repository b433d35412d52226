"""The measurements table: which rows the model knows, in the model's units."""

from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import polars as pl

from renalcast.clinical import units
from renalcast.clinical.vocabulary import Signal, Vocabulary
from renalcast.cohorts.mapping import MAPPING_FILE, LocalTest, folded
from renalcast.cohorts.sheet import Sheet
from renalcast.cohorts.tables import NOT_MODELLED, Tally
from renalcast.cohorts.timeline import Timeline
from renalcast.errors import InvalidCohort

_CENSORED = r"^[<>≤≥]=?\s*\d"
_MOST_NAMED_TESTS = 20
FEW_SLIPS = 5
_TYPO_LIKENESS = 0.85


class _Reading(NamedTuple):
    """How to read one test in one unit. A null `factor` means that the unit is unknown."""

    factor: float | None
    is_rate: bool = False
    per_kg: bool = False
    covers_h: float | None = None


_READING_SCHEMA = dict(
    zip(_Reading._fields, (pl.Float64, pl.Boolean, pl.Boolean, pl.Float64), strict=True)
)


def load_results(
    sheet: Sheet, timeline: Timeline, weights_kg: pl.Series, vocabulary: Vocabulary, tally: Tally
) -> pl.DataFrame:
    """Columns: patient, signal, time_h, value, and for collected signals start_h and is_rate."""
    sheet.require("signal", "value")
    tests = _known_tests(sheet, vocabulary)
    sheet = _with_values(_of_known_tests(sheet, tests, tally), tally)
    test = sheet.lookup("signal", {name: n for n, name in enumerate(tests)}, pl.UInt32())
    reading = _readings(sheet, test, list(tests.values()), vocabulary)
    signals = pl.Series(
        [known.signal for known in tests.values()], dtype=pl.Enum(list(vocabulary.signals))
    )
    patient = timeline.patient_rows(sheet)
    results = reading.with_columns(
        patient=patient,
        signal=signals.gather(test),
        time_h=timeline.hours(sheet, "time_h"),
        start_h=timeline.hours(sheet, "start_h", required=False),
        value=sheet.numbers("value") * reading["factor"],
    )
    sheet.refuse(results["start_h"] > results["time_h"], "signal", "ends before it starts")
    weight_kg = pl.lit(weights_kg).gather("patient")
    results = results.select(
        "patient",
        "signal",
        "time_h",
        pl.col("value") * pl.when("per_kg").then(weight_kg).otherwise(1),
        pl.col("start_h").fill_null(pl.col("time_h") - pl.col("covers_h")),
        "is_rate",
    )
    no_weight = pl.format("{}: per kg, and the weight is unknown", "signal")
    results = tally.drop(results, pl.col("value").is_null(), no_weight)
    for name, signal in vocabulary.signals.items():
        if not signal.collected:
            results = _plausible(results, name, signal, sheet.path, tally)
    return results


def _plausible(
    results: pl.DataFrame, name: str, signal: Signal, path: Path, tally: Tally
) -> pl.DataFrame:
    low, high = signal.plausible
    problem = f"outside {low:g} to {high:g} {signal.unit}"
    outside = (pl.col("signal") == name) & ~pl.col("value").is_between(low, high)
    kept = tally.drop(results, outside, f"{name}: {problem}")
    dropped = len(results) - len(kept)
    # Under a wrong unit, the values that happen to be in range are wrong too.
    if dropped > max(FEW_SLIPS, (kept["signal"] == name).sum()):
        raise InvalidCohort(f"{path}: most {name} values are {problem}; check their unit")
    return kept


def _known_tests(sheet: Sheet, vocabulary: Vocabulary) -> dict[str, LocalTest]:
    """By folded name. A mapping may name signals of other models, which are then left out."""
    signals = {folded(name): name for name in vocabulary.signals}
    tests = {key: LocalTest(signal=name) for key, name in signals.items()}
    for theirs, test in sheet.mapping.tests.items():
        if name := signals.get(folded(test.signal)):
            tests[folded(theirs)] = test.model_copy(update={"signal": name})
        elif near := get_close_matches(folded(test.signal), signals, 1, _TYPO_LIKENESS):
            raise InvalidCohort(
                f"{MAPPING_FILE}: tests.{theirs}: {test.signal!r} is no signal; "
                f"did you mean {signals[near[0]]}?"
            )
        else:
            tests.pop(folded(theirs), None)
    return tests


def _of_known_tests(sheet: Sheet, tests: dict[str, LocalTest], tally: Tally) -> Sheet:
    sheet.refuse(sheet.is_missing("signal"), "signal", "is empty")
    known = sheet.lookup("signal", dict.fromkeys(tests, True), pl.Boolean()).is_not_null()
    others = sheet.frame["signal"].filter(~known).value_counts(name="rows")
    ranked = sorted(others.rows(), key=lambda other: (-other[1], str(other[0])))
    for rank, (name, count) in enumerate(ranked):
        label = str(name).strip()[:40] if rank < _MOST_NAMED_TESTS else "other tests"
        tally.left_out[label + NOT_MODELLED] += count
    if ranked and not known.any():
        raise InvalidCohort(
            f"{sheet.path}: has none of the model's signals, but has {ranked[0][0]!r}; "
            f"name them under [tests] in {MAPPING_FILE}"
        )
    return sheet.where(known)


def _with_values(sheet: Sheet, tally: Tally) -> Sheet:
    if sheet.frame["value"].dtype.is_numeric():
        empty = sheet.numbers("value").is_null()
    else:
        censored = sheet.matches("value", _CENSORED)
        tally.left_out["measurements: only a limit, such as <0.2"] += int(censored.sum())
        sheet = sheet.where(~censored)
        empty = sheet.is_missing("value")
    tally.left_out["measurements: no value"] += int(empty.sum())
    return sheet.where(~empty)


def _readings(
    sheet: Sheet, test: pl.Series, tests: list[LocalTest], vocabulary: Vocabulary
) -> pl.DataFrame:
    """Each row's `_Reading`, worked out once for each pair of test and unit."""
    spellings = ["", *(sheet.distinct("unit").unique() if "unit" in sheet else ())]
    spelling = sheet.convert("unit", lambda text: text.fill_null("").cast(pl.Enum(spellings)))
    pair = test.cast(pl.Int64) * len(spellings) + spelling.to_physical()
    pairs = pair.unique().sort()
    readings = []
    for code in pairs:
        known = tests[code // len(spellings)]
        reading = _reading(known, spellings[code % len(spellings)] or known.unit or "", vocabulary)
        if reading.factor is None:
            signal = vocabulary.signals[known.signal]
            accepted = units.accepted_units(known.signal, signal.unit)
            listed = ", ".join(units.COLLECTED_UNITS if signal.collected else accepted)
            fix = (
                "" if "unit" in sheet else f"; add it, or state it under [tests] in {MAPPING_FILE}"
            )
            sheet.refuse(pair == code, "unit", f"must be one of {listed} for {known.signal}{fix}")
        readings.append(reading)
    return pl.DataFrame(readings, _READING_SCHEMA, orient="row")[pairs.search_sorted(pair)]


def _reading(test: LocalTest, unit: str, vocabulary: Vocabulary) -> _Reading:
    signal = vocabulary.signals[test.signal]
    if signal.collected:
        read = units.collected_unit(unit, signal.unit)
        return (
            _Reading(read.factor, read.is_rate, read.per_kg, read.covers_h)
            if read
            else _Reading(None)
        )
    if test.whole_urea:
        to_mg_dl = units.urea_to_bun_factor(unit)
        onward = units.conversion_factor(test.signal, "mg/dL", signal.unit)
        return _Reading(to_mg_dl and onward and to_mg_dl * onward)
    # A pure number needs no unit written beside it.
    return _Reading(units.conversion_factor(test.signal, unit or "1", signal.unit))
