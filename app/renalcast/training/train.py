"""From a recipe and cohorts to a checkpoint that has been through its bedside cases."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from renalcast.cgp.parameters import Parameters
from renalcast.checkpoints.checkpoint import CONFOUNDING, OUTCOME, Checkpoint, policy_sets
from renalcast.checkpoints.manifest import CohortUsed, Manifest, TrainingRun
from renalcast.checkpoints.recipe import Recipe
from renalcast.cohorts.cohort import Cohort
from renalcast.cohorts.doctors import learn_doctors
from renalcast.cohorts.marks import sample_of_marks
from renalcast.cohorts.stay import Stay
from renalcast.cohorts.usable import is_held_out, reason_to_leave_out, trusted_until_h
from renalcast.errors import InvalidCohort, InvalidRecipe
from renalcast.policy.experience import ENOUGH_TREATED_STAYS
from renalcast.training.cases import run_cases
from renalcast.training.confounded import effect_slopes, parameter_drift
from renalcast.training.fit import Fitting
from renalcast.training.model_card import model_card
from renalcast.training.processes import Processes
from renalcast.training.windows import Windows


@dataclass(frozen=True)
class Options:
    seed: int = 0
    held_out_share: float = 0.2
    # Adapt this checkpoint: its parameters become the priors' centres.
    parent: Checkpoint | None = None
    # Stays that training may not see at all, as in cross-validation.
    hidden: Callable[[Stay], bool] = lambda _: False
    processes: Processes = field(default_factory=Processes)
    # A killed run of the same recipe, data and options resumes from this folder.
    progress_dir: Path | None = None
    # Called with a stage's name, its steps done and its steps in all.
    on_progress: Callable[[str, int, int], None] = lambda *_: None


@dataclass(frozen=True)
class Split:
    """A cohort's stays to train on, by index, and the indices of those held out."""

    training: dict[int, Stay]
    held_out: list[int]
    summary: CohortUsed


def train(recipe: Recipe, cohorts: Sequence[Cohort], options: Options | None = None) -> Checkpoint:
    options = options or Options()
    parent = options.parent
    if parent and (parent.recipe.model, parent.recipe.vocabulary) != (
        recipe.model,
        recipe.vocabulary,
    ):
        raise InvalidRecipe(f"the recipe's model differs from that of {parent.path or parent.name}")
    splits = [split(cohort, recipe, options) for cohort in cohorts]
    training = Windows.of(cohorts, [list(own.training) for own in splits], recipe)
    held_out = Windows.of(cohorts, [own.held_out for own in splits], recipe)
    if not training:
        reasons = sum((Counter(own.summary.left_out) for own in splits), Counter[str]())
        reasons["held out"] = sum(len(own.held_out) for own in splits)
        listed = "; ".join(f"{reason}: {count}" for reason, count in (+reasons).items())
        raise InvalidCohort(f"no stay is left to train on ({listed or 'the cohort is empty'})")

    data = (*(parent.manifest.data if parent else ()), *(own.summary for own in splits))
    manifest = Manifest(recipe=recipe, data=data)
    stays = [stay for own in splits for stay in own.training.values()]
    policy, experience = learn_doctors(
        recipe,
        stays,
        options.seed,
        parent,
        lambda done: options.on_progress("Learning the policy", done, len(stays)),
    )
    treated = sum(own.summary.treated_stays_trained_on for own in splits)
    ahead = recipe.training.ahead
    seldom_treated = ahead is not None and treated <= ahead.max_treated_share * len(stays)
    fitting = Fitting(
        training,
        held_out,
        Parameters(recipe.model, parent.parameter_sets[OUTCOME] if parent else None),
        max_steps=recipe.training.steps,
        policy=policy if seldom_treated else None,
        seed=options.seed,
        processes=options.processes,
    )
    fit = fitting.run(
        _progress_file(manifest, options),
        lambda step: options.on_progress("Fitting", step, recipe.training.steps),
    )
    parameter_sets = {OUTCOME: fit.values, **policy_sets(policy, experience)}
    if treated >= ENOUGH_TREATED_STAYS and recipe.confounding.refit_share:
        fitted = Checkpoint(manifest, dict(parameter_sets))
        parameter_sets[CONFOUNDING] = _under_confounding(fitted, fitting, options)
    elif parent and CONFOUNDING in parent.parameter_sets:
        parameter_sets[CONFOUNDING] = dict(parent.parameter_sets[CONFOUNDING])

    run = TrainingRun(
        seed=options.seed,
        steps=fit.steps,
        best_step=fit.best_step,
        held_out_before=fit.held_out_before,
        held_out_after=fit.held_out_after,
        adapted_from=parent.sha256 if parent else None,
    )
    cases = run_cases(Checkpoint(manifest, parameter_sets))
    checkpoint = Checkpoint(
        Manifest(recipe=recipe, data=data, training=run, cases=cases), parameter_sets
    )
    checkpoint.card = model_card(checkpoint)
    return checkpoint


def _under_confounding(fitted: Checkpoint, main: Fitting, options: Options) -> dict[str, Tensor]:
    confounding = fitted.confounding
    assert confounding is not None
    drift = parameter_drift(
        main,
        confounding,
        _progress_file(fitted.manifest, options),
        lambda done, total: options.on_progress("Refitting under confounding", done, total),
    )
    drifting = Checkpoint(fitted.manifest, {**fitted.parameter_sets, CONFOUNDING: {"drift": drift}})
    return {"drift": drift, "slopes": effect_slopes(drifting, confounding, main.training)}


def split(cohort: Cohort, recipe: Recipe, options: Options) -> Split:
    training: dict[int, Stay] = {}
    held_out: list[int] = []
    left_out = Counter[str]()
    treated = 0
    for index, stay in enumerate(cohort):
        if reason := "hidden" if options.hidden(stay) else reason_to_leave_out(stay, recipe):
            left_out[reason] += 1
        elif is_held_out(stay.person_id, options.seed, options.held_out_share):
            held_out.append(index)
        else:
            training[index] = stay
            runs = stay.history.treatments
            treated += bool(runs) and runs[0].start_h < trusted_until_h(stay, recipe)
    summary = CohortUsed(
        name=cohort.name,
        fingerprint=cohort.fingerprint,
        stays=len(cohort),
        stays_trained_on=len(training),
        stays_held_out=len(held_out),
        treated_stays_trained_on=treated,
        left_out=dict(sorted(left_out.items())),
        seed=options.seed,
        held_out_share=options.held_out_share,
        marks=sample_of_marks(training.values(), recipe.vocabulary),
    )
    return Split(training, held_out, summary)


def _progress_file(manifest: Manifest, options: Options) -> Path | None:
    """Named for everything that shapes the run, so that no other run resumes from it."""
    if options.progress_dir is None:
        return None
    run = manifest.model_dump_json() + (options.parent.sha256 if options.parent else "")
    return options.progress_dir / f"{hashlib.sha256(run.encode()).hexdigest()}.safetensors"
