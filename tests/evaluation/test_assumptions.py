import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import WhatIf, truth
from renalcast.evaluation.assumptions import check_assumptions, cohort_policy, with_policy
from renalcast.evaluation.bootstrap import Bootstrap
from renalcast.evaluation.quantiles import PERCENTS, QUANTILES
from renalcast.evaluation.targets import Origin, origin_hours, targets_of
from tests.builders import KIDNEY
from tests.evaluation.wards import simulated

WARD = {"stays": 300, "seed": 8}


@pytest.fixture(scope="module")
def followed(checkpoint, tmp_path_factory):
    """Forecasts from before any dialysis, outside ESRD."""
    ward = simulated(tmp_path_factory.mktemp("cohorts") / "ward", **WARD)
    origins = [
        Origin(stay, hour)
        for stay in ward
        if not stay.history.patient.esrd
        for hour in origin_hours(stay, KIDNEY)
        if all(run.start_h > hour for run in stay.history.treatments)
    ]
    main_alone = KIDNEY.model_copy(update={"signals": {"creatinine": KIDNEY.signals["creatinine"]}})
    policy = cohort_policy(checkpoint.recipe, ward, ward.patients["patient_id"].to_list(), seed=0)
    return with_policy(targets_of(origins, main_alone, 48), ward, policy)


def checked(rows, surprises):
    """As if each forecast were a standard normal, and its result lay this far from it."""
    quantiles = dict(zip(QUANTILES, norm.ppf(np.array(PERCENTS) / 100), strict=True))
    scored = rows.with_columns(observed=surprises, **quantiles)
    return check_assumptions(scored, Bootstrap(rows["person"]))


def test_weights_remove_most_of_the_bias_from_staying_untreated(followed):
    rows = followed.filter(pl.col("horizon_h").is_between(18, 30))
    questions = [WhatIf(*moment) for moment in rows.select("stay", "origin_h").rows()]
    untreated = truth(Settings(**WARD), questions, [24])["creatinine"][:, 0]
    stayed = ~rows["treatment_changed"].to_numpy()

    plain = untreated[stayed].mean() - untreated.mean()
    weighted = np.average(untreated[stayed], weights=rows["weight"].to_numpy()[stayed])

    assert plain < -0.05 * untreated.mean()
    assert abs(weighted - untreated.mean()) < 0.5 * abs(plain)


def test_doctors_act_more_often_where_the_policy_expects_it(followed):
    overlap = checked(followed, np.zeros(len(followed))).overlap
    acted = {each.chance: each.acted / each.forecasts for each in overlap.decisions}

    assert acted["under 1%"] < 0.03 < acted["5-20%"] < acted["50-95%"]
    assert 0.05 < overlap.open_share.value < 0.8


@pytest.mark.parametrize("hunch", [0.0, 0.3])
def test_early_results_that_are_also_high_are_noticed(followed, hunch):
    earliness = norm.ppf(1 - followed["draws_expected"].rank() / (len(followed) + 1))
    surprises = hunch * earliness + np.random.default_rng(0).normal(size=len(followed))

    found = checked(followed, surprises - surprises[followed["is_next"]].mean()).measurement_times

    assert found.depend_on_the_unseen == bool(hunch)
