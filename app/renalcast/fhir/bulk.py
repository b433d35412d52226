"""A FHIR bulk export as a cohort, read by the same rules as a Bundle."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import polars as pl

from renalcast.clinical.vocabulary import Vocabulary
from renalcast.cohorts.tables import MEASUREMENT_SCHEMA, TREATMENT_SCHEMA, CohortTables, Tally
from renalcast.errors import InvalidCohort
from renalcast.fhir.chart import read_chart
from renalcast.fhir.codes import CodeTable, load_codes
from renalcast.fhir.export import Export
from renalcast.fhir.stays import Rows, StayWriter
from renalcast.fhir.subjects import UnknownPatient

_PATIENTS = pl.Schema(
    {
        "patient_id": pl.String,
        "person_id": pl.String,
        "age_years": pl.Int64,
        "sex": pl.String,
        "weight_kg": pl.Float64,
        "esrd": pl.Boolean,
        "untimed_dialysis": pl.Boolean,
    }
)
_MEASUREMENTS = pl.Schema({**MEASUREMENT_SCHEMA, "start_h": pl.Float64()})
# Rows as Python objects take several times the memory of a frame.
_ROWS_AT_ONCE = 100_000


def import_bulk(
    source: Path,
    vocabulary: Vocabulary,
    codes: CodeTable | None = None,
    announce: Callable[[str], object] = lambda _: None,
) -> tuple[CohortTables, Tally]:
    """`source` is one NDJSON file or a folder of them, plain or gzipped."""
    tally, frames = Tally(), []
    with tempfile.TemporaryFile() as scratch:
        export = Export(codes or load_codes(), scratch, tally)
        export.read(source, announce)
        announce("Reading each patient's chart")
        writer = StayWriter(vocabulary, tally, export.has_procedures)
        for person_id, collected in export.patients():
            try:
                writer.add(person_id, read_chart(collected, person_id))
            except UnknownPatient:
                reason = "resources of patients on different servers who share an id"
                tally.left_out[reason] += sum(map(len, collected.entries.values()))
            if len(writer.rows.measurements) > _ROWS_AT_ONCE:
                frames.append(_take_measurements(writer.rows))
    rows = writer.rows
    if not tally.kept[f"{vocabulary.main_signal} results"]:
        reasons = "; ".join(f"{count:,} {why}" for why, count in tally.left_out.most_common(4))
        raise InvalidCohort(f"{source}: no usable {vocabulary.main_signal} result. {reasons}")
    if not export.has_procedures:
        tally.notes.append("The export has no Procedures, so dialysis is unknown in every stay.")
    tally.kept["stays"] = len(rows.patients)
    treatments = pl.DataFrame(rows.treatments, TREATMENT_SCHEMA).with_columns(
        timing=pl.lit("recorded")
    )
    measurements = pl.concat([*frames, _take_measurements(rows)])
    return CohortTables(pl.DataFrame(rows.patients, _PATIENTS), measurements, treatments), tally


def _take_measurements(rows: Rows) -> pl.DataFrame:
    frame = pl.DataFrame(rows.measurements, _MEASUREMENTS, orient="row")
    rows.measurements.clear()
    return frame
