"""What a cohort can show of the model's assumptions, by a policy fitted to its own doctors.

Results far ahead are a biased test: patients who stayed untreated are those who improved. So
each forecast is cut off where treatment changed, and the results that remain are weighted by
the inverse of the chance that it would not have.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from renalcast.checkpoints.recipe import Recipe
from renalcast.clinical.history import Floats
from renalcast.cohorts.cohort import Cohort
from renalcast.cohorts.doctors import learn_doctors
from renalcast.cohorts.stay import Stay
from renalcast.evaluation.bootstrap import Bootstrap, Figure, mean_of
from renalcast.evaluation.measures import OBSERVED, banded
from renalcast.evaluation.quantiles import QUANTILES
from renalcast.evaluation.targets import FORECAST, drawn_by_lot
from renalcast.policy.model import Policy, Trail

POLICY_STAYS = 2_000
# Past this, one patient whom doctors would surely have treated would decide the figure.
MAX_WEIGHT = 20.0
DECISION_H = 24.0
CHANCE_EDGES = (0.01, 0.05, 0.2, 0.5, 0.95)
CHANCE_LABELS = ("under 1%", "1-5%", "5-20%", "20-50%", "50-95%", "over 95%")
OPEN_CHANCES = (0.05, 0.95)
# A rank correlation smaller than this would move no forecast noticeably.
NOTABLE_CORRELATION = 0.1
_INSTANT_H = 1e-5


@dataclass(frozen=True, slots=True)
class Decisions:
    """Forecasts at which doctors had about this chance of acting within `DECISION_H`."""

    decision: str
    chance: str
    forecasts: int
    people: int
    acted: int


@dataclass(frozen=True, slots=True)
class Overlap:
    # The share of forecasts at which acting and waiting both had a chance of 5% or more.
    open_share: Figure
    decisions: list[Decisions]


@dataclass(frozen=True, slots=True)
class MeasurementTimes:
    """Rank correlations of how early a result was drawn, given the chart, with its surprise."""

    results: int
    with_higher_result: Figure
    with_larger_surprise: Figure
    depend_on_the_unseen: bool


@dataclass(frozen=True, slots=True)
class Weights:
    results_kept: int
    results_cut_off: int
    # The number of equally weighted results that would be as precise.
    effective_results: int
    capped: int


@dataclass(frozen=True, slots=True)
class Assumptions:
    overlap: Overlap
    measurement_times: MeasurementTimes
    weights: Weights


def cohort_policy(recipe: Recipe, cohort: Cohort, stay_ids: list[str], seed: int) -> Policy:
    drawn = drawn_by_lot(len(stay_ids), POLICY_STAYS, seed)
    return learn_doctors(recipe, [cohort.stay(stay_ids[each]) for each in drawn], seed)[0]


def with_policy(targets: pl.DataFrame, cohort: Cohort, policy: Policy) -> pl.DataFrame:
    """Add what the doctors did between each forecast and result, and what was expected of them."""
    parts = []
    for (stay_id,), rows in targets.group_by("stay", maintain_order=True):
        origins_h = rows["origin_h"].to_numpy()
        results_h = origins_h + rows["horizon_h"].to_numpy()
        parts.append(
            rows.with_columns(**_followed(cohort.stay(stay_id), policy, origins_h, results_h))
        )
    return pl.concat(parts)


def _followed(
    stay: Stay, policy: Policy, origins_h: Floats, results_h: Floats
) -> dict[str, np.ndarray]:
    process, history = policy.process, stay.history
    last_h = float(history.series[process.vocabulary.main_signal].hours[-1])
    trail = policy.along(history, float(origins_h.min()), last_h)
    continuous, happened = process.is_continuous, trail.happened
    acts = np.vstack([happened.start, happened.dose, happened.stop[continuous]]).any(0)
    acts_h = np.append(trail.ends_h[acts], np.inf)
    next_act_h = acts_h[acts_h.searchsorted(origins_h + _INSTANT_H)]

    unchanged = np.ones(len(origins_h))
    if stay.untimed_dialysis is not None:
        for hour in np.unique(origins_h).tolist():
            own = origins_h == hour
            # A dose given at a result comes after it.
            unchanged[own] = trail.chance_of_no_change(hour, results_h[own] - _INSTANT_H)
    running, chance = _chance_of_acting(stay, policy, origins_h)
    return {
        "treatment_changed": next_act_h < results_h - _INSTANT_H,
        "weight": 1 / np.maximum(unchanged, 1 / MAX_WEIGHT),
        "running": running,
        "chance_of_acting": chance,
        "acted": next_act_h <= origins_h + DECISION_H,
        "draws_expected": _draws_expected(trail, results_h) - _draws_expected(trail, origins_h),
    }


def _chance_of_acting(stay: Stay, policy: Policy, hours: Floats) -> tuple[np.ndarray, Floats]:
    """Whether a continuous treatment runs, and the chance of a change if the chart stays so."""
    process = policy.process
    chart = process.chart(stay.history, hours + _INSTANT_H)
    rates, running = policy.rates(chart), chart.running_h >= 0
    stoppable = running & process.is_continuous[:, None]
    doses = rates.dose[process.is_dose].sum(0) * rates.measure[process.main]
    per_hour = (rates.start * ~running + rates.stop * stoppable).sum(0) + doses
    return np.asarray(stoppable.any(0)), -np.expm1(-DECISION_H * per_hour)


def _draws_expected(trail: Trail, hours: Floats) -> Floats:
    totals = trail.expected.measure[trail.process.main].cumsum()
    edges_h = np.append(trail.starts_h[0], trail.ends_h)
    return np.asarray(np.interp(hours, edges_h, np.append(0, totals)))


def check_assumptions(scored: pl.DataFrame, bootstrap: Bootstrap) -> Assumptions:
    """`scored` holds the main signal, and has been through `with_policy`."""
    weights = scored.filter(~pl.col("treatment_changed"))["weight"].to_numpy()
    return Assumptions(
        overlap=_overlap(scored.unique(FORECAST, keep="first", maintain_order=True), bootstrap),
        measurement_times=_measurement_times(scored.filter("is_next"), bootstrap),
        weights=Weights(
            results_kept=len(weights),
            results_cut_off=len(scored) - len(weights),
            effective_results=round(weights.sum() ** 2 / max((weights**2).sum(), 1)),
            capped=int((weights >= MAX_WEIGHT).sum()),
        ),
    )


def _overlap(forecasts: pl.DataFrame, bootstrap: Bootstrap) -> Overlap:
    chance = pl.col("chance_of_acting")
    groups = forecasts.group_by(
        decision=pl.when("running").then(pl.lit("stop")).otherwise(pl.lit("start")),
        chance=banded(chance, CHANCE_EDGES, CHANCE_LABELS),
    ).agg(pl.len(), pl.col("person").n_unique(), pl.col("acted").sum())
    is_open = {"open": mean_of(chance.is_between(*OPEN_CHANCES))}
    decisions = [Decisions(*row) for row in groups.sort("decision", "chance").iter_rows()]
    return Overlap(bootstrap.figures(forecasts, is_open)["open"], decisions)


def _measurement_times(results: pl.DataFrame, bootstrap: Bootstrap) -> MeasurementTimes:
    """If doctors draw blood on signs that the chart lacks, early draws hold the surprises."""

    def standardised(values: pl.Expr) -> pl.Expr:
        ranks = values.rank()
        return (ranks - ranks.mean()) / ranks.std(ddof=0)

    above = pl.sum_horizontal(pl.col(QUANTILES) < OBSERVED) - len(QUANTILES) / 2
    early = standardised(-pl.col("draws_expected"))
    products = results.select(
        "person", higher=early * standardised(above), larger=early * standardised(above.abs())
    )
    found = bootstrap.figures(
        products, {name: mean_of(pl.col(name)) for name in ("higher", "larger")}
    )
    depends = any(
        figure.lower is not None
        and figure.upper is not None
        and figure.lower * figure.upper > 0
        and abs(figure.value or 0) >= NOTABLE_CORRELATION
        for figure in found.values()
    )
    return MeasurementTimes(len(results), found["higher"], found["larger"], depends)
