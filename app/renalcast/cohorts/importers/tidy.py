"""The steps that every publisher's data goes through on its way into a cohort."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from renalcast.cohorts.load import without_implausible_details
from renalcast.cohorts.tables import OLDEST_YEARS, CohortTables, Tally, count_by

# Unit, and the range outside which a value cannot be true.
SIGNALS = {
    "bicarbonate": ("mmol/L", 2, 60),
    "bun": ("mg/dL", 1, 350),
    "creatinine": ("mg/dL", 0.08, 50),
    "heart_rate": ("bpm", 10, 300),
    "map": ("mmHg", 10, 250),
    "potassium": ("mmol/L", 1, 12),
    "urine_output": ("mL", 0, 8000),
}
SIGNAL = pl.Enum(list(SIGNALS))
VITALS = ("heart_rate", "map")
SESSION_H = 4.0
# Entries further apart than this belong to different runs of CRRT.
MAX_CRRT_GAP_H = 4.0
UNKNOWN_DIALYSIS = "no stay can be called free of dialysis"

_RUN_SCHEMA = {
    "patient_id": pl.Int32,
    "kind": pl.String,
    "start_h": pl.Float64,
    "end_h": pl.Float64,
    "timing": pl.String,
    "effluent_ml_kg_h": pl.Float64,
}


def wanted(signals: Mapping[Any, str], *, vitals: bool) -> dict[Any, str]:
    return {code: name for code, name in signals.items() if vitals or name not in VITALS}


def signal_of(column: str, signals: Mapping[Any, str]) -> pl.Expr:
    return pl.col(column).replace_strict(signals, default=None, return_dtype=SIGNAL).alias("signal")


def flag(evidence: Iterable[pl.Series], *, complete: bool) -> pl.Expr:
    """True for the stays in `evidence`. The rest are false only if every table was there."""
    shown = pl.col("patient_id").is_in(pl.concat(evidence).implode())
    return pl.when(shown).then(True).otherwise(False if complete else None)


def runs_of(entries: pl.DataFrame) -> pl.DataFrame:
    """Timed entries joined into runs, each with the number of its `entries`."""
    gap_h = pl.col("time_h").diff().over("patient_id").fill_null(float("inf"))
    return (
        entries.select("patient_id", "time_h")
        .unique()
        .sort("patient_id", "time_h")
        .group_by("patient_id", run=(gap_h > MAX_CRRT_GAP_H + 1e-6).cum_sum(), maintain_order=True)
        .agg(start_h=pl.col("time_h").min(), end_h=pl.col("time_h").max(), entries=pl.len())
        .drop("run")
    )


def sessions_ending_at(entries: pl.DataFrame) -> pl.DataFrame:
    """A usual session of IHD up to each entry of the fluid that it removed."""
    sessions = entries.select("patient_id", start_h=pl.col("time_h") - SESSION_H, end_h="time_h")
    return labelled(sessions.unique(), "ihd", "imputed")


def labelled(runs: pl.DataFrame, kind: str, timing: str) -> pl.DataFrame:
    return runs.with_columns(kind=pl.lit(kind), timing=pl.lit(timing))


def apart_from(rows: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """The `rows` whose period overlaps none of the same patient's `runs`."""
    numbered = rows.with_row_index()
    pairs = numbered.join(runs.select("patient_id", first="start_h", last="end_h"), on="patient_id")
    met = pairs.filter(pl.col("start_h") <= pl.col("last"), pl.col("end_h") >= pl.col("first"))
    return numbered.join(met, on="index", how="anti", maintain_order="left").drop("index")


def assemble(
    patients: pl.DataFrame,
    results: Iterable[pl.DataFrame],
    runs: Iterable[pl.DataFrame],
    tally: Tally,
) -> CohortTables:
    """`patients` has `dialysed`: whether codes or history show dialysis, or null if unknown."""
    treatments = pl.concat([pl.DataFrame(schema=_RUN_SCHEMA), *runs], how="diagonal_relaxed")
    treatments = _of_known(treatments.select(*_RUN_SCHEMA), patients, "treatments", tally)
    treatments = treatments.with_columns(pl.col("start_h", "end_h").round(3))
    treatments = treatments.unique().sort("patient_id", "start_h", "end_h", "kind", "timing")
    is_timed = pl.col("patient_id").is_in(treatments["patient_id"].implode())
    patients = without_implausible_details(patients, tally).select(
        "patient_id",
        "person_id",
        pl.col("age_years").clip(upper_bound=OLDEST_YEARS).cast(pl.Int64),
        "sex",
        pl.col("weight_kg").round(1),
        "esrd",
        untimed_dialysis=pl.col("dialysed") & ~is_timed,
    )
    measurements = pl.concat(_cleaned(part, patients, tally) for part in results)
    units = {name: unit for name, (unit, _, _) in SIGNALS.items()}
    unit = pl.Series(units.values(), dtype=pl.Enum(sorted(set(units.values()))))
    measurements = measurements.with_columns(unit=unit.gather(measurements["signal"].to_physical()))
    tally.kept["stays"] = len(patients)
    tally.kept["stays with timed dialysis"] = treatments["patient_id"].n_unique()
    tally.kept["stays with untimed dialysis"] = int(patients["untimed_dialysis"].sum())
    tally.kept.update(count_by(measurements, pl.col("signal")))
    tally.kept.update(count_by(treatments, pl.format("{}, {}", "kind", "timing")))
    return CohortTables(patients.sort("patient_id"), measurements, treatments)


def _of_known(rows: pl.DataFrame, patients: pl.DataFrame, what: str, tally: Tally) -> pl.DataFrame:
    known = pl.col("patient_id").is_in(patients["patient_id"].implode()).fill_null(False)
    return tally.drop(rows, ~known, f"{what}: of no listed stay")


def _cleaned(results: pl.DataFrame, patients: pl.DataFrame, tally: Tally) -> pl.DataFrame:
    """One row for each patient, time and signal: values averaged, and urine summed."""
    results = _of_known(results, patients, "results", tally)
    code, value = pl.col("signal").to_physical(), pl.col("value")
    _, lows, highs = zip(*SIGNALS.values(), strict=True)
    low, high = (pl.lit(pl.Series(ends, dtype=pl.Float64)).gather(code) for ends in (lows, highs))
    for where, reason in (
        (pl.col("time_h").is_null(), "no readable time"),
        (value.is_null(), "no number, as when only a limit is reported"),
        (~value.is_between(low, high), "impossible value"),
    ):
        results = tally.drop(results, where, pl.format(f"{{}}: {reason}", "signal"))
    keys = ("patient_id", "time_h", "signal")
    results = results.select("patient_id", pl.col("time_h").round(3), "signal", "value").sort(keys)
    as_before = pl.all_horizontal(pl.col(keys).eq_missing(pl.col(keys).shift()))
    marked = results.with_columns(again=as_before)
    # Few rows share a time, so only those are grouped.
    shared = pl.col("again") | pl.col("again").shift(-1, fill_value=False)
    is_volume = pl.col("signal").first() == "urine_output"
    pooled = (
        marked.with_row_index()
        .filter(shared)
        .group_by((~pl.col("again")).cum_sum())
        .agg(pl.col("index").min(), pl.when(is_volume).then(value.sum()).otherwise(value.mean()))
    )
    values = results["value"].scatter(pooled["index"], pooled["value"].round(4))
    tally.changed["results at one time: averaged, or summed if urine"] += int(marked["again"].sum())
    return results.with_columns(values).filter(~marked["again"])
