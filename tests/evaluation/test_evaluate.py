from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.manifest import CohortUsed
from renalcast.checkpoints.recipe import load_recipe
from renalcast.cohorts.counterfactuals import read_counterfactuals
from renalcast.cohorts.requests import request_at, treatment_given
from renalcast.errors import InvalidCheckpoint, InvalidCohort
from renalcast.evaluation.counterfactuals import counterfactual_targets, effects
from renalcast.evaluation.evaluate import Options, evaluate
from renalcast.evaluation.forecasting import forecast_targets
from renalcast.evaluation.selection import Subject, select
from renalcast.evaluation.targets import Origin, targets_of
from renalcast.forecasts.service import forecast
from renalcast.training import train
from tests.builders import KIDNEY
from tests.cohorts.folders import HEADER, cohort_folder, read
from tests.evaluation.wards import simulated


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cohorts") / "ward"


@pytest.fixture(scope="module")
def ward(folder):
    return simulated(folder, stays=30, seed=3, counterfactuals=True)


def as_if_trained(checkpoint, used: CohortUsed):
    manifest = checkpoint.manifest.model_copy(update={"data": (used,)})
    return Checkpoint(manifest, checkpoint.parameter_sets)


def test_scores_are_the_served_numbers_under_the_treatment_given(checkpoint, ward):
    stay = next(each for each in ward if each.history.treatments)
    results = stay.history.series["creatinine"].between(-np.inf, stay.history.treatments[0].start_h)
    hour = float(results.hours[-1])
    scored = forecast_targets(checkpoint, ward, targets_of([Origin(stay, hour)], KIDNEY)).scored
    plan = treatment_given(stay, hour, 72, KIDNEY)
    assert plan["treatments"]

    for (signal,), rows in scored.group_by("signal"):
        asked = {"plans": [plan], "at_hours": rows["horizon_h"].to_list(), "signals": [signal]}
        answer = forecast(checkpoint, request_at(stay, hour, KIDNEY, **asked))
        served = answer["plans"][0]["signals"][signal]
        expected = [served["median"], served["bands"][0]["lower"], served["bands"][1]["upper"]]
        np.testing.assert_allclose(rows.select("q50", "q25", "q95").to_numpy().T, expected, 1e-3)


def test_each_counterfactual_is_forecast_under_its_own_plan(checkpoint, ward, folder):
    targets = counterfactual_targets(read_counterfactuals(folder), ward, KIDNEY).head(18 * 4)

    found = effects(forecast_targets(checkpoint, ward, targets).scored).filter(horizon_h=48)

    by_plan = dict(found.group_by("plan").agg(pl.col("effect").mean()).rows())
    assert by_plan["crrt"] < by_plan["ihd"] < 0


@pytest.mark.parametrize("change", [{"marks": ()}, {"name": "old", "fingerprint": "another"}])
def test_a_training_cohort_is_scored_on_exactly_the_people_held_out(checkpoint, ward, change):
    split = train.split(ward, checkpoint.recipe, train.Options(seed=4, held_out_share=0.4))
    subject = Subject(as_if_trained(checkpoint, split.summary.model_copy(update=change)), ward)

    selection = select([Subject(checkpoint, ward), subject], "unseen", 10_000, seed=0)

    assert set(selection.trusted_until_h) == {ward[index].patient_id for index in split.held_out}
    assert selection.held_out_only
    assert "was trained on" in selection.notes[0]


def test_a_cohort_is_known_by_its_stays_and_not_by_its_name(checkpoint, ward, tmp_path):
    trained = as_if_trained(
        checkpoint, train.split(ward, checkpoint.recipe, train.Options()).summary
    )
    part = replace(ward, name="part", patients=ward.patients.head(10))
    namesake = simulated(tmp_path / ward.name, stays=10, seed=4)

    assert Subject(trained, part).trainings
    assert not Subject(trained, namesake).trainings


def test_scoring_people_who_were_trained_on_says_that_it_flatters(checkpoint, ward):
    used = train.split(ward, checkpoint.recipe, train.Options()).summary
    selection = select([Subject(as_if_trained(checkpoint, used), ward)], "all", 10_000, seed=0)

    assert len(selection.trusted_until_h) == len(ward)
    assert "flatter" in selection.notes[0]


def test_the_seed_fixes_which_forecasts_are_drawn(checkpoint, ward):
    first, again, other = (
        select([Subject(checkpoint, ward)], "unseen", 20, seed).moments for seed in (1, 1, 2)
    )
    assert len(first) == 20
    assert first == again != other


def test_a_refused_forecast_is_counted_with_its_reason(checkpoint, tmp_path):
    results = "".join(f"{who},{hour},creatinine,2,mg/dL\n" for who in "ab" for hour in (0, 30))
    treatments = "patient_id,kind,start_h,end_h,effluent_ml_kg_h\na,crrt,5,20,25\n"
    cohort = read(tmp_path, measurements=HEADER + results, treatments=treatments)
    targets = targets_of([Origin(stay, 0) for stay in cohort], KIDNEY)
    too_far = targets.with_columns(horizon_h=pl.Series([200.0, 30.0]))

    found = forecast_targets(checkpoint, cohort, too_far)

    assert found.scored["stay"].to_list() == ["b"]
    assert found.refused.total() == 1


def test_a_cohort_with_nothing_to_score_says_why(checkpoint, tmp_path):
    patients = "patient_id,untimed_dialysis\na,false\nb,true\n"
    with pytest.raises(
        InvalidCohort, match=r"no creatinine result to score.*1 dialysed at unknown"
    ):
        evaluate([checkpoint], cohort_folder(tmp_path, patients=patients))


def test_a_recipe_that_is_not_about_kidneys_is_evaluated(tmp_path):
    generator = np.random.default_rng(0)
    results = [
        f"{who},{hour},severity,{generator.normal():.2f},1\n"
        for who in "abcdef"
        for hour in range(1, 24, 4)
    ]
    folder = cohort_folder(
        tmp_path,
        patients="patient_id\n" + "\n".join("abcdef"),
        measurements=HEADER + "".join(results),
        treatments="patient_id,kind,start_h,end_h\na,dose,5,5\nb,dose,9,9\n",
    )

    (model,) = evaluate([Checkpoint.untrained(load_recipe("schulam"))], folder).evaluation.models

    assert {cell.group for cell in model.accuracy} == {
        "all",
        "treated",
        "next result",
        "treatment",
        "support",
    }
    assert model.accuracy[0].results == 6 * (5 + 3 + 1)
    # Results after each dose, from the forecasts before it. One made at a dose knows of it.
    assert model.assumptions.weights.results_cut_off == 4 + 3


def test_models_of_different_things_are_not_compared(checkpoint, folder):
    with pytest.raises(InvalidCheckpoint, match="main signal"):
        evaluate([checkpoint, Checkpoint.untrained(load_recipe("schulam"))], folder, Options())
