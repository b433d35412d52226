"""Scoring against a simulated cohort's known outcomes under plans that were not followed."""

import polars as pl

from renalcast.clinical.vocabulary import Vocabulary
from renalcast.cohorts.cohort import Cohort
from renalcast.cohorts.counterfactuals import PLANS
from renalcast.evaluation.bootstrap import Ratio, mean_of
from renalcast.evaluation.measures import covered, error, error_of, quantile
from renalcast.evaluation.targets import FORECAST, LAST_HORIZON_H, SCHEMA, last_value

UNTREATED = "none"
TRUTH_COLUMNS = {
    "patient_id",
    "at_h",
    "situation",
    "plan",
    "horizon_h",
    "signal",
    "true",
    "measured",
}


def counterfactual_targets(
    truths: pl.DataFrame, cohort: Cohort, vocabulary: Vocabulary, horizon_h: float = LAST_HORIZON_H
) -> pl.DataFrame:
    """Targets for the main signal, with `true` beside `observed`, which has assay noise."""
    main = vocabulary.main_signal
    plans = [
        name
        for name, runs in PLANS.items()
        if all(run.kind in vocabulary.treatments for run in runs)
    ]
    rows = truths.filter(
        pl.col("plan").is_in(plans), pl.col("horizon_h") <= horizon_h, signal=main
    ).select(
        "situation",
        "plan",
        "signal",
        "true",
        stay=pl.col("patient_id").cast(pl.String),
        origin_h=pl.col("at_h").cast(pl.Float64),
        horizon_h=pl.col("horizon_h").cast(pl.Float64),
        observed="measured",
    )
    known = []
    for stay_id, hour in rows.select(FORECAST).unique(maintain_order=True).iter_rows():
        stay = cohort.stay(stay_id)
        known.append((stay_id, hour, stay.person_id, last_value(stay.history.series[main], hour)))
    schema = {name: SCHEMA[name] for name in (*FORECAST, "person", "last_value")}
    moments = pl.DataFrame(known, schema, orient="row").drop_nulls()
    return rows.join(moments, on=FORECAST, maintain_order="left")


def outcome_measures() -> dict[str, Ratio]:
    return {
        "mae": mean_of(error()),
        "last_value_mae": mean_of(error_of("last_value")),
        "mae_over_last_value": (error(), error_of("last_value")),
        "coverage_90": mean_of(covered(90)),
    }


def effects(scored: pl.DataFrame) -> pl.DataFrame:
    """Each plan less no treatment in the same patient: the `true_effect` and the `effect` told."""
    keys = [*FORECAST, "signal", "horizon_h"]
    untreated = scored.filter(plan=UNTREATED).select(
        *keys, true_untreated="true", untreated=quantile(50)
    )
    return (
        scored.filter(pl.col("plan") != UNTREATED)
        .join(untreated, on=keys, maintain_order="left")
        .with_columns(
            true_effect=pl.col("true") - pl.col("true_untreated"),
            effect=quantile(50) - pl.col("untreated"),
        )
    )


def effect_measures() -> dict[str, Ratio]:
    miss, size = (pl.col("effect") - pl.col("true_effect")).abs(), pl.col("true_effect").abs()
    return {
        "effect": mean_of(pl.col("true_effect")),
        "effect_mae": mean_of(miss),
        "error_over_effect": (miss, size),
    }
