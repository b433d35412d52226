import numpy as np
import polars as pl
import pytest

from benchmarks.experiments import confounded, regimes
from benchmarks.experiments.severity import (
    CONFOUNDING,
    Regime,
    Study,
    read_study,
    simulate_study,
)


@pytest.fixture(scope="module")
def authors_study():
    if not regimes.AUTHORS_TRACES.is_dir():
        pytest.skip("the authors' traces are not beside the checkout")
    return read_study(regimes.AUTHORS_TRACES)


def scores_at_24_h(study, method, *chosen):
    training = {regime: study.training[regime] for regime in chosen}
    methods = regimes.METHODS[: regimes.METHODS.index(method) + 1]
    found = regimes.scores(Study(training, study.test, study.truth), methods)
    return {regime: found[method, "24 h", regime] for regime in chosen}


def test_the_cgp_ranks_patients_alike_under_opposite_policies():
    found = scores_at_24_h(simulate_study(0), "CGP", Regime.A, Regime.B)
    assert found[Regime.B].delta <= 0.002
    assert found[Regime.B].tau >= 0.99
    assert found[Regime.A].auc > 0.8


@pytest.mark.slow
def test_the_recipe_matches_the_authors_model_on_their_traces(authors_study):
    found = scores_at_24_h(authors_study, "CGP", Regime.A, Regime.B, Regime.C)
    assert found[Regime.B].delta <= 0.002
    assert found[Regime.B].tau >= 0.99
    assert found[Regime.A].auc == pytest.approx(0.880, abs=0.01)
    assert found[Regime.A].mae <= 0.249 + 0.005
    assert found[Regime.C].delta > 0.05


@pytest.mark.slow
def test_the_baseline_shifts_with_the_policy():
    assert scores_at_24_h(simulate_study(0), "Baseline", Regime.A, Regime.B)[Regime.B].delta > 0.02


@pytest.mark.slow
def test_the_true_strength_removes_most_of_the_confounding():
    effects = confounded.effects_by_strength(Regime.D, seed=0)
    errors = dict(zip(confounded.STRENGTHS, np.subtract(effects, 1), strict=True))
    assert errors[0] < -0.1
    assert abs(errors[CONFOUNDING]) < abs(errors[0]) / 2


@pytest.mark.parametrize("regime", [Regime.A, Regime.B, Regime.C])
def test_the_generator_resembles_the_authors(authors_study, regime):
    def summary(traces):
        y = pl.col("y")
        return traces.select(
            mean=y.mean(), sd=y.std(), dosed=pl.col("treated").mean(), policy=pl.corr(y, "treated")
        ).row(0)

    ours = simulate_study(0, n_test=1).training[regime]
    assert summary(ours) == pytest.approx(summary(authors_study.training[regime]), abs=0.08)


def test_a_score_is_of_ranks_and_rescaled_risks():
    means, truth = np.array([-1.0, 0.0, 1.0]), np.array([-1.0, 0.5, 1.0])
    assert regimes.score(means, 3 * means + 1, truth) == pytest.approx((0, 1, 1, 0.5 / 3))
    assert regimes.score(-means, means, truth) == pytest.approx((2 / 3, -1, 0, 1.5))
