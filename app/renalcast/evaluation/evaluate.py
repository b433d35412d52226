"""From checkpoints and a cohort to every figure that `renalcast evaluate` reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.cohorts.counterfactuals import read_counterfactuals
from renalcast.cohorts.files import tables_named
from renalcast.cohorts.read import read_cohort
from renalcast.errors import InvalidCheckpoint, InvalidCohort
from renalcast.evaluation import counterfactuals
from renalcast.evaluation.assumptions import check_assumptions, cohort_policy, with_policy
from renalcast.evaluation.baselines import with_last_value_bands
from renalcast.evaluation.bootstrap import Bootstrap
from renalcast.evaluation.cells import EVERYONE, GROUPINGS, UNKNOWN, Cell, cells
from renalcast.evaluation.forecasting import forecast_targets
from renalcast.evaluation.measures import accuracy, crps, error
from renalcast.evaluation.quantiles import QUANTILES
from renalcast.evaluation.results import CohortScored, Evaluation, ModelScores
from renalcast.evaluation.selection import People, Selection, Subject, select
from renalcast.evaluation.targets import FORECAST, LAST_HORIZON_H, TARGET, drawn_by_lot, targets_of


@dataclass(frozen=True)
class Options:
    seed: int = 0
    horizon_h: float = LAST_HORIZON_H
    max_forecasts: int = 4000
    people: People = "unseen"
    # Called with a stage's name, its steps done and its steps in all.
    on_progress: Callable[[str, int, int], None] = lambda *_: None


@dataclass(frozen=True)
class Run:
    """`evaluation` holds figures alone. `scored` has a table of patient data for each subject."""

    evaluation: Evaluation
    subjects: list[Subject]
    scored: list[pl.DataFrame]


def evaluate(
    checkpoints: Sequence[Checkpoint], folder: Path, options: Options | None = None
) -> Run:
    """Score one checkpoint, or two on the same forecasts."""
    options = options or Options()
    _require_comparable(checkpoints)
    subjects = [Subject(each, read_cohort(folder, each.recipe.vocabulary)) for each in checkpoints]
    selection = select(subjects, options.people, options.max_forecasts, options.seed)
    truths = _truths(folder, selection, options)
    found = [_score(subject, selection, truths, options) for subject in subjects]
    models, scored = [scores for scores, _ in found], [table for _, table in found]
    cohort = subjects[0].cohort
    evaluation = Evaluation(
        cohort=CohortScored(
            name=cohort.name,
            fingerprint=cohort.fingerprint,
            stays=len(cohort),
            held_out_only=selection.held_out_only,
            stays_left_out=dict(selection.left_out.most_common()),
            left_out_on_reading=dict(cohort.tally.left_out + cohort.tally.changed),
        ),
        seed=options.seed,
        horizon_hours=options.horizon_h,
        notes=selection.notes,
        models=models,
        comparison=_compare(scored, models[0].main_signal, options.seed) if scored[1:] else [],
    )
    return Run(evaluation, subjects, scored)


def _require_comparable(checkpoints: Sequence[Checkpoint]) -> None:
    vocabularies = [checkpoint.recipe.vocabulary for checkpoint in checkpoints]
    kinds = {
        (each.main_signal, each.signals[each.main_signal].unit, each.min_age_years)
        for each in vocabularies
    }
    if len(kinds) > 1:
        raise InvalidCheckpoint(
            "the two checkpoints differ in main signal, unit or youngest age; evaluate each alone"
        )


def _score(
    subject: Subject, selection: Selection, truths: pl.DataFrame | None, options: Options
) -> tuple[ModelScores, pl.DataFrame]:
    checkpoint, cohort = subject.checkpoint, subject.cohort
    vocabulary = checkpoint.recipe.vocabulary
    targets = targets_of(selection.origins(cohort), vocabulary, options.horizon_h)
    stage = f"Forecasting with {checkpoint.name} {checkpoint.version}"
    forecasts = forecast_targets(checkpoint, cohort, targets, partial(options.on_progress, stage))
    scored = with_last_value_bands(forecasts.scored, forecasts.scored)
    is_main = pl.col("signal") == vocabulary.main_signal
    main = scored.filter(is_main)
    if main.is_empty():
        reasons = selection.left_out + forecasts.refused
        listed = "; ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
        raise InvalidCohort(
            f"{cohort.name}: has no {vocabulary.main_signal} result to score, 3 to "
            f"{options.horizon_h:g} h after another, in {len(cohort):,} stays"
            + (f" ({listed})" if listed else "")
        )

    bootstrap = Bootstrap(scored["person"], options.seed)
    policy = cohort_policy(checkpoint.recipe, cohort, list(selection.trusted_until_h), options.seed)
    followed = with_policy(main, cohort, policy)
    unchanged = followed.filter(~pl.col("treatment_changed"))
    everyone_and_ill = {**EVERYONE, "ill": GROUPINGS["ill"]}
    outcomes, effects = _score_counterfactuals(subject, truths, options)
    scores = ModelScores(
        name=checkpoint.name,
        version=checkpoint.version,
        sha256=checkpoint.sha256,
        main_signal=vocabulary.main_signal,
        units={name: signal.unit for name, signal in vocabulary.signals.items()},
        stays=scored["stay"].n_unique(),
        people=scored["person"].n_unique(),
        forecasts=scored.n_unique(FORECAST),
        refused=dict(forecasts.refused),
        accuracy=cells(main, _groupings(main), accuracy(), bootstrap)
        + cells(scored.filter(~is_main), EVERYONE, accuracy(), bootstrap),
        weighted=cells(unchanged, everyone_and_ill, accuracy(), bootstrap, pl.col("weight")),
        assumptions=check_assumptions(followed, bootstrap),
        counterfactuals=outcomes,
        effects=effects,
    )
    return scores, scored


def _groupings(scored: pl.DataFrame) -> dict[str, pl.Expr]:
    """A cohort with no ages, say, has nothing to show by age."""
    return {
        name: label
        for name, label in GROUPINGS.items()
        if scored.select((label != UNKNOWN).any()).item()
    }


def _truths(folder: Path, selection: Selection, options: Options) -> pl.DataFrame | None:
    if not tables_named(folder, "counterfactuals"):
        return None
    truths = read_counterfactuals(folder)
    if missing := counterfactuals.TRUTH_COLUMNS - set(truths.columns):
        selection.notes.append(f"The counterfactuals table has no {min(missing)}, and is not used.")
        return None
    truths = truths.filter(
        pl.col("patient_id").cast(pl.String).is_in(list(selection.trusted_until_h))
    )
    moments = truths.select("patient_id", "at_h").unique(maintain_order=True)
    drawn = moments[drawn_by_lot(len(moments), options.max_forecasts, options.seed)]
    return truths.join(drawn, on=drawn.columns, maintain_order="left")


def _score_counterfactuals(
    subject: Subject, truths: pl.DataFrame | None, options: Options
) -> tuple[list[Cell], list[Cell]]:
    if truths is None:
        return [], []
    checkpoint, cohort = subject.checkpoint, subject.cohort
    targets = counterfactuals.counterfactual_targets(
        truths, cohort, checkpoint.recipe.vocabulary, options.horizon_h
    )
    progress = partial(options.on_progress, f"Counterfactuals with {checkpoint.version}")
    scored = forecast_targets(checkpoint, cohort, targets, progress).scored
    bootstrap, by_plan = Bootstrap(scored["person"], options.seed), {"plan": pl.col("plan")}
    groupings = {**EVERYONE, **by_plan, "situation": pl.col("situation")}
    return (
        cells(scored, groupings, counterfactuals.outcome_measures(), bootstrap),
        cells(
            counterfactuals.effects(scored), by_plan, counterfactuals.effect_measures(), bootstrap
        ),
    )


def _compare(scored: list[pl.DataFrame], signal: str, seed: int) -> list[Cell]:
    """The second checkpoint's errors over the first's, on the results that both forecast."""
    first, second = scored
    renamed = second.select(*TARGET, pl.col(QUANTILES).name.prefix("second_"))
    both = first.filter(signal=signal).join(renamed, on=TARGET, maintain_order="left")
    measures = {"mae_ratio": (error("second_"), error()), "crps_ratio": (crps("second_"), crps())}
    return cells(both, _groupings(both), measures, Bootstrap(both["person"], seed))
