"""MIMIC's tables, with the differences between its third and fourth editions evened out."""

from collections.abc import Collection
from typing import Any

import polars as pl

from renalcast.cohorts.importers.source import Columns, Source
from renalcast.cohorts.tables import OLDEST_YEARS
from renalcast.cohorts.timestamps import hours_between
from renalcast.errors import InvalidCohort

_BEFORE_ADMISSION = pl.duration(hours=24)
_IDS: Columns = {"subject_id": pl.Int32, "hadm_id": pl.Int32}
_ERROR_FLAGS = ("error", "iserror")


def instant(column: str) -> pl.Expr:
    return pl.col(column).str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False, cache=False)


def require_times(times: pl.Series, table: str) -> None:
    """A stray bad time is counted later. With none readable, the file was saved in another form."""
    if len(times) and times.is_null().all():
        raise InvalidCohort(
            f"{table}: has no time written as 2150-01-31 14:30:00; import the file as published, "
            "not as a spreadsheet saved it"
        )


class Mimic:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.is_third = "dob" in source.header("patients")
        self.procedure_table = "procedureevents_mv" if self.is_third else "procedureevents"
        self.admissions = source.read(
            "admissions",
            {**_IDS, "admittime": pl.String, "dischtime": pl.String},
            lambda rows: rows.drop_nulls("hadm_id"),
        ).with_columns(instant("admittime"), instant("dischtime"))
        require_times(self.admissions["admittime"], "admissions")

    def people(self) -> pl.DataFrame:
        """Each admission's patient_id, person_id, sex and age_years."""
        admitted = pl.col("admittime")
        if self.is_third:
            dated: Columns = {"dob": pl.String}
            age = ((admitted - instant("dob")).dt.total_days() / 365.25).floor()
        else:
            dated = {"anchor_age": pl.Int32, "anchor_year": pl.Int32}
            age = pl.col("anchor_age") + admitted.dt.year() - pl.col("anchor_year")
        people = self.source.read(
            "patients", {"subject_id": pl.Int32, "gender": pl.String, **dated}
        )
        return self.admissions.join(people, on="subject_id", how="left").select(
            patient_id="hadm_id",
            person_id="subject_id",
            sex=pl.col("gender").replace_strict({"F": "female", "M": "male"}, default=None),
            # The oldest are given as 91 in MIMIC-IV and about 300 in MIMIC-III.
            age_years=age.clip(upper_bound=OLDEST_YEARS),
        )

    def events(
        self, table: str, value: str, items: Collection[int], without_it: str | None = None
    ) -> pl.DataFrame:
        """Columns: patient_id and time_h (null outside any admission), itemid, value, withdrawn."""
        header = self.source.header(table) if table in self.source else []
        flags = [name for name in _ERROR_FLAGS if name in header]
        texts = dict.fromkeys(("charttime", *flags), pl.String)
        rows = self.source.read(
            table,
            {**_IDS, "itemid": pl.Int32, value: pl.Float64, **texts},
            lambda rows: rows.filter(pl.col("itemid").is_in(list(items))).select(
                *_IDS,
                "itemid",
                at=instant("charttime"),
                value=value,
                withdrawn=pl.any_horizontal(
                    False, *(pl.col(flag).eq_missing("1") for flag in flags)
                ),
            ),
            without_it=without_it,
        )
        require_times(rows["at"], table)
        rows = rows.with_columns(self._admission_ids(rows))
        return rows.select(
            "itemid", "value", "withdrawn", patient_id="hadm_id", time_h=self.hours(pl.col("at"))
        )

    def hours(self, at: pl.Expr) -> pl.Expr:
        """Hours from the start of each row's admission."""
        ids, times = self.admissions["hadm_id"], self.admissions["admittime"]
        return hours_between(pl.col("hadm_id").replace_strict(ids, times, default=None), at)

    def codes(self, table: str, without_it: str) -> pl.DataFrame:
        """Columns: patient_id, and code as VERSION:CODE."""
        if self.is_third:
            named, code = ["icd9_code"], pl.format("9:{}", "icd9_code")
        else:
            named, code = ["icd_version", "icd_code"], pl.format("{}:{}", "icd_version", "icd_code")
        return self.source.read(
            table,
            {"hadm_id": pl.Int32, **dict.fromkeys(named, pl.String)},
            lambda rows: rows.select(patient_id="hadm_id", code=code.str.strip_chars()),
            without_it=without_it,
        )

    def _admission_ids(self, rows: pl.DataFrame) -> pl.Series:
        """A row with no admission joins the one it fell in, or one that began within a day."""
        at = pl.col("at")
        loose = (
            rows.lazy()
            .with_row_index()
            .filter(pl.col("hadm_id").is_null() & at.is_not_null())
            .select("index", "subject_id", "at")
            .sort("at")
        )
        admissions = self.admissions.lazy().drop_nulls("admittime").sort("admittime")
        nearest: dict[str, Any] = {"on": "at", "by": "subject_id", "check_sortedness": False}
        starts = admissions.with_columns(at="admittime")
        loose = loose.join_asof(starts, strategy="backward", **nearest)
        loose = loose.join_asof(starts, strategy="forward", suffix="_next", **nearest)
        placed = loose.select(
            "index",
            pl.when(at <= pl.col("dischtime"))
            .then("hadm_id")
            .when(at >= pl.col("admittime_next") - _BEFORE_ADMISSION)
            .then("hadm_id_next"),
        ).collect()
        return rows["hadm_id"].scatter(placed["index"], placed["hadm_id"])
