import numpy as np
import pytest
from scipy.special import expit

from benchmarks.experiments import tumour
from benchmarks.experiments import tumour_simulator as simulator
from benchmarks.experiments.engine import as_cohort
from benchmarks.experiments.tumour_model import RECIPE, as_tables, as_treatments, model_forecasts
from benchmarks.experiments.tumour_oracle import oracle_forecasts
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.recipe import load_recipe
from renalcast.cohorts.requests import request_at
from renalcast.forecasts.service import forecast


@pytest.fixture(scope="module")
def patients():
    return simulator.draw_patients(200, np.random.default_rng(0))


def test_volumes_follow_the_published_equation(patients):
    courses = simulator.treat(patients, gamma=2)
    assert not courses.doses[:, 0].any()
    for n in range(20):
        rho, beta_c, alpha = patients.traits[n]
        volume, drug = patients.first_volumes[n], 0.0
        for day in range(courses.last_days[n] - 1):
            chemotherapy, radiotherapy = courses.doses[n, day]
            drug, gray = drug / 2 + 5 * chemotherapy, 2.0 * radiotherapy
            killed = beta_c * drug + alpha * gray + alpha / 10 * gray**2
            volume *= 1 + rho * np.log(14137.17 / volume) - killed + patients.noise[n, day]
            assert courses.volumes[n, day + 1] == pytest.approx(volume, rel=1e-4)


def test_dosing_follows_size_in_training_but_not_in_a_test_set(patients):
    large = patients.first_volumes > 300
    taught = simulator.treat(patients, gamma=4).doses[:, 1:4]
    tested = simulator.treat_test_set(patients, gamma=4, steps=1).doses[:, 1:4]
    assert taught[large].mean() > 0.6 > 0.3 > taught[~large].mean()
    assert tested[large].mean() == pytest.approx(tested[~large].mean(), abs=0.1)


def test_late_dosing_in_a_test_set_is_that_of_an_empty_row(patients):
    courses = simulator.treat_test_set(patients, gamma=4, steps=6)
    late = courses.doses[courses.last_days == simulator.DAYS, 45:]
    assert late.mean() == pytest.approx(expit(-2), abs=0.02)


def test_the_factual_branch_is_what_happened(patients):
    courses = simulator.treat_test_set(patients, gamma=0, steps=1)
    origins = simulator.origins_of(courses)
    branches = simulator.true_branches(courses, origins, simulator.plans_at(courses, origins, 1))
    factual = branches[np.arange(len(branches)), courses.doses[origins] @ [1, 2], 0]
    happened = courses.volumes[origins.patients, origins.days + 1]
    assert factual.clip(0, simulator.LETHAL_VOLUME) == pytest.approx(happened, abs=1e-6)


def test_six_steps_keep_the_days_doses_and_slide_one_more(patients):
    courses = simulator.treat(patients, gamma=0)
    origins = simulator.origins_of(courses)
    plans = simulator.plans_at(courses, origins, 6)
    assert (plans[:, :, 0] == courses.doses[origins][:, None]).all()
    assert (plans[:, :, 1:].sum((2, 3)) == 1).all()
    assert len(np.unique(plans[0], axis=0)) == 10


def test_the_oracle_learns_a_patient_from_the_past_alone(patients):
    courses = simulator.treat(patients, gamma=0)
    (followed,) = np.nonzero(courses.last_days > 10)

    def miss_on(day):
        origins = simulator.Origins(followed, np.full(len(followed), day))
        plans = simulator.plans_at(courses, origins, 1)
        truth = simulator.true_branches(courses, origins, plans)[..., 0]
        misses = oracle_forecasts(courses, origins, plans) - truth
        return np.std(misses / courses.volumes[origins][:, None], axis=0)

    irradiated = 2
    assert miss_on(0)[irradiated] > 0.15
    assert miss_on(10) == pytest.approx(simulator.NOISE_SD, abs=0.015)


@pytest.mark.parametrize("steps", [1, 6])
def test_bulk_forecasts_are_those_of_the_service(patients, steps):
    checkpoint = Checkpoint.untrained(load_recipe(RECIPE))
    courses = simulator.treat(patients, gamma=0)
    cohort = as_cohort(as_tables(courses), checkpoint.recipe)
    (large,) = np.nonzero((courses.volumes[:, :5] > 30).all(1) & (courses.last_days > 5))
    origins = simulator.Origins(large[:4], np.array([4, 0, 3, 2]))
    plans = simulator.plans_at(courses, origins, steps)
    bulk = model_forecasts(checkpoint, courses, origins, plans)

    for patient, day, branches, means in zip(*origins, plans, bulk, strict=True):
        request = request_at(
            cohort.stay(str(patient)),
            24.0 * day,
            checkpoint.recipe.vocabulary,
            at_hours=[24 * steps],
            plans=[
                {"treatments": [{"kind": run.kind, "start_hours": run.start_h} for run in runs]}
                for runs in map(as_treatments, branches)
            ],
        )
        # The day's own doses belong to the plans.
        past = [run for run in request.history.treatments if run.start < request.as_of]
        history = request.history.model_copy(update={"treatments": past})
        answer = forecast(checkpoint, request.model_copy(update={"history": history}))
        served = [plan["signals"]["volume"]["mean"][0] for plan in answer["plans"]]
        assert means == pytest.approx(served, rel=1e-3)


@pytest.mark.slow
def test_the_recipe_comes_near_the_oracle():
    for recipe, oracle, no_change in tumour.errors(gamma=0, seed=0):
        assert oracle < recipe < min(1.15 * oracle, no_change / 2)
