"""The eICU Collaborative Research Database. A stay is one unit stay; offsets are minutes."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from renalcast.cohorts.importers import tidy
from renalcast.cohorts.importers.source import Announce, Columns, Source
from renalcast.cohorts.tables import OLDEST_YEARS, CohortTables, Tally

_LABS = {
    "creatinine": "creatinine",
    "BUN": "bun",
    "potassium": "potassium",
    "bicarbonate": "bicarbonate",
}
_URINE = (
    r"(?i)\|Output \(ml\)\|.*(urine|urinary|foley|void|nephrostomy|urostomy"
    r"|(urethral|indwelling|straight|condom|suprapubic) cath)"
)
_NOT_A_URINE_VOLUME = r"(?i)count|occurrence|unmeasured|stool|incontinen|irrig"
_REMOVED_BY_DIALYSIS = r"\|(Dialysis \(ml\)\|Out|HemodialysisOut|Hemofiltration)$"
_OTHER_DIALYSIS_VOLUME = (
    r"(?i)\|Dialysis \(ml\)\||hemodialysis|crrt|cvv|ultrafiltra|peritoneal dial"
)
_LISTED_CRRT = r"\|C [AV] V H"
_LISTED_DIALYSIS = (
    rf"{_LISTED_CRRT}|\|dialysis$"
    r"|\|dialysis\|(hemodialysis|peritoneal dialysis|SLED|ultrafiltration)"
)
_ON_DIALYSIS = r"renal failure - (hemodialysis|peritoneal dialysis)"
_SMALLEST_SESSION_ML = 200
_FEWEST_CRRT_ENTRIES = 3
_DIALYSIS_TABLES = ("intakeOutput", "treatment", "pastHistory")

_STAY: Columns = {"patientunitstayid": pl.Int32}


def import_eicu(
    folder: Path, *, vitals: bool = True, announce: Announce = lambda step: None
) -> tuple[CohortTables, Tally]:
    tally = Tally()
    source = Source(folder, tally, announce)
    stays = _stays(source)
    volumes, lists = _volumes(source), _treatment_lists(source)
    path = pl.col("cellpath")

    def results() -> Iterator[pl.DataFrame]:
        yield _labs(source, tally)
        urine = volumes.filter(path.str.contains(_URINE))
        urine = tally.drop(
            urine,
            path.str.contains(_NOT_A_URINE_VOLUME),
            "urine_output: a count, or not urine alone",
        )
        yield urine.with_columns(signal=pl.lit("urine_output", tidy.SIGNAL))
        if vitals:
            yield from _vitals(source)

    runs = _runs(volumes, _listed_crrt(lists, stays), tally)
    history = source.read(
        "pastHistory",
        {**_STAY, "pasthistorypath": pl.String},
        lambda rows: rows.filter(pl.col("pasthistorypath").str.contains(_ON_DIALYSIS)),
        without_it=f"ESRD is unknown, and {tidy.UNKNOWN_DIALYSIS}",
    )["patientunitstayid"]
    dialysis_volume = path.str.contains(f"{_REMOVED_BY_DIALYSIS}|{_OTHER_DIALYSIS_VOLUME}")
    evidence = [
        history,
        volumes.filter(dialysis_volume, pl.col("value") != 0)["patient_id"],
        lists.filter("dialysis")["patient_id"],
    ]
    patients = stays.with_columns(
        esrd=tidy.flag([history], complete="pastHistory" in source),
        dialysed=tidy.flag(evidence, complete=all(table in source for table in _DIALYSIS_TABLES)),
    )
    return tidy.assemble(patients, results(), runs, tally), tally


def _stays(source: Source) -> pl.DataFrame:
    texts = dict.fromkeys(("uniquepid", "gender", "age"), pl.String)
    numbers = dict.fromkeys(("admissionweight", "unitdischargeoffset"), pl.Float64)
    rows = source.read("patient", {**_STAY, **texts, **numbers})
    return rows.drop_nulls("patientunitstayid").select(
        patient_id="patientunitstayid",
        person_id="uniquepid",
        age_years=pl.col("age").replace("> 89", str(OLDEST_YEARS)).cast(pl.Int32, strict=False),
        sex=pl.col("gender").replace_strict({"Female": "female", "Male": "male"}, default=None),
        weight_kg="admissionweight",
        discharged_h=pl.col("unitdischargeoffset") / 60,
    )


def _timed(offset: str) -> list[pl.Expr]:
    return [pl.col("patientunitstayid").alias("patient_id"), (pl.col(offset) / 60).alias("time_h")]


def _labs(source: Source, tally: Tally) -> pl.DataFrame:
    numbers = dict.fromkeys(("labresultoffset", "labresultrevisedoffset", "labresult"), pl.Float64)
    labs = source.read(
        "lab",
        {**_STAY, "labname": pl.String, **numbers},
        lambda rows: rows.filter(pl.col("labname").is_in(list(_LABS))).select(
            *_timed("labresultoffset"),
            tidy.signal_of("labname", _LABS),
            value="labresult",
            revised=pl.col("labresultrevisedoffset").fill_null(pl.col("labresultoffset")),
        ),
    )
    revised = pl.col("revised")
    superseded = revised < revised.max().over("patient_id", "time_h", "signal")
    return tally.drop(labs, superseded, pl.format("{}: revised later", "signal"))


def _vitals(source: Source) -> Iterator[pl.DataFrame]:
    def column(name: str) -> Columns:
        return {**_STAY, "observationoffset": pl.Float64, name: pl.Float64}

    yield source.read(
        "vitalAperiodic",
        column("noninvasivemean"),
        lambda rows: rows.drop_nulls("noninvasivemean").select(
            *_timed("observationoffset"), signal=pl.lit("map", tidy.SIGNAL), value="noninvasivemean"
        ),
        without_it="no blood pressure",
    )
    # The monitor writes every five minutes. An hour's mean is known at the end of that hour.
    yield source.read(
        "vitalPeriodic",
        column("heartrate"),
        lambda rows: (
            rows.filter(pl.col("heartrate") > 0)
            .select(*_timed("observationoffset"), value="heartrate")
            .group_by("patient_id", pl.col("time_h").ceil())
            .agg(pl.col("value").mean().round(1))
            .with_columns(signal=pl.lit("heart_rate", tidy.SIGNAL))
        ),
        without_it="no heart rate",
    )


def _volumes(source: Source) -> pl.DataFrame:
    """The totals columns repeat on every row of an entry, so only the cell's own value is read."""
    numbers = dict.fromkeys(("intakeoutputoffset", "cellvaluenumeric"), pl.Float64)
    wanted = "|".join(
        f"({part})" for part in (_URINE, _REMOVED_BY_DIALYSIS, _OTHER_DIALYSIS_VOLUME)
    )
    return source.read(
        "intakeOutput",
        {**_STAY, "cellpath": pl.String, **numbers},
        lambda rows: rows.filter(pl.col("cellpath").str.contains(wanted)).select(
            *_timed("intakeoutputoffset"), "cellpath", value="cellvaluenumeric"
        ),
        without_it=f"no urine output, and {tidy.UNKNOWN_DIALYSIS}",
    )


def _runs(volumes: pl.DataFrame, listed_crrt: pl.DataFrame, tally: Tally) -> list[pl.DataFrame]:
    """CRRT from removals in close succession, and then a session for each other large one."""
    removed = volumes.filter(pl.col("cellpath").str.contains(_REMOVED_BY_DIALYSIS))
    crrt = tidy.runs_of(removed).filter(pl.col("entries") >= _FEWEST_CRRT_ENTRIES)
    # The first entry holds the hour before it.
    crrt = tidy.labelled(crrt.with_columns(pl.col("start_h") - 1), "crrt", "imputed")
    listed_crrt = tidy.apart_from(listed_crrt, crrt)
    lone = removed.with_columns(start_h="time_h", end_h="time_h")
    lone = tidy.apart_from(tidy.apart_from(lone, crrt), listed_crrt)
    small = pl.col("value").abs().fill_null(0) < _SMALLEST_SESSION_ML
    lone = tally.drop(
        lone, small, f"dialysis volumes: a lone removal under {_SMALLEST_SESSION_ML} mL"
    )
    return [crrt, listed_crrt, tidy.sessions_ending_at(lone)]


def _treatment_lists(source: Source) -> pl.DataFrame:
    """One row for each saved list of treatments: whether it names `crrt`, and any `dialysis`."""
    named = pl.col("treatmentstring").str.contains
    return source.read(
        "treatment",
        {**_STAY, "treatmentoffset": pl.Float64, "treatmentstring": pl.String},
        lambda rows: (
            rows.select(
                *_timed("treatmentoffset"),
                crrt=named(_LISTED_CRRT),
                dialysis=named(_LISTED_DIALYSIS),
            )
            .group_by("patient_id", "time_h")
            .agg(pl.col("crrt", "dialysis").any())
        ),
        without_it=tidy.UNKNOWN_DIALYSIS,
    ).sort("patient_id", "time_h")


def _listed_crrt(lists: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """From the first list that names CRRT to the next that does not, or to discharge."""
    changes = lists.filter(pl.col("crrt").ne_missing(pl.col("crrt").shift().over("patient_id")))
    runs = (
        changes.with_columns(end_h=pl.col("time_h").shift(-1).over("patient_id"))
        .filter("crrt")
        .join(stays, on="patient_id")
        .select("patient_id", start_h="time_h", end_h=pl.coalesce("end_h", "discharged_h"))
        .filter(pl.col("end_h") > pl.col("start_h"))
    )
    return tidy.labelled(runs, "crrt", "problem_list")
