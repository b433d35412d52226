"""A scored table cut by signal, group of patients and horizon."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from renalcast.evaluation.bootstrap import Bootstrap, Figure, Ratio
from renalcast.evaluation.measures import banded, horizon_band
from renalcast.evaluation.targets import ILL_ABOVE_MG_DL

ALL = "all"
UNKNOWN = "unknown"
ILL = f"creatinine over {ILL_ABOVE_MG_DL:g} mg/dL"

_AGE = banded(pl.col("age_years").floor(), (44, 64, 79), ("under 45", "45-64", "65-79", "80+"))
# A null label leaves a row out of that grouping.
EVERYONE = {ALL: pl.lit(ALL)}
GROUPINGS = {
    **EVERYONE,
    "ill": pl.when("ill").then(pl.lit(ILL)),
    "treated": pl.when(pl.col("treatment").is_null())
    .then(pl.lit("untreated"))
    .otherwise(pl.lit("treated")),
    "next result": pl.when("is_next").then(pl.lit("next result only")),
    "sex": pl.col("sex").fill_null(UNKNOWN),
    "age": _AGE.cast(pl.String).fill_null(UNKNOWN),
    "stage": pl.col("stage").fill_null(UNKNOWN),
    "treatment": pl.col("treatment"),
    "support": pl.col("support"),
}


@dataclass(frozen=True, slots=True)
class Cell:
    signal: str
    group: str
    level: str
    horizon: str
    results: int
    people: int
    figures: dict[str, Figure]


def cells(
    scored: pl.DataFrame,
    groupings: Mapping[str, pl.Expr],
    measures: Mapping[str, Ratio],
    bootstrap: Bootstrap,
    weight: pl.Expr | None = None,
) -> list[Cell]:
    """For each signal and level of each grouping: all horizons together, then each band."""
    found = []
    # Each row's part in each measure is worked out once, and not again for every cell it is in.
    columns = {name: (f"{name} above", f"{name} below") for name in measures}
    scored = scored.with_columns(
        part.alias(column)
        for name, ratio in measures.items()
        for part, column in zip(ratio, columns[name], strict=True)
    )
    measures = {name: (pl.col(above), pl.col(below)) for name, (above, below) in columns.items()}
    for group, label in groupings.items():
        labelled = scored.with_columns(level=label, band=horizon_band()).drop_nulls("level")
        for (signal, level), own in labelled.sort("signal", _level_order(), "band").group_by(
            "signal", "level", maintain_order=True
        ):
            for horizon, rows in _by_horizon(own):
                figures = bootstrap.figures(rows, measures, weight)
                counts = len(rows), rows["person"].n_unique()
                found.append(Cell(signal, group, level, horizon, *counts, figures))
    return found


def _level_order() -> pl.Expr:
    return pl.col("level").replace({"under 45": "0", UNKNOWN: "~"})


def _by_horizon(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    yield ALL, rows
    for (band,), own in rows.group_by("band", maintain_order=True):
        yield band, own
