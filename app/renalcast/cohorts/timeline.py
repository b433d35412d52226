"""Whose row each is, and when, in hours from that patient's origin."""

import polars as pl

from renalcast.cohorts.sheet import Sheet
from renalcast.cohorts.timestamps import Calendar, holds_timestamps, hours_between

_FURTHEST_H = 876_600


class Timeline:
    """Time columns may hold hours or timestamps. Timestamps count from `admitted_at`."""

    def __init__(self, patients: Sheet, measurements: Sheet, treatments: Sheet) -> None:
        self._patients = patients
        self._ids = patients.text("patient_id")
        patients.refuse(~self._ids.is_first_distinct(), "patient_id", "is listed twice")
        timed = [(measurements, name) for name in ("time_h", "start_h", "time", "start")]
        timed += [(treatments, name) for name in ("start_h", "end_h", "start", "end")]
        timed = [(sheet, name) for sheet, name in timed if name == _chosen(sheet, name)]
        self._stamped = [(sheet, name) for sheet, name in timed if _is_stamped(sheet, name)]
        if not self._stamped:
            return
        admitted = [(patients, "admitted_at")] if "admitted_at" in patients else []
        self._calendar = Calendar(admitted + self._stamped, patients.mapping)
        in_hours = any(
            not _is_stamped(sheet, name) and not sheet.is_missing(name).all()
            for sheet, name in timed
        )
        self._origins = self._admissions() if admitted or in_hours else self._first_times()

    @property
    def counts_from_admission(self) -> bool:
        return not self._stamped or "admitted_at" in self._patients

    def patient_rows(self, sheet: Sheet) -> pl.Series:
        """Each row's position in the patients table."""
        positions = pl.int_range(len(self._ids), eager=True, dtype=pl.UInt32)
        rows = sheet.convert(
            "patient_id",
            lambda ids: ids.replace_strict(self._ids, positions, default=None).cast(pl.UInt32),
        )
        sheet.refuse(rows.is_null(), "patient_id", f"is not in {self._patients.path.name}")
        return rows

    def hours(self, sheet: Sheet, column: str, *, required: bool = True) -> pl.Series:
        """`column` ends in _h. The column without that ending may stand in for it."""
        column = _chosen(sheet, column) or column
        if required:
            sheet.require(column)
            sheet.refuse(sheet.is_missing(column), column, "is empty")
        if not _is_stamped(sheet, column):
            hours = sheet.numbers(column)
            sheet.refuse(hours.abs() > _FURTHEST_H, column, "is over a century; it must be hours")
            return hours
        instants = self._calendar.instants(sheet, column)
        origins = self._origins.gather(self.patient_rows(sheet))
        return pl.select(hours_between(pl.lit(origins), pl.lit(instants))).to_series()

    def _admissions(self) -> pl.Series:
        self._patients.require("admitted_at")
        self._patients.refuse(self._patients.is_missing("admitted_at"), "admitted_at", "is empty")
        return self._calendar.instants(self._patients, "admitted_at", needs_clock=False)

    def _first_times(self) -> pl.Series:
        times = pl.concat(
            pl.DataFrame(
                {"row": self.patient_rows(sheet), "at": self._calendar.instants(sheet, name)}
            )
            for sheet, name in self._stamped
        )
        firsts = times.group_by("row").agg(pl.col("at").min())
        unknown = pl.Series(dtype=firsts["at"].dtype).extend_constant(None, len(self._ids))
        return unknown.scatter(firsts["row"], firsts["at"])


def _chosen(sheet: Sheet, column: str) -> str | None:
    bare = column.removesuffix("_h")
    return next((name for name in (f"{bare}_h", bare) if name in sheet), None)


def _is_stamped(sheet: Sheet, column: str) -> bool:
    return not column.endswith("_h") or holds_timestamps(sheet, column)
