"""A cohort as three tables, and the count of what went into them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

TABLE_NAMES = ("patients", "measurements", "treatments")
NOT_MODELLED = ": not a signal of this model"
# Imports give older ages as this, as the publishers do: they could identify someone.
OLDEST_YEARS = 90

MEASUREMENT_SCHEMA = pl.Schema(
    {
        "patient_id": pl.String,
        "time_h": pl.Float64,
        "signal": pl.String,
        "value": pl.Float64,
        "unit": pl.String,
    }
)
TREATMENT_SCHEMA = pl.Schema(
    {"patient_id": pl.String, "kind": pl.String, "start_h": pl.Float64, "end_h": pl.Float64}
)

Rows = Iterable[Mapping[str, Any]]


@dataclass(frozen=True, slots=True)
class CohortTables:
    """The tables in the columns of docs/cohorts.md."""

    patients: pl.DataFrame
    measurements: pl.DataFrame
    treatments: pl.DataFrame

    @classmethod
    def from_rows(cls, patients: Rows, measurements: Rows, treatments: Rows) -> "CohortTables":
        return cls(
            _frame(patients, {"patient_id": pl.String}),
            _frame(measurements, MEASUREMENT_SCHEMA),
            _frame(treatments, TREATMENT_SCHEMA),
        )


def _frame(rows: Rows, schema_when_empty: Mapping[str, Any]) -> pl.DataFrame:
    listed = list(rows)
    if not listed:
        return pl.DataFrame(schema=schema_when_empty)
    return pl.DataFrame(listed, infer_schema_length=None)


@dataclass(slots=True)
class Tally:
    """How many rows were kept, by what they are; left out, by reason; and altered, by how."""

    kept: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    changed: Counter[str] = field(default_factory=Counter)
    # What the source lacked, in sentences.
    notes: list[str] = field(default_factory=list)

    def drop(self, frame: pl.DataFrame, where: pl.Expr, reason: str | pl.Expr) -> pl.DataFrame:
        """`frame` without the rows `where` is true, which are counted under `reason`."""
        where = where.fill_null(False)
        dropped = frame.filter(where)
        if dropped.is_empty():
            return frame
        self.left_out.update(count_by(dropped, reason))
        return frame.filter(~where)

    def as_dict(self) -> dict[str, dict[str, int]]:
        groups = {"kept": self.kept, "left_out": +self.left_out, "changed": +self.changed}
        return {title: dict(sorted(counts.items())) for title, counts in groups.items()}


def count_by(frame: pl.DataFrame, label: str | pl.Expr) -> dict[str, int]:
    """Rows by label. A plain string is one label for them all."""
    if isinstance(label, str):
        return {label: frame.height}
    return dict(frame.group_by(label.alias("label")).len().iter_rows())


def in_brief(left_out: Mapping[str, int]) -> list[str]:
    """What reading left out, in at most two lines."""
    ranked = Counter(left_out).most_common()
    signals = [why.removesuffix(NOT_MODELLED) for why, _ in ranked if why.endswith(NOT_MODELLED)]
    rest = [f"{count:,} {why}" for why, count in ranked if not why.endswith(NOT_MODELLED)]
    lines = {"Not in the model": ", ".join(signals), "Left out on reading": "; ".join(rest)}
    return [f"{title}: {text}." for title, text in lines.items() if text]
