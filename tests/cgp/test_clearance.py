"""The clearance response against a numerical solver, autograd and a slow sampler."""

import itertools

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from tests.cgp.support import conditioned, dosing, paths_of, prior_of, trace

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
    conditioning, _ = conditioned(prior_of(SPEC, WINDOW_H), trace(HOURS, VALUES, runs))
    latent = np.random.default_rng(0).normal([0] * 3 + [FUNCTION_MEAN] * 8, 0.5)
    g, d, s = np.exp(latent[:3])

    def clearance_at(hour):
        cell = int((max(hour, HOURS[0]) + WINDOW_H) // 6)
        return np.exp(latent[3 + cell]) + DIALYSIS * d * dose_at(hour, runs)

    cuts = [*range(-48, 0, 6), *(hour for run in runs for hour in run[:2])]
    first = s * solved(0.0, [HOURS[0] - 168, HOURS[0]], clearance_at, G * g, cuts)[-1]
    expected = solved(first, [*HOURS, 0.0], clearance_at, G * g, cuts)
    response, _ = conditioning.clearance.linearise(torch.tensor(latent)[None, None])
    assert response[0, 0].exp().numpy() == pytest.approx(expected, rel=1e-6)


def test_future_paths_match_a_numerical_solver():
    (paths,) = paths_of(prior_of(SPEC, WINDOW_H), trace(HOURS, VALUES, PAST))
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


def test_jacobians_match_autograd():
    other = {
        "response": "additive",
        "noise": 0.1,
        "loss": {"weight": 2, "midpoint": -4},
        "effects": [{"shape": "on", "potency": {"session": -1}, "gain": {"d": 1, "g": 0.5}}],
    }
    cleared = {**SPEC["signals"]["c"], "shift": 0.3}
    second = {**cleared, "native": {"scale": 0.5, "traits": {"g": -1}}}
    signals = {"c": cleared, "other": other, "second": second}
    prior = prior_of({**SPEC, "signals": signals, "shapes": {"on": {"shape": "direct"}}}, WINDOW_H)
    conditioning, posterior = conditioned(prior, trace(HOURS, VALUES, PAST, [0, 2, 1, 0, 2]))
    for part in (conditioning.clearance, conditioning.additive):
        expected = torch.func.jacrev(lambda x, part=part: part.linearise(x)[0][0, 0])(
            posterior.latent
        )
        assert expected.abs().max() > 0.1
        jacobian = part.linearise(posterior.latent)[1][0, 0]
        assert jacobian.numpy() == pytest.approx(expected[:, 0, 0].numpy(), abs=1e-6)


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
    (paths,) = paths_of(prior_of(SPEC, WINDOW_H), trace(HOURS, VALUES, PAST))
    measured = paths.at(0, np.array(hours)).under(dosing(*PAST)).measured()
    expected = importance_sampled(hours)
    error = np.quantile(measured, [0.05, 0.5, 0.95], axis=1) - expected
    assert (np.abs(error) / (expected[2] - expected[0])).max() < 0.08


def test_a_batch_gives_each_patient_what_they_get_alone():
    prior = prior_of(SPEC, WINDOW_H)
    traces = [trace(HOURS, VALUES, PAST), trace([-1.0], [9.0]), trace([-30.0, -6.0], [0.7, 2.0])]
    hours = np.array([0.0, 30.0])
    for record, together in zip(traces, paths_of(prior, *traces), strict=True):
        (alone,) = paths_of(prior, record)
        expected = alone.at(0, hours).under(record.dosing).measured()
        assert together.at(0, hours).under(record.dosing).measured() == pytest.approx(
            expected, rel=1e-5
        )
