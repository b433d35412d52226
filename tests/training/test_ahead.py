from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.integrate import quad
from scipy.stats import norm

from renalcast.cgp.building import build_prior
from renalcast.cgp.parameters import Parameters
from renalcast.checkpoints.recipe import load_recipe
from renalcast.clinical.history import History, Patient, Series, Treatment
from renalcast.cohorts.stay import Stay
from renalcast.training.ahead import MAX_WEIGHT, Origins, mixture_crps, predict
from renalcast.training.batches import Batch
from renalcast.training.windows import Windows

RECIPE = load_recipe("kidney")
HOURS = np.arange(0.0, 97.0, 12.0)


class SteadyDoctors:
    """Change treatment at a constant hazard."""

    def __init__(self, hazard):
        self.hazard = hazard

    def along(self, *_):
        return self

    def chance_of_no_change(self, first_h, hours):
        return np.exp(-self.hazard * (hours - first_h))


def origin_at_24_h(values=1 + HOURS / 24, treatments=(), hazard=0.0):
    stay = Stay(
        "a", "a", History(Patient(), {"creatinine": Series(HOURS, values)}, treatments, 0.0)
    )
    origins = Origins(Windows.of([[stay]], [[0]], RECIPE), SteadyDoctors(hazard))
    (origin,) = origins.origins([(0, 6)])
    return origin


def test_scoring_ends_when_treatment_changes():
    started = origin_at_24_h(treatments=(Treatment("ihd", 50, 54),))
    stopped = origin_at_24_h(treatments=(Treatment("crrt", 10, 65),))
    session_ended = origin_at_24_h(treatments=(Treatment("ihd", 22, 26),))
    leads = [
        (o.trace.hours - o.hour)[o.weights > 0].tolist() for o in (started, stopped, session_ended)
    ]
    assert leads == [[12, 24], [12, 24, 36], [12, 24, 36, 48, 60, 72]]


def test_a_result_stands_in_for_those_whose_treatment_changed():
    origin = origin_at_24_h(hazard=0.04)
    expected = np.exp(0.04 * np.arange(12, 73, 12)).clip(max=MAX_WEIGHT)
    assert origin.weights[3:] == pytest.approx(expected)


@torch.no_grad()
def test_later_results_do_not_inform_the_forecast():
    prior = build_prior(RECIPE.layout(), Parameters(RECIPE.model).values())
    rising = origin_at_24_h().trace
    forecasts = []
    for trace in (rising, replace(rising, values=np.where(HOURS > 24, 0.8, rising.values))):
        batch = Batch([trace], prior.layout)
        hours, is_result = batch.rows.hours, batch.rows.is_result
        log_shares, errors, variances = predict(prior, batch, (hours <= -72).numpy())
        later = is_result & (hours > -72)
        forecasts.append((log_shares, (batch.rows.values - errors)[:, later], variances[:, later]))
    torch.testing.assert_close(*forecasts, atol=1e-6, rtol=1e-6)


def test_crps_matches_its_integral():
    shares, errors, sds = np.array([0.7, 0.3]), np.array([0.2, -1.1]), np.array([0.3, 0.9])

    def squared_gap(x):
        return (shares @ norm.cdf(x, -errors, sds) - (x >= 0)) ** 2

    expected = quad(squared_gap, -10, 0)[0] + quad(squared_gap, 0, 10)[0]
    arguments = (torch.from_numpy(each)[:, None] for each in (shares, errors, sds**2))
    assert float(mixture_crps(*arguments)) == pytest.approx(expected)
