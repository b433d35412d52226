"""One fixed set of quasi-random posterior draws, which every plan then shares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from renalcast.cgp.layout import Floats
from renalcast.cgp.paths import Draws, Paths, SignalDraws, single
from renalcast.cgp.posterior import Conditioning, Posterior
from renalcast.cgp.prior import Prior

# Smooth kernels and traits without spread leave the covariance singular.
JITTER = 1e-9
KEPT_BYTES = 16_000_000


def fixed_normals(n_dimensions: int, n_draws: int) -> Draws:
    """Sobol normals, made exactly uncorrelated as far as the draws allow: (dimensions, draws)."""
    sobol = torch.quasirandom.SobolEngine(n_dimensions, scramble=True, seed=0)  # type: ignore[no-untyped-call]
    normals: Tensor = torch.special.ndtri(sobol.draw(n_draws, dtype=torch.float64))
    q, r = torch.linalg.qr(normals[:, :n_draws])
    normals[:, :n_draws] = q * r.diagonal().sign() * n_draws**0.5
    return single(normals.T.contiguous())


def class_shares(weights: Floats, n_draws: int) -> Draws:
    """Deal the draws out to the classes in order. weights: (B, C). Returns (B, C, draws).

    A draw on a border is split, so that answers move smoothly as the weights do.
    """
    shares = (weights.cumsum(-1)[..., None] * n_draws - np.arange(n_draws)).clip(0, 1)
    shares[:, 1:] -= shares[:, :-1]
    return np.asarray(shares, np.float32)


def mirrored_draws(means: Draws, factors: Draws, normals: Draws, shares: Draws) -> Draws:
    """means: (C, D). factors: (C, D, D). normals: (D, draws). shares: (C, draws).

    Returns (D, 2 · draws). Each class works on its own run of the draws alone.
    """
    deviations, dealt = np.zeros_like(normals), shares > 0
    firsts, counts = dealt.argmax(1).tolist(), dealt.sum(1).tolist()
    for factor, own, first, count in zip(factors, shares, firsts, counts, strict=True):
        if count:
            run = slice(first, first + count)
            deviations[:, run] += (factor @ normals[:, run]) * own[run]
    centres = means.T @ shares
    return np.concatenate([centres + deviations, centres - deviations], -1)


class _Core(NamedTuple):
    """Its prior mean, and its prior covariance with the solute levels now and with the rows."""

    mean: Tensor  # (B, C, core)
    with_states: Tensor  # (B, C, core, L)
    explained: Tensor  # (B, C, n, core), whitened by the rows' own covariance.


class Sampler:
    """Draws the core (solute levels now, traits, function from now on), then each signal's level.

    A level is drawn given the core alone, and always at every knot, so no path depends on which
    signals or hours a request asks for. Draws come in mirrored pairs, which makes the mean of a
    linear model exact.
    """

    def __init__(self, prior: Prior) -> None:
        # Freeing one large block tells glibc to keep smaller ones for reuse. Otherwise every
        # array of paths is paged in afresh, which can take a quarter of a forecast's time.
        np.empty(KEPT_BYTES, np.uint8)
        self.prior = prior
        layout = prior.layout
        n_latent, n_signals = prior.covariance.shape[-1], len(layout.signals)
        cells_from_now = range(max(layout.n_past - 1, layout.n_traits), n_latent)
        self.kept = torch.tensor([*range(layout.n_traits), *cells_from_now], dtype=torch.long)
        self.past_with_kept = prior.covariance[:, : layout.n_past, self.kept].contiguous()
        self.knots_h = torch.from_numpy(layout.knots_h)
        n_knots, self.n_core = len(self.knots_h), len(layout.cleared) + len(self.kept)

        knots_h = self.knots_h.expand(n_signals, -1)
        signals = torch.arange(n_signals)[:, None].expand_as(knots_h)
        levels = prior.levels.between(knots_h, signals, knots_h, signals)
        size, first_kept = self.n_core + n_knots, len(layout.cleared)
        # The prior covariance of [core, level] by signal, but for the solute levels: (S, C, ·, ·).
        self.covariance = (JITTER * torch.eye(size).double()).repeat(*levels.shape[:2], 1, 1)
        kept = slice(first_kept, self.n_core)
        self.covariance[..., kept, kept] += prior.covariance[:, self.kept][:, :, self.kept]
        self.covariance[..., self.n_core :, self.n_core :] += levels
        # Half the variance of a level's change from each knot to the next: (S, C, knots - 1).
        self.roughness = single(levels[..., :1, 0] - levels.diagonal(1, 2, 3))

        normals = fixed_normals(self.n_core + n_signals * (n_knots + 1), layout.spec.path_pairs)
        core, own = normals[: self.n_core], np.split(normals[self.n_core :], n_signals)
        self.normals = [np.vstack([core, each[1:]]) for each in own]
        self.assay_normals = [np.concatenate([each[0], -each[0]]) for each in own]
        self.noise_and_loss = single(torch.stack([prior.noise_variance, prior.loss_weights], 1))

    def draw(
        self, conditioning: Conditioning, posterior: Posterior, signals: Sequence[int]
    ) -> list[Paths]:
        """Each patient's paths, for the given signals."""
        layout, core = self.prior.layout, self._core(conditioning, posterior)
        moments = [self._moments(conditioning, posterior, signal, core) for signal in signals]
        means = [single(mean) for mean, _ in moments]
        factors = [single(torch.linalg.cholesky(covariance)) for _, covariance in moments]
        trait_means = single(conditioning.mean[..., : layout.n_traits])
        all_shares = class_shares(posterior.class_weights.numpy(), layout.spec.path_pairs)

        paths = []
        for patient, weights in enumerate(single(posterior.class_weights)):
            shares, drawn = all_shares[patient], {}
            for signal, mean, factor in zip(signals, means, factors, strict=True):
                draws = mirrored_draws(mean[patient], factor[patient], self.normals[signal], shares)
                by_pair = self.noise_and_loss[signal] @ shares
                noise, loss = np.concatenate([by_pair, by_pair], -1)
                roughness = weights @ self.roughness[signal]
                level, assay = draws[self.n_core :], self.assay_normals[signal]
                drawn[signal] = SignalDraws(level, noise, assay, roughness, loss)
            typical_traits = weights @ trait_means[patient]
            paths.append(Paths(self.prior, draws[: self.n_core], drawn, typical_traits))
        return paths

    def _core(self, conditioning: Conditioning, posterior: Posterior) -> _Core:
        # The last rows are the solute levels now.
        states = slice(posterior.used.shape[1] - len(self.prior.layout.cleared), None)
        mean = [posterior.response[..., states], conditioning.mean[..., self.kept]]
        with_states = posterior.with_latent[:, :, states].mT
        with_kept = self.past_with_kept.expand(len(with_states), -1, -1, -1)
        cross = posterior.jacobian @ torch.cat([with_states, with_kept], -1)
        explained = torch.linalg.solve_triangular(posterior.factor, cross, upper=False)
        return _Core(torch.cat(mean, -1), cross[:, :, states].mT, explained)

    def _moments(
        self, conditioning: Conditioning, posterior: Posterior, signal: int, core: _Core
    ) -> tuple[Tensor, Tensor]:
        """The posterior mean and covariance of [core, the signal's level at the knots]."""
        prior, batch = self.prior, conditioning.batch
        knots_h = self.knots_h.expand(len(batch.hours), -1)
        at_knots = torch.full(knots_h.shape, signal)
        level_mean = prior.level_means[signal] @ batch.knot_features.mT
        cross = prior.levels.between(batch.hours, batch.signals, knots_h, at_knots)
        explained = torch.linalg.solve_triangular(posterior.factor, cross, upper=False)
        explained = torch.cat([core.explained, explained], -1)
        update = (posterior.surprises[..., None] * explained).sum(2)
        covariance = self.covariance[signal] - explained.mT @ explained
        # Only the lower triangle is read from here on.
        covariance[..., : self.n_core, : core.with_states.shape[-1]] += core.with_states
        return torch.cat([core.mean, level_mean], -1) + update, covariance
