"""Intervals from resampling people, since one person's results are far from independent."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

RESAMPLES = 1000
# With fewer people than this, resampling says nothing of how far a figure could be out.
MIN_PEOPLE = 5

# A sum over rows, divided by another. Every measure has this form.
Ratio = tuple[pl.Expr, pl.Expr]


@dataclass(frozen=True, slots=True)
class Figure:
    """A value and its 95% interval. Each is None where it cannot be told."""

    value: float | None
    lower: float | None = None
    upper: float | None = None


def mean_of(expression: pl.Expr) -> Ratio:
    return expression, pl.lit(1.0)


class Bootstrap:
    """One set of resamples for all the figures of a table, so that comparisons are paired."""

    def __init__(self, people: pl.Series, seed: int = 0) -> None:
        self._people = people.unique().sort()
        # Poisson counts stand in for drawing with replacement, and hold for any subgroup.
        generator = np.random.default_rng(seed)
        self._counts = generator.poisson(1.0, (len(self._people), RESAMPLES)).astype(np.float32)

    def figures(
        self, rows: pl.DataFrame, measures: Mapping[str, Ratio], weight: pl.Expr | None = None
    ) -> dict[str, Figure]:
        """Each measure over `rows`, which have a `person` column."""
        weight = pl.lit(1.0) if weight is None else weight
        parts = [part * weight for ratio in measures.values() for part in ratio]
        sums = (
            rows.select("person", *(part.alias(str(n)) for n, part in enumerate(parts)))
            .group_by("person")
            .sum()
            .sort("person")
        )
        by_person = sums.drop("person").to_numpy()
        counts = self._counts[self._people.search_sorted(sums["person"]).to_numpy()]
        totals = np.vstack([by_person.sum(0), counts.T @ by_person])
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = totals[:, ::2] / totals[:, 1::2]
        return {name: _figure(ratios[:, n], len(sums)) for n, name in enumerate(measures)}


def _figure(ratios: np.ndarray, people: int) -> Figure:
    """The first of `ratios` is that of the rows as they are."""
    if not np.isfinite(ratios[0]):
        return Figure(None)
    value = round(float(ratios[0]), 6)
    if people < MIN_PEOPLE:
        return Figure(value)
    resampled = ratios[1:][np.isfinite(ratios[1:])]
    return Figure(value, *np.quantile(resampled, [0.025, 0.975]).round(6).tolist())
