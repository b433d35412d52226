"""Does the sensitivity analysis undo confounding whose strength is known?

python -m benchmarks.confounding           an additive generator, about a minute
python -m benchmarks.confounding --ward    the simulated ward too, several minutes more
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.experiments.engine import with_training
from renalcast.cgp.tuning import tune_process
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.recipe import load_recipe
from renalcast.clinical.history import Floats
from renalcast.cohorts.cohort import Cohort
from renalcast.cohorts.counterfactuals import read_counterfactuals
from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.requests import request_at
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import simulate
from renalcast.cohorts.stay import Stay
from renalcast.cohorts.tables import CohortTables
from renalcast.cohorts.write import write_cohort
from renalcast.forecasts.answer import Sensitivity
from renalcast.forecasts.service import forecast
from renalcast.policy.settings import ConfoundingSettings
from renalcast.training.train import Options, train

DOSE_EFFECT, ACTS_FOR_H, FADE_H = 1.0, 2.0, 2.0
# How much likelier the hidden sign is in those dosed than in others with the same chart.
SIGN_GAP = 0.5
WARD_STRENGTHS = [-0.5, 0.0, 0.5, 1.0]


def additive_tables(strength: float, stays: int, seed: int) -> CohortTables:
    """Doctors dose on each result, and on a hidden sign that moves the course for some hours."""
    generator = np.random.default_rng(seed)
    patients, measurements, treatments = [], [], []
    for number in range(stays):
        patient = {"patient_id": f"p{number:05}"}
        patients.append(patient)
        for hour, value, dosed in _additive_stay(strength, generator):
            result = {"time_h": hour, "signal": "severity", "value": value, "unit": "1"}
            measurements.append(patient | result)
            if dosed:
                treatments.append(patient | {"kind": "dose", "start_h": hour, "end_h": hour})
    return CohortTables.from_rows(patients, measurements, treatments)


def _additive_stay(
    strength: float, generator: np.random.Generator
) -> Iterator[tuple[float, float, bool]]:
    hours = np.unique(generator.uniform(0, 24, 14).round(2))
    covariance = 0.3**2 * np.exp(-np.abs(hours[:, None] - hours) / 8) + 0.1**2 * np.eye(len(hours))
    course = np.linalg.cholesky(covariance) @ generator.standard_normal(len(hours))
    acting = np.zeros(len(hours), bool)
    for index, hour in enumerate(hours):
        value = course[index] + DOSE_EFFECT * acting[index]
        chance = expit(-0.5 - 0.5 * value)
        dosed = generator.random() < chance
        # Drawing the sign given the dose is the same joint law as the dose given the sign.
        sign = generator.random() < 0.5 + SIGN_GAP * (dosed - chance)
        since_h = hours[index + 1 :] - hour
        course[index + 1 :] += strength / SIGN_GAP * (sign - 0.5) * np.exp(-since_h / FADE_H)
        acting[index + 1 :] |= dosed & (since_h <= ACTS_FOR_H)
        yield float(hour), float(value), bool(dosed)


def additive_model(strength: float, stays: int, seed: int) -> tuple[Checkpoint, Cohort]:
    recipe = load_recipe("schulam")
    shape = ConfoundingSettings(rise_hours=0, fade_hours=FADE_H, largest=1)
    recipe = recipe.model_copy(update={"confounding": shape})
    with tempfile.TemporaryDirectory() as scratch:
        write_cohort(additive_tables(strength, stays, seed), Path(scratch, "confounded"))
        cohort = read_cohort(Path(scratch, "confounded"), recipe.vocabulary)
    return train(recipe, [cohort], Options(seed=seed, held_out_share=0)), cohort


def dose_effect(checkpoint: Checkpoint, stay: Stay, strengths: list[float]) -> Sensitivity:
    """A dose against none, long enough after the record that no earlier dose still acts."""
    dose = {"kind": "dose", "start_hours": 2}
    return _analysed(checkpoint, stay, 24.0, [dose], {"strengths": strengths, "hour": 3})


def _analysed(
    checkpoint: Checkpoint,
    stay: Stay,
    at_h: float,
    treatments: list[dict[str, Any]],
    options: dict[str, Any],
) -> Sensitivity:
    request = request_at(
        stay,
        at_h,
        checkpoint.recipe.vocabulary,
        plans=[{"name": "none", "treatments": []}, {"name": "treat", "treatments": treatments}],
        at_hours=[options["hour"]],
        sensitivity=options,
    )
    return forecast(checkpoint, request)["contrasts"][0]["sensitivity"]


def _with_error(values: Floats) -> str:
    return f"{values.mean():+.3f} ± {values.std(ddof=1) / len(values) ** 0.5:.3f}"


def report_additive(seeds: int) -> None:
    print(f"Error in a dose's effect (truly {DOSE_EFFECT:g}); mean ± s.e. over {seeds} seeds.\n")
    print("| True strength | At strength 0 | At the true strength | Bias removed |")
    print("| ---: | ---: | ---: | ---: |")
    for strength in (-0.4, 0.0, 0.4):
        fits = (additive_model(strength, 300, seed) for seed in range(seeds))
        effects = [dose_effect(model, cohort[0], [0.0, strength])["mean"] for model, cohort in fits]
        plain, corrected = np.array(effects).T - DOSE_EFFECT
        removed = f"{1 - abs(corrected.mean() / plain.mean()):.0%}" if strength else ""
        print(f"| {strength:g} | {_with_error(plain)} | {_with_error(corrected)} | {removed} |")


def _ward(confounding: float, scratch: Path) -> tuple[Checkpoint, Cohort, pl.DataFrame]:
    """A model of one ward, and fresh stays under the same doctors with their counterfactuals."""
    recipe = with_training(load_recipe("kidney"), steps=80, batch_size=24)
    taught, tested = scratch / "taught", scratch / "tested"
    simulate(Settings(stays=600, seed=1, confounding=confounding), counterfactuals=False).write(
        taught
    )
    simulate(Settings(stays=300, seed=2, confounding=confounding), counterfactuals=True).write(
        tested
    )
    checkpoint = train(recipe, [read_cohort(taught, recipe.vocabulary)], Options(held_out_share=0))
    return checkpoint, read_cohort(tested, recipe.vocabulary), read_counterfactuals(tested)


def _usual_care_check(checkpoint: Checkpoint, cohort: Cohort) -> str:
    """From each stay's first creatinine over 3 before any dialysis, how many start within 36 h."""
    plans = [{"treatments": [], "usual_care": True}]
    pairs = []
    for stay in cohort:
        creatinine = stay.history.series.get("creatinine")
        if creatinine is None:
            continue
        at_h = float(creatinine.hours[creatinine.values > 3].min(initial=np.inf))
        first_h = min((run.start_h for run in stay.history.treatments), default=np.inf)
        if at_h < first_h and at_h + 36 < creatinine.hours[-1]:
            request = request_at(
                stay, at_h, checkpoint.recipe.vocabulary, plans=plans, at_hours=[36]
            )
            (chance,) = forecast(checkpoint, request)["plans"][0]["treatment"]["by_then"]
            pairs.append((chance, first_h <= at_h + 36))
    expected, observed = np.mean(pairs, axis=0)
    return f"{expected:.0%} against {observed:.0%} of {len(pairs)}"


def _ward_errors(checkpoint: Checkpoint, cohort: Cohort, counterfactuals: pl.DataFrame) -> Floats:
    """Forecast minus true contrast of CRRT against none at 48 h, in mg/dL: (strengths, stays)."""
    truths = (
        counterfactuals.filter(
            pl.col("situation") != "untreated", signal="creatinine", horizon_h=48
        )
        .pivot("plan", index=["patient_id", "at_h"], values="true")
        .unique("patient_id", keep="first", maintain_order=True)
    )
    options = {"strengths": WARD_STRENGTHS, "hour": 48}
    errors = []
    for row in truths.iter_rows(named=True):
        stay = cohort.stay(row["patient_id"])
        found = _analysed(checkpoint, stay, row["at_h"], [{"kind": "crrt"}], options)
        errors.append(np.array(found["mean"]) - (row["crrt"] - row["none"]))
    return np.array(errors).T


def report_ward() -> None:
    print("\nError in CRRT minus none at 48 h in dialysed patients (mg/dL); mean ± s.e.\n")
    strengths = " | ".join(f"At {strength:g}" for strength in WARD_STRENGTHS)
    print(f"| `--confounding` | Stays | {strengths} | Usual care: started by 36 h |")
    print("| ---: " * (3 + len(WARD_STRENGTHS)) + "|")
    for confounding in (0.0, 1.5):
        with tempfile.TemporaryDirectory() as scratch:
            checkpoint, cohort, counterfactuals = _ward(confounding, Path(scratch))
        errors = _ward_errors(checkpoint, cohort, counterfactuals)
        cells = [*map(_with_error, errors), _usual_care_check(checkpoint, cohort)]
        print(f"| {confounding:g} | {errors.shape[1]} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="0 skips the additive generator")
    parser.add_argument("--ward", action="store_true")
    arguments = parser.parse_args()
    tune_process()
    if arguments.seeds:
        report_additive(max(arguments.seeds, 2))
    if arguments.ward:
        report_ward()


if __name__ == "__main__":
    main()
