"""The clearance response against numerical solutions and derivatives, and a slow sampler."""

import itertools

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from scipy.optimize import approx_fprime

from renalcast.cgp.building import build_prior
from renalcast.cgp.conditioning import Conditioning
from renalcast.cgp.parameters import Parameters
from renalcast.training.batches import Batch, clearance_response
from tests.cgp.support import dosing, inference_of, paths_of, prior_of, trace

G, DIALYSIS, NOISE, LEVEL_SD, LEVEL_H = 0.07, 0.04, 0.05, 0.03, 24.0
TRAIT_SDS, FUNCTION_MEAN, FUNCTION_SD, FUNCTION_H = np.array([0.2, 0.15, 0.3]), -3.7, 0.7, 80.0
KNOTS = [0, 6, 12, 18, 24, 30, 36, 42, 48]
SPEC = {
    "classes": ["only"],
    "knots_hours": KNOTS,
    "path_pairs": 1024,
    "traits": {name: {"sd": sd} for name, sd in zip(["g", "d", "s"], TRAIT_SDS, strict=True)},
    "function": {
        "mean": FUNCTION_MEAN,
        "kernels": [{"kernel": "matern32", "sd": FUNCTION_SD, "hours": FUNCTION_H}],
    },
    "levels": [{"kernel": "ou", "hours": LEVEL_H, "loadings": {"c": LEVEL_SD}}],
    "signals": {
        "c": {
            "response": "clearance",
            "noise": NOISE,
            "generation": {"scale": G, "traits": {"g": 1}},
            "start": {"traits": {"s": 1}},
            "native": {},
            "treatments": {"session": {"scale": DIALYSIS, "traits": {"d": 1}}},
        }
    },
}
WINDOW_H = 48.0
HOURS, VALUES = [-45.0, -33.0, -21.0, -9.0, -2.0], [3.0, 3.3, 2.6, 2.1, 1.9]
PAST = [(-31.0, 0.0, 1.0)]


def solved(level, hours, clearance_at, generation, cuts):
    """Integrate from hours[0], restarting wherever the clearance jumps."""
    levels = {hours[0]: level}
    nodes = sorted({*hours, *(cut for cut in cuts if hours[0] < cut < hours[-1])})
    for start, end in itertools.pairwise(nodes):
        k = clearance_at((start + end) / 2)
        step = solve_ivp(
            lambda _, c, k=k: generation - k * c,
            (start, end),
            [levels[start]],
            rtol=1e-10,
            atol=1e-12,
        )
        levels[end] = step.y[0, -1]
    return np.array([levels[hour] for hour in hours])


def dose_at(hour, runs):
    return sum(dose for start, end, dose in runs if start <= hour < end)


def test_past_levels_match_a_numerical_solver():
    runs = [(-60.0, -50.5, 2.0), (-31.3, -26.9, 5.0), (-12.0, -3.3, 1.0)]
    posterior = inference_of(prior_of(SPEC, WINDOW_H), trace(HOURS, VALUES, runs)).posterior()
    latent = np.random.default_rng(0).normal([0] * 3 + [FUNCTION_MEAN] * 8, 0.5)
    g, d, s = np.exp(latent[:3])

    def clearance_at(hour):
        cell = int((max(hour, HOURS[0]) + WINDOW_H) // 6)
        return np.exp(latent[3 + cell]) + DIALYSIS * d * dose_at(hour, runs)

    cuts = [*range(-48, 0, 6), *(hour for run in runs for hour in run[:2])]
    first = s * solved(0.0, [HOURS[0] - 168, HOURS[0]], clearance_at, G * g, cuts)[-1]
    expected = solved(first, [*HOURS, 0.0], clearance_at, G * g, cuts)
    (linearise,) = posterior.conditioning.responses
    assert np.exp(linearise(latent[None])[0][0]) == pytest.approx(expected, rel=1e-6)


def test_future_paths_match_a_numerical_solver():
    paths = paths_of(prior_of(SPEC, WINDOW_H), trace(HOURS, VALUES, PAST))
    plan, hours = [(2.5, 6.25, 5.0), (20.0, 48.0, 0.8)], [0.0, 1.0, 4.4, 6.25, 19.0, 47.5, 48.0]
    levels = paths.concentration(0, dosing(*PAST, *plan), np.array(hours))
    for path in (0, 7, 1500):
        g, d, _ = np.exp(paths.traits[:, path])
        native = np.exp(paths.function[1:, path])

        def clearance_at(hour, native=native, d=d):
            return native[int(hour // 6)] + DIALYSIS * d * dose_at(hour, plan)

        now = float(np.exp(paths.log_states[0, path]))
        expected = solved(now, hours, clearance_at, G * g, [*KNOTS, 2.5, 6.25, 20.0])
        assert levels[:, path] == pytest.approx(expected, rel=1e-5)


def three_signals():
    other = {
        "response": "additive",
        "noise": 0.1,
        "loss": {"weight": 2, "midpoint": -4},
        "effects": [{"shape": "on", "potency": {"session": -1}, "gain": {"d": 1, "g": 0.5}}],
    }
    cleared = {**SPEC["signals"]["c"], "shift": 0.3}
    second = {**cleared, "native": {"scale": 0.5, "traits": {"g": -1}}}
    signals = {"c": cleared, "other": other, "second": second}
    return prior_of({**SPEC, "signals": signals, "shapes": {"on": {"shape": "direct"}}}, WINDOW_H)


MIXED = [trace(HOURS, VALUES, PAST, [0, 2, 1, 0, 2]), trace([-30.0, -6.0], [0.7, 2.0])]


def test_jacobians_match_finite_differences():
    posterior = inference_of(three_signals(), MIXED[0]).posterior()
    (latent,) = posterior.at_mode.latent
    cleared, additive = posterior.conditioning.responses
    for linearise in (cleared, additive):
        expected = approx_fprime(latent, lambda x, linearise=linearise: linearise(x[None])[0][0])
        assert abs(expected).max() > 0.1
        assert linearise(latent[None])[1][0] == pytest.approx(expected, abs=1e-6)


def test_a_padded_batch_in_torch_gives_what_each_forecast_finds_in_numpy():
    prior = three_signals()
    _, together = Batch(MIXED, prior.layout).linearised(prior)
    for patient, record in enumerate(MIXED):
        alone = inference_of(prior, record).posterior().at_mode.log_densities
        assert together.log_densities[:, patient, : alone.shape[1]] == pytest.approx(alone)


def test_gradients_pass_through_the_compiled_response():
    layout = three_signals().layout
    values = {path: own.detach() for path, own in Parameters(layout.spec).values().items()}
    scales = [path for path in values if path.endswith("scale")]
    batch = Batch(MIXED, layout)
    conditioning, found = batch.linearised(build_prior(layout, values))
    pasts = [inference_of(conditioning.prior, record).past for record in MIXED]

    def log_densities(*moved):
        prior = build_prior(layout, values | dict(zip(scales, moved, strict=True)))
        response = clearance_response(prior, pasts)
        at_same_mode = Conditioning(prior, batch.rows, response).linearised_at(
            found.latent, found.used
        )
        return at_same_mode.log_densities

    inputs = [values[path].clone().requires_grad_() for path in scales]
    assert len(inputs) == 8
    assert torch.autograd.gradcheck(log_densities, inputs, eps=1e-7, atol=1e-4)


def importance_sampled(hours_ahead, count=400_000):
    """Posterior quantiles with treatment stopped, by weighting draws from the prior."""
    rng = np.random.default_rng(0)
    centres = np.arange(-45.0, 48.0, 6.0)
    scaled = np.sqrt(3) * np.abs(centres[:, None] - centres) / FUNCTION_H
    covariance = FUNCTION_SD**2 * (1 + scaled) * np.exp(-scaled)
    native = np.exp(rng.multivariate_normal([FUNCTION_MEAN] * 16, covariance, count).T)
    g, d, s = np.exp(TRAIT_SDS[:, None] * rng.normal(size=(3, count)))
    level = s * G * g / native[0] * (1 - np.exp(-168 * native[0]))
    levels = {-45: level}
    for hour in range(-45, 48):
        k = native[(hour + 48) // 6] + DIALYSIS * d * dose_at(hour, PAST)
        level = G * g / k + (level - G * g / k) * np.exp(-k)
        if hour + 1 in (*HOURS, *hours_ahead):
            levels[hour + 1] = level

    times = np.array([*HOURS, *hours_ahead])
    noise = LEVEL_SD**2 * np.exp(-np.abs(times[:, None] - times) / LEVEL_H) + NOISE**2 * np.eye(
        len(times)
    )
    n = len(HOURS)
    misfit = np.log(VALUES)[:, None] - np.log([levels[hour] for hour in HOURS])
    pull = np.linalg.solve(noise[:n, :n], misfit)
    weights = np.exp(-0.5 * (misfit * pull).sum(0))
    assert weights.sum() ** 2 / (weights**2).sum() > 2000
    left = np.diag(noise[n:, n:] - noise[n:, :n] @ np.linalg.solve(noise[:n, :n], noise[:n, n:]))
    residual = noise[n:, :n] @ pull + np.sqrt(left)[:, None] * rng.normal(size=(len(left), count))
    ahead = np.array([levels[hour] for hour in hours_ahead]) * np.exp(residual)
    return np.quantile(ahead, [0.05, 0.5, 0.95], axis=1, weights=weights, method="inverted_cdf")


def test_approximate_posterior_is_near_a_slow_sampler():
    hours = [0.0, 24.0, 48.0]
    paths = paths_of(prior_of(SPEC, WINDOW_H), trace(HOURS, VALUES, PAST))
    measured = paths.at(0, np.array(hours)).under(dosing(*PAST)).measured()
    expected = importance_sampled(hours)
    error = np.quantile(measured, [0.05, 0.5, 0.95], axis=1) - expected
    assert (np.abs(error) / (expected[2] - expected[0])).max() < 0.08
