import pytest

from benchmarks.experiments import sepsis


def test_a_policy_changes_outcomes_but_not_patients():
    untreated, treated = (
        sepsis.simulate_ward(2000, chances, [0]) for chances in ((0, 0), (0.3, 0))
    )
    assert (untreated.markers[:, 0] == treated.markers[:, 0]).all()
    assert untreated.deteriorated.mean() == pytest.approx(0.1, abs=0.02)
    assert treated.deteriorated.mean() == pytest.approx(0.05, abs=0.015)


@pytest.mark.slow
def test_the_cgp_holds_in_every_scenario():
    assert min(sepsis.scenario_aucs("CGP", seed=0, n_taught=2000, n_tested=2000)) > 0.93


@pytest.mark.slow
def test_logistic_regression_collapses_as_the_policy_shifts():
    pytest.importorskip("sklearn")
    found = sepsis.scenario_aucs("Logistic regression", seed=0, n_taught=10_000, n_tested=10_000)
    assert found[0] > 0.95
    assert found[4] == pytest.approx(0.5, abs=0.1)
