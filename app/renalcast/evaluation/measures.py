"""The scores of one forecast against one result, as expressions over a scored table."""

from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from renalcast.evaluation.bootstrap import Ratio, mean_of
from renalcast.evaluation.quantiles import PERCENTS

OBSERVED = pl.col("observed")
HORIZON_EDGES_H = (3, 12, 24, 48, 72, 168)


def quantile(percent: int, prefix: str = "") -> pl.Expr:
    return pl.col(f"{prefix}q{percent:02d}")


def error(prefix: str = "") -> pl.Expr:
    """The absolute error of the median."""
    return (quantile(50, prefix) - OBSERVED).abs()


def error_of(column: str) -> pl.Expr:
    return (pl.col(column) - OBSERVED).abs()


def pinball(percents: Sequence[int], prefix: str = "") -> pl.Expr:
    """The pinball loss, averaged over these quantiles."""
    misses = {percent / 100: OBSERVED - quantile(percent, prefix) for percent in percents}
    return pl.mean_horizontal(miss * (chance - (miss < 0)) for chance, miss in misses.items())


def crps(prefix: str = "") -> pl.Expr:
    """Twice the pinball loss integrated over all chances, by the trapezoid rule."""
    return 2 * pinball(PERCENTS, prefix) * len(PERCENTS) / (len(PERCENTS) + 1)


def covered(percent: int, prefix: str = "") -> pl.Expr:
    """Whether the result lies in the central band that should hold this share of results."""
    lower, upper = (quantile(50 + side * percent // 2, prefix) for side in (-1, 1))
    return OBSERVED.is_between(lower, upper)


def banded(values: pl.Expr, edges: Sequence[float], labels: Sequence[str]) -> pl.Expr:
    """One more label than `edges`. A value on an edge belongs to the band that ends there."""
    position = pl.sum_horizontal((values > edge for edge in edges), ignore_nulls=False)
    return position.replace_strict(dict(enumerate(labels)), return_dtype=pl.Enum(labels))


def horizon_band() -> pl.Expr:
    labels = [f"{first}-{last} h" for first, last in pairwise(HORIZON_EDGES_H)]
    return banded(pl.col("horizon_h"), HORIZON_EDGES_H[1:-1], labels)


def accuracy() -> dict[str, Ratio]:
    """For a table that also has the last value's bands (see `baselines`)."""
    return {
        "mae": mean_of(error()),
        "crps": mean_of(crps()),
        "bias": mean_of(quantile(50) - OBSERVED),
        "coverage_50": mean_of(covered(50)),
        "coverage_90": mean_of(covered(90)),
        "last_value_mae": mean_of(error_of("last_value")),
        "last_value_crps": mean_of(crps("last_")),
        "trend_mae": mean_of(error_of("trend")),
        "mae_over_last_value": (error(), error_of("last_value")),
    }
