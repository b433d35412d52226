"""Reading a cohort's folder into stays."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from renalcast.clinical.history import Series, Treatment
from renalcast.clinical.urine import rate_spans
from renalcast.clinical.vocabulary import Signal, Vocabulary
from renalcast.cohorts.cohort import Cohort, PackedSeries
from renalcast.cohorts.load import load
from renalcast.cohorts.mapping import read_mapping
from renalcast.cohorts.tables import Tally, count_by

__all__ = ["Cohort", "read_cohort"]


def read_cohort(folder: Path | str, vocabulary: Vocabulary) -> Cohort:
    """The stays in `folder`, in the vocabulary's signals and units. Raises `InvalidCohort`."""
    folder, tally = Path(folder), Tally()
    loaded = load(folder, vocabulary, read_mapping(folder), tally)
    patients = loaded.patients.with_row_index("row").sort("patient_id")
    youngest = vocabulary.min_age_years
    patients = tally.drop(
        patients, pl.col("age_years") < youngest, f"stays: age under {youngest:g}"
    )
    tally.kept["stays"] = len(patients)

    def renumbered(rows: pl.DataFrame, what: str) -> pl.DataFrame:
        positions = pl.int_range(len(patients), eager=True)
        rows = rows.with_columns(
            pl.col("patient")
            .replace_strict(patients["row"], positions, default=None)
            .cast(pl.Int32)
        )
        rows = tally.drop(rows, pl.col("patient").is_null(), f"{what}: of a stay that was left out")
        rows = rows.sort(rows.columns)
        repeated = pl.all_horizontal(pl.all().eq_missing(pl.all().shift()))
        return tally.drop(rows, repeated, f"{what}: a repeat of another row")

    signals = {}
    for name, signal in vocabulary.signals.items():
        results = renumbered(loaded.results.filter(signal=name).drop("signal"), name)
        signals[name] = _pack(name, signal, results, len(patients), tally)
    treatments = renumbered(loaded.treatments, "treatments")
    tally.kept.update(count_by(treatments, pl.col("kind")))
    return Cohort(
        name=folder.resolve().name,
        tally=Tally(tally.kept, +tally.left_out, +tally.changed),
        patients=_with_uncertain_times(patients.drop("row"), treatments),
        signals=signals,
        treatments=_runs_by_patient(treatments),
        admitted_h=0.0 if loaded.counts_from_admission else None,
    )


def _pack(
    name: str, signal: Signal, results: pl.DataFrame, patient_count: int, tally: Tally
) -> PackedSeries:
    bounds = results["patient"].to_numpy().searchsorted(np.arange(patient_count + 1))
    hours, values = results["time_h"].to_numpy(), results["value"].to_numpy()
    tally.kept[name] = len(results)
    if not signal.collected:
        return _read_only(PackedSeries(Series(hours, values), bounds))

    starts_h, is_rate = results["start_h"].to_numpy(), results["is_rate"].to_numpy()
    spans = np.empty((3, len(results)))
    span_bounds = np.zeros_like(bounds)
    for patient, (first, last) in enumerate(pairwise(bounds)):
        filled = span_bounds[patient]
        if last > first:
            own = slice(first, last)
            found = rate_spans(
                hours[own], values[own], starts_h[own], is_rate[own], signal.plausible
            )
            rates, filled = found.series, filled + len(found.series)
            spans[:, span_bounds[patient] : filled] = rates.hours, rates.values, rates.starts_h
            for reason, entries in found.left_out.items():
                tally.left_out[f"{name}: {reason}"] += len(entries)
                tally.kept[name] -= len(entries)
        span_bounds[patient + 1] = filled
    return _read_only(PackedSeries(Series(*spans[:, : span_bounds[-1]]), span_bounds))


def _read_only(packed: PackedSeries) -> PackedSeries:
    """Stays are views of these arrays, so a write to one would change the cohort."""
    for array in (packed.series.hours, packed.series.values, packed.series.starts_h):
        if array is not None:
            array.flags.writeable = False
    return packed


def _runs_by_patient(treatments: pl.DataFrame) -> dict[int, tuple[Treatment, ...]]:
    runs = defaultdict(list)
    columns = ("patient", "kind", "start_h", "end_h", "intensity")
    for patient, *run in treatments.select(columns).iter_rows():
        runs[patient].append(Treatment(*run))
    return {patient: tuple(own) for patient, own in runs.items()}


def _with_uncertain_times(patients: pl.DataFrame, treatments: pl.DataFrame) -> pl.DataFrame:
    uncertain = treatments.filter(pl.col("timing") != "recorded")
    firsts = uncertain.group_by("patient").agg(uncertain_from_h=pl.col("start_h").min())
    numbered = patients.with_columns(patient=pl.int_range(pl.len(), dtype=pl.Int32))
    return numbered.join(firsts, on="patient", how="left", maintain_order="left").drop("patient")
