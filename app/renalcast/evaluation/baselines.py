"""The last value, given bands from how far it has been out before."""

import polars as pl

from renalcast.evaluation.measures import OBSERVED, horizon_band
from renalcast.evaluation.quantiles import PERCENTS, QUANTILES

_CELL = ["signal", "band"]


def with_last_value_bands(
    targets: pl.DataFrame, known: pl.DataFrame, prefix: str = "last_"
) -> pl.DataFrame:
    """Add quantiles: the last value plus those of its errors in `known`, by signal and horizon.

    The errors of a signal that is always positive are taken as ratios.
    """
    last = pl.col("last_value")
    is_positive = pl.min_horizontal(OBSERVED, last).min().over("signal") > 0
    miss = pl.when("as_ratio").then(OBSERVED / last).otherwise(OBSERVED - last)
    spread = (
        known.with_columns(as_ratio=is_positive, band=horizon_band())
        .group_by(*_CELL, "as_ratio")
        .agg(
            miss.quantile(percent / 100, "linear").alias(f"miss_{name}")
            for percent, name in zip(PERCENTS, QUANTILES, strict=True)
        )
    )
    joined = targets.with_columns(band=horizon_band()).join(
        spread, on=_CELL, how="left", maintain_order="left"
    )
    bands = {
        prefix + name: pl.when("as_ratio")
        .then(last * pl.col(f"miss_{name}"))
        .otherwise(last + pl.col(f"miss_{name}").fill_null(0))
        for name in QUANTILES
    }
    return joined.select(*targets.columns, **bands)
