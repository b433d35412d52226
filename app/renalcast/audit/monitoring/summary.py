"""Live scores as figures: in all, by checkpoint, by treatment and over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from renalcast.audit.monitoring.store import Score
from renalcast.evaluation.bootstrap import Bootstrap, Figure, mean_of
from renalcast.evaluation.measures import OBSERVED, error_of

MAX_PERIODS = 60
_PERIODS = {"day": "1d", "week": "1w", "month": "1mo"}
_COLUMNS = (
    "patient",
    "model_sha256",
    "time",
    "treated",
    "observed",
    "last_value",
    "median",
    "rank",
)
_MEASURES = {
    "mae": mean_of(error_of("median")),
    "last_value_mae": mean_of(error_of("last_value")),
    "bias": mean_of(pl.col("median") - OBSERVED),
    "coverage_50": mean_of(pl.col("rank").is_between(0.25, 0.75)),
    "coverage_90": mean_of(pl.col("rank").is_between(0.05, 0.95)),
}


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    results: int
    patients: int
    figures: dict[str, Figure]


@dataclass(frozen=True, slots=True)
class SignalSummary:
    signal: str
    unit: str
    first: datetime
    last: datetime
    overall: Group
    models: list[Group]
    treatment: list[Group]
    period: str
    periods: list[Group]


def summarise(scores: Sequence[Score]) -> list[SignalSummary]:
    """One summary for each signal, as models of different things may share a database."""
    signals = sorted({(score.signal, score.unit) for score in scores})
    return [
        _summary([score for score in scores if (score.signal, score.unit) == signal])
        for signal in signals
    ]


def _summary(scores: Sequence[Score]) -> SignalSummary:
    rows = pl.DataFrame({name: [getattr(score, name) for score in scores] for name in _COLUMNS})
    rows = rows.rename({"patient": "person"})
    bootstrap = Bootstrap(rows["person"])

    def groups(name: pl.Expr) -> list[Group]:
        parts = rows.with_columns(name=name).partition_by("name")[-MAX_PERIODS:]
        return [
            Group(
                own["name"][0],
                len(own),
                own["person"].n_unique(),
                bootstrap.figures(own, _MEASURES),
            )
            for own in parts
        ]

    fitting = (
        period
        for period, every in _PERIODS.items()
        if rows["time"].dt.truncate(every).n_unique() <= MAX_PERIODS
    )
    period = next(fitting, "month")
    return SignalSummary(
        signal=scores[0].signal,
        unit=scores[0].unit,
        first=scores[0].time,
        last=scores[-1].time,
        overall=groups(pl.lit("all"))[0],
        models=groups(pl.col("model_sha256").str.head(12)),
        treatment=groups(pl.when("treated").then(pl.lit("treated")).otherwise(pl.lit("untreated"))),
        period=period,
        periods=groups(pl.col("time").dt.truncate(_PERIODS[period]).dt.strftime("%Y-%m-%d")),
    )
