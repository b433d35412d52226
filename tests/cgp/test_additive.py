"""The additive response against GPyTorch's own exact GP."""

import gpytorch
import numpy as np
import pytest
import torch
from scipy.integrate import quad

from renalcast.training.batches import Batch
from renalcast.training.objective import log_densities
from tests.cgp.support import dosing, inference_of, paths_of, prior_of, trace

ODDS, MEANS, SDS, LENGTHS, GAINS = [0.0, 2.5], [1.0, 1.6], [0.3, 0.6], [20.0, 9.0], [-2.0, -3.0]
NOISE, RISE_H, FADE_H = 0.1, 2.0, 10.0
SPEC = {
    "classes": ["a", "b"],
    "class_log_odds": {"mean": ODDS},
    "knots_hours": [0, 6, 12, 24, 48],
    "path_pairs": 4096,
    "traits": {"gain": {"mean": GAINS}},
    "levels": [{"kernel": "matern32", "hours": LENGTHS, "loadings": {"y": SDS}}],
    "shapes": {"wave": {"shape": "transient", "rise_hours": RISE_H, "fade_hours": FADE_H}},
    "signals": {
        "y": {
            "response": "additive",
            "mean": MEANS,
            "noise": NOISE,
            "effects": [{"shape": "wave", "potency": {"session": 1}, "gain": {"gain": 1}}],
        }
    },
}
HOURS, VALUES = [-50.3, -41.0, -33.7, -20.1, -9.9, -2.2], [1.3, 1.5, 0.9, 1.2, 1.4, 0.8]
PAST, PLAN = [(-40.0, -36.0, 1.0), (-8.0, -4.5, 1.0)], [(3.0, 7.0, 1.5)]
AHEAD = [0.0, 6.0, 12.0, 48.0]


def convolved(hours, runs):
    alpha, beta = 1 / RISE_H, 1 / FADE_H

    def impulse(t):
        return alpha * beta / (beta - alpha) * (np.exp(-alpha * t) - np.exp(-beta * t))

    return torch.tensor(
        [
            sum(
                dose * quad(impulse, max(t - end, 0), max(t - start, 0))[0]
                for start, end, dose in runs
            )
            for t in hours
        ],
        dtype=torch.float64,
    )


class Textbook(gpytorch.models.ExactGP):
    def __init__(self, k):
        likelihood = gpytorch.likelihoods.GaussianLikelihood()
        residuals = torch.tensor(VALUES).double() - MEANS[k] - GAINS[k] * convolved(HOURS, PAST)
        super().__init__(torch.tensor(HOURS).double(), residuals, likelihood)
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.MaternKernel(nu=1.5))
        self.double()
        self.kernel.outputscale, self.kernel.base_kernel.lengthscale = SDS[k] ** 2, LENGTHS[k]
        likelihood.noise = NOISE**2

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(x[:, 0] * 0, self.kernel(x))


@pytest.fixture(scope="module")
def textbook():
    """Each class's log evidence, and its mean and covariance under the plan."""
    found = []
    with torch.no_grad():
        for k in range(2):
            gp = Textbook(k)
            evidence = gp.likelihood(gp(*gp.train_inputs)).log_prob(gp.train_targets)
            ahead = gp.eval()(torch.tensor(AHEAD).double())
            mean = ahead.mean + MEANS[k] + GAINS[k] * convolved(AHEAD, PAST + PLAN)
            found.append((evidence, mean, ahead.covariance_matrix))
    return [torch.stack(column) for column in zip(*found, strict=True)]


def log_evidence(hours, values):
    """Summed from each result's density given those before it, as training does."""
    prior = prior_of(SPEC)
    return float(log_densities(prior, Batch([trace(hours, values, PAST)], prior.layout)).sum())


def test_evidence_matches_exact_gp(textbook):
    posterior = inference_of(prior_of(SPEC), trace(HOURS, VALUES, PAST)).posterior()
    assert posterior.at_mode.log_densities.sum(-1) == pytest.approx(textbook[0], abs=1e-3)
    likelihood = (torch.tensor(ODDS).log_softmax(0) + textbook[0]).logsumexp(0)
    assert log_evidence(HOURS, VALUES) == pytest.approx(float(likelihood), abs=1e-3)


def test_paths_have_the_mixtures_mean_and_covariance(textbook):
    evidence, means, covariances = textbook
    weights = (torch.tensor(ODDS) + evidence).softmax(0)
    assert weights.min() > 0.1
    mean = weights @ means
    spread = (means - mean)[:, :, None] * (means - mean)[:, None]
    covariance = (weights[:, None, None] * (covariances + spread)).sum(0)

    paths = paths_of(prior_of(SPEC), trace(HOURS, VALUES, PAST))
    outcome = paths.at(0, np.array(AHEAD)).under(dosing(*PAST, *PLAN))
    true, measured = outcome.true(), outcome.measured()
    assert true.mean(1) == pytest.approx(mean.numpy(), abs=2e-4)
    assert np.cov(true) == pytest.approx(covariance.numpy(), abs=2e-3)
    assert (measured - true).std(1) == pytest.approx(NOISE, rel=0.01)


def test_density_given_others_matches_refitting_without_each():
    whole = log_evidence(HOURS, VALUES)
    expected = [whole - log_evidence(np.delete(HOURS, i), np.delete(VALUES, i)) for i in range(6)]
    inference = inference_of(prior_of(SPEC), trace(HOURS, VALUES, PAST))
    assert inference.log_density_given_others(inference.posterior()) == pytest.approx(expected)


def test_a_shared_level_lets_one_signal_inform_another():
    plain = {"response": "additive", "noise": 0.1}
    spec = {
        "classes": ["only"],
        "knots_hours": [0, 12],
        "levels": [{"kernel": "ou", "hours": 10, "loadings": {"x": 2, "y": -0.5}}],
        "signals": {"x": plain, "y": plain},
    }
    paths = paths_of(prior_of(spec), trace([-5.0], [3.0], signals=[0]))
    true = paths.at(1, np.array([0.0])).under(dosing()).true()
    assert float(true.mean()) == pytest.approx(2 * -0.5 * np.exp(-0.5) * 3 / (4 + 0.01), abs=1e-4)


def test_equal_rates_give_the_limit_of_the_impulse_response():
    shape = {"shape": "transient", "rise_hours": 5, "fade_hours": 5}
    hours = torch.tensor([-1.0, 2.0, 30.0]).double()
    steps = prior_of({**SPEC, "shapes": {"wave": shape}}).step_responses(hours)[:, 0]
    t = hours.clamp_min(0) / 5
    assert steps.numpy() == pytest.approx((1 - (1 + t) * (-t).exp()).numpy(), abs=1e-6)


def test_a_row_beyond_the_hours_read_is_refused():
    reading = paths_of(prior_of(SPEC), trace([-6.0], [1.2])).at(0, np.array([0.0, 6.0]))
    with pytest.raises(IndexError):
        reading.under(dosing()).true(np.array([2]))
