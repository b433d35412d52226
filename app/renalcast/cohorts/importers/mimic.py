"""MIMIC-IV and MIMIC-III. A stay is one hospital admission."""

from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from renalcast.clinical.units import conversion_factor
from renalcast.cohorts.importers import mimic_codes as codes
from renalcast.cohorts.importers import tidy
from renalcast.cohorts.importers.mimic_dialysis import dialysis_runs, read_procedures
from renalcast.cohorts.importers.mimic_tables import Mimic
from renalcast.cohorts.importers.source import Announce, Source
from renalcast.cohorts.load import PLAUSIBLE_PATIENT
from renalcast.cohorts.tables import CohortTables, Tally

_DIALYSIS_CHARTED = (*codes.CRRT_FLOWS, *codes.EFFLUENT_PARTS, codes.IHD_OUTPUT)


def import_mimic(
    folder: Path, *, vitals: bool = True, announce: Announce = lambda step: None
) -> tuple[CohortTables, Tally]:
    tally = Tally()
    mimic = Mimic(Source(folder, tally, announce))

    def events(
        table: str, value: str, items: Collection[int], without_it: str = ""
    ) -> pl.DataFrame:
        rows = mimic.events(table, value, items, without_it)
        rows = tally.drop(rows, pl.col("withdrawn"), f"{table}: marked as an error")
        rows = tally.drop(rows, pl.col("patient_id").is_null(), f"{table}: outside any admission")
        return rows.drop("withdrawn")

    vital_items = tidy.wanted(codes.VITALS, vitals=vitals)
    # Fail on a missing labevents before the hour that a full chartevents can take.
    mimic.source.header("labevents")
    charted = events(
        "chartevents",
        "valuenum",
        (*vital_items, *codes.WEIGHTS, *_DIALYSIS_CHARTED, *codes.UNTIMED_CHARTED),
        "no vital signs, fewer weights, and dialysis from procedure records alone, which miss some",
    )
    outputs = events(
        "outputevents",
        "value",
        (*codes.URINE, codes.URINE_WITH_IRRIGANT, *codes.UNTIMED_OUTPUTS),
        "no urine output",
    )
    irrigated = pl.col("itemid") == codes.URINE_WITH_IRRIGANT
    outputs = tally.drop(outputs, irrigated, "urine_output: mixed with bladder irrigant")
    procedures = read_procedures(mimic, tally)
    weights = _weights(mimic, _of(charted, codes.WEIGHTS))
    dialysed = [
        procedures,
        _of(charted, (*codes.UNTIMED_CHARTED, codes.IHD_OUTPUT)),
        _of(outputs, codes.UNTIMED_OUTPUTS),
    ]

    def results() -> Iterator[pl.DataFrame]:
        yield events("labevents", "valuenum", codes.LABS).select(_as_result(codes.LABS))
        yield _of(outputs, codes.URINE).select(
            _as_result(dict.fromkeys(codes.URINE, "urine_output"))
        )
        yield _of(charted, vital_items).select(_as_result(codes.VITALS))

    patients = _with_flags(mimic, dialysed).join(weights, on="patient_id", how="left")
    timed = _of(charted, _DIALYSIS_CHARTED).drop_nulls("time_h")
    runs = dialysis_runs(procedures, timed, weights, tally)
    return tidy.assemble(patients, results(), runs, tally), tally


def _of(events: pl.DataFrame, items: Collection[int]) -> pl.DataFrame:
    return events.filter(pl.col("itemid").is_in(list(items)))


def _as_result(signals: dict[int, str]) -> list[str | pl.Expr]:
    return ["patient_id", "time_h", tidy.signal_of("itemid", signals), "value"]


def _with_flags(mimic: Mimic, dialysed: list[pl.DataFrame]) -> pl.DataFrame:
    """The admissions with `esrd` and `dialysed`, each null where its tables are missing."""
    diagnoses = mimic.codes("diagnoses_icd", f"ESRD is unknown, and {tidy.UNKNOWN_DIALYSIS}")
    operations = mimic.codes("procedures_icd", tidy.UNKNOWN_DIALYSIS)

    def coded(table: pl.DataFrame, pattern: str) -> pl.DataFrame:
        return table.filter(pl.col("code").str.contains(pattern))

    def flag(evidence: list[pl.DataFrame], needed_tables: list[str]) -> pl.Expr:
        complete = all(table in mimic.source for table in needed_tables)
        return tidy.flag((rows["patient_id"] for rows in evidence), complete=complete)

    coded_dialysis = [
        coded(diagnoses, codes.DIALYSIS_STATUS),
        coded(operations, codes.DIALYSIS_PROCEDURE),
    ]
    return mimic.people().with_columns(
        esrd=flag([coded(diagnoses, codes.ESRD)], ["diagnoses_icd"]),
        dialysed=flag(
            dialysed + coded_dialysis, ["diagnoses_icd", "procedures_icd", mimic.procedure_table]
        ),
    )


def _weights(mimic: Mimic, charted: pl.DataFrame) -> pl.DataFrame:
    """The first charted weight; or else one on a procedure record; or else a clinic's."""
    found = [
        charted.sort("time_h", "itemid", descending=[False, True]).select("patient_id", "value")
    ]
    if not mimic.is_third:
        found += [_procedure_weights(mimic), _clinic_weights(mimic)]
    plausible = pl.col("value").is_between(*PLAUSIBLE_PATIENT["weight_kg"])
    weights = pl.concat(found).filter(plausible).unique("patient_id", keep="first")
    return weights.rename({"value": "weight_kg"})


def _procedure_weights(mimic: Mimic) -> pl.DataFrame:
    table, source = mimic.procedure_table, mimic.source
    if table not in source or "patientweight" not in source.header(table):
        return pl.DataFrame(schema={"patient_id": pl.Int32, "value": pl.Float64})
    columns = {"hadm_id": pl.Int32, "starttime": pl.String, "patientweight": pl.Float64}
    rows = source.read(table, columns).sort("starttime", "patientweight")
    return rows.select(patient_id="hadm_id", value="patientweight")


def _clinic_weights(mimic: Mimic) -> pl.DataFrame:
    """Weights from the year up to each admission, the latest first."""
    texts = dict.fromkeys(("chartdate", "result_name", "result_value"), pl.String)
    rows = mimic.source.read(
        "omr",
        {"subject_id": pl.Int32, **texts},
        lambda rows: rows.filter(result_name="Weight (Lbs)").select(
            "subject_id",
            at=pl.col("chartdate").str.to_datetime("%Y-%m-%d", strict=False),
            value=pl.col("result_value").cast(pl.Float64, strict=False)
            * conversion_factor("weight", "lb", "kg"),
        ),
        without_it="no weights from clinics",
    )
    days_before = (pl.col("admittime") - pl.col("at")).dt.total_hours() / 24
    recent = mimic.admissions.join(rows, on="subject_id").filter(days_before.is_between(0, 365))
    return recent.sort("at", "value", descending=True).select(patient_id="hadm_id", value="value")
