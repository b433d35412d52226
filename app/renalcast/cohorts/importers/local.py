"""A hospital's own export, checked and rewritten in the plain columns."""

from pathlib import Path

import polars as pl

from renalcast.clinical.vocabulary import Vocabulary
from renalcast.cohorts.load import INTENSITIES, load
from renalcast.cohorts.mapping import read_mapping
from renalcast.cohorts.tables import CohortTables, Tally, count_by


def import_local(
    folder: Path, vocabulary: Vocabulary, mapping_file: Path | None = None
) -> tuple[CohortTables, Tally]:
    tally = Tally()
    loaded = load(folder, vocabulary, read_mapping(folder, mapping_file), tally)
    patient_id = pl.lit(loaded.patients["patient_id"]).gather("patient").alias("patient_id")
    units = {name: signal.unit for name, signal in vocabulary.signals.items()}
    collected = [name for name, signal in vocabulary.signals.items() if signal.collected]
    unit = pl.col("signal").replace_strict(units, return_dtype=pl.String)
    is_volume = pl.col("signal").is_in(collected) & ~pl.col("is_rate")
    measurements = loaded.results.sort(loaded.results.columns).select(
        patient_id,
        "time_h",
        "signal",
        "value",
        unit=pl.when(is_volume).then(unit.str.strip_suffix("/h")).otherwise(unit),
        start_h="start_h",
    )

    def stated_as(field: str) -> pl.Expr:
        kinds = [name for name, kind in vocabulary.treatments.items() if kind.intensity == field]
        return pl.when(pl.col("kind").is_in(kinds)).then("intensity").alias(field)

    treatments = loaded.treatments.sort(loaded.treatments.columns).select(
        patient_id, "kind", "start_h", "end_h", "timing", *map(stated_as, INTENSITIES)
    )
    tally.kept["stays"] = len(loaded.patients)
    tally.kept.update(count_by(measurements, pl.col("signal")))
    tally.kept.update(count_by(treatments, pl.col("kind")))
    return CohortTables(loaded.patients, measurements, treatments), tally
