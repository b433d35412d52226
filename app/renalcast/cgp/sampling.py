"""One fixed set of quasi-random posterior draws, which every plan then shares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from renalcast.cgp.compiled import compiled
from renalcast.cgp.layout import Draws, Floats, single
from renalcast.cgp.paths import Paths, SignalDraws
from renalcast.cgp.posterior import Inference, Posterior
from renalcast.cgp.prior import Prior
from renalcast.cgp.traces import Trace

# Smooth kernels and traits without spread leave the covariance singular.
JITTER = 1e-9


def fixed_normals(n_draws: int, n_dimensions: int) -> Draws:
    """Sobol normals, made exactly uncorrelated as far as the draws allow: (draws, dimensions)."""
    sobol = torch.quasirandom.SobolEngine(n_dimensions, scramble=True, seed=0)  # type: ignore[no-untyped-call]
    normals = torch.special.ndtri(sobol.draw(n_draws, dtype=torch.float64))
    q, r = torch.linalg.qr(normals[:, :n_draws])
    normals[:, :n_draws] = q * r.diagonal().sign() * n_draws**0.5
    return single(normals.numpy())


@compiled
def class_shares(weights: Floats, n_draws: int) -> Draws:
    """Deal the draws out to the classes in order: (C, draws).

    A draw on a border is split, so that answers move smoothly as the weights do.
    """
    shares, border = np.empty((len(weights), n_draws), np.float32), 0.0
    for c, weight in enumerate(weights):
        first, border = border, border + weight * n_draws
        for draw in range(n_draws):
            shares[c, draw] = max(min(border, draw + 1) - max(first, draw), 0.0)
    return shares


@compiled
def mirrored_draws(means: Floats, covariances: Floats, normals: Draws, shares: Draws) -> Draws:
    """means: (C, D). covariances: (C, D, D), lower triangles. normals: (draws, D).

    Returns (D, 2 · draws). Each class works on its own run of the draws alone.
    """
    n_draws, size = normals.shape
    draws = np.zeros((size, 2, n_draws), np.float32)
    for c in range(len(means)):
        first, last = n_draws, 0
        for draw in range(n_draws):
            if shares[c, draw] > 0:
                first, last = min(first, draw), draw + 1
        if not last:
            continue
        deviations = np.linalg.cholesky(covariances[c]).astype(np.float32) @ normals[first:last].T
        own = shares[c, first:last]
        for d in range(size):
            mean, up, down = np.float32(means[c, d]), draws[d, 0, first:], draws[d, 1, first:]
            for draw in range(len(own)):
                up[draw] += own[draw] * (mean + deviations[d, draw])
                down[draw] += own[draw] * (mean - deviations[d, draw])
    return draws.reshape(size, -1)


class _Core(NamedTuple):
    """Its prior mean, and its prior covariance with the solute levels now and with the rows."""

    mean: Floats  # (C, core)
    with_states: Floats  # (C, core, L)
    explained: Floats  # (C, n, core), whitened by the rows' own covariance.


class Sampler:
    """Draws the core (solute levels now, traits, function from now on), then each signal's level.

    A level is drawn given the core alone, and always at every knot, so no path depends on which
    signals or hours a request asks for. Draws come in mirrored pairs, which makes the mean of a
    linear model exact.
    """

    def __init__(self, prior: Prior) -> None:
        self.prior = prior = prior.frozen()
        layout = prior.layout
        n_latent, n_signals = prior.covariance.shape[-1], len(layout.signals)
        cells_from_now = range(max(layout.n_past - 1, layout.n_traits), n_latent)
        self._kept = np.array([*range(layout.n_traits), *cells_from_now], dtype=np.intp)
        with_kept = prior.covariance.take(self._kept, axis=2)
        self._past_with_kept = with_kept[:, : layout.n_past].copy()
        n_knots, self._n_core = len(layout.knots_h), len(layout.cleared) + len(self._kept)

        signals = np.arange(n_signals)[:, None]
        knots_h = np.broadcast_to(layout.knots_h, (n_signals, n_knots))
        levels = prior.levels.between(knots_h, signals, knots_h, signals).swapaxes(0, 1)
        # The prior covariance of [core, level] by signal, but for the solute levels: (S, C, ·, ·).
        self._covariance = np.tile(
            JITTER * np.eye(self._n_core + n_knots), (*levels.shape[:2], 1, 1)
        )
        kept = slice(len(layout.cleared), self._n_core)
        self._covariance[..., kept, kept] += with_kept[:, self._kept]
        self._covariance[..., self._n_core :, self._n_core :] += levels
        # Half the variance of a level's change from each knot to the next: (S, C, knots - 1).
        self._roughness = single(levels[..., :1, 0] - levels.diagonal(1, 2, 3))

        normals = fixed_normals(layout.spec.path_pairs, self._n_core + n_signals * (n_knots + 1))
        core, own = normals[:, : self._n_core], np.hsplit(normals[:, self._n_core :], n_signals)
        self._normals = [np.ascontiguousarray(np.hstack([core, each[:, 1:]])) for each in own]
        self._assay_normals = [np.concatenate([each[:, 0], -each[:, 0]]) for each in own]
        self._noise_and_loss = single(np.stack([prior.noise_variance.T, prior.loss_weights.T], 1))

    def draw(self, trace: Trace, signals: Sequence[int]) -> Paths:
        """A patient's posterior paths, for the given signals: at least one."""
        posterior = Inference(self.prior, trace).posterior()
        layout, core, weights = self.prior.layout, self._core(posterior), posterior.class_weights
        if not np.isfinite(weights.sum()):
            raise FloatingPointError
        shares, drawn = class_shares(weights, layout.spec.path_pairs), {}
        for signal in signals:
            moments = self._moments(posterior, signal, core)
            draws = mirrored_draws(*moments, self._normals[signal], shares)
            by_pair = self._noise_and_loss[signal] @ shares
            noise, loss = np.concatenate([by_pair, by_pair], -1)
            roughness = single(weights) @ self._roughness[signal]
            level, assay = draws[self._n_core :], self._assay_normals[signal]
            drawn[signal] = SignalDraws(level, noise, assay, roughness, loss)
        typical_traits = single(weights @ posterior.conditioning.mean[:, : layout.n_traits])
        # Every signal's draws begin with the same core.
        return Paths(self.prior, draws[: self._n_core], drawn, typical_traits, posterior.set_aside)

    def _core(self, posterior: Posterior) -> _Core:
        found = posterior.at_mode
        # The last rows are the solute levels now.
        states = slice(len(found.used) - len(self.prior.layout.cleared), None)
        mean = [found.response[:, states], posterior.conditioning.mean[:, self._kept]]
        with_core = np.concatenate([found.with_latent[:, states].mT, self._past_with_kept], -1)
        with_rows = found.jacobian @ with_core
        explained = posterior.whitener @ with_rows
        return _Core(np.concatenate(mean, -1), with_rows[:, states].mT, explained)

    def _moments(self, posterior: Posterior, signal: int, core: _Core) -> tuple[Floats, Floats]:
        """The posterior mean and covariance of [core, the signal's level at the knots]."""
        prior, rows = self.prior, posterior.conditioning.rows
        level_mean = prior.level_means[:, signal] @ rows.knot_features.T
        with_rows = prior.levels.between(
            rows.hours, rows.signals, prior.layout.knots_h, np.array([signal])
        )
        explained = np.concatenate([core.explained, posterior.whitener @ with_rows], -1)
        update = (posterior.at_mode.surprises[:, None] @ explained)[:, 0]
        covariance = self._covariance[signal] - explained.mT @ explained
        covariance[:, : self._n_core, : core.with_states.shape[-1]] += core.with_states
        return np.concatenate([core.mean, level_mean], -1) + update, covariance
