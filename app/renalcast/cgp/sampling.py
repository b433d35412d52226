"""One fixed set of quasi-random posterior draws, which every plan then shares."""

from collections.abc import Sequence

import torch
from torch import Tensor

from renalcast.cgp.paths import Paths, SignalDraws
from renalcast.cgp.posterior import Conditioning, Posterior
from renalcast.cgp.prior import Prior

# Smooth kernels and traits without spread leave the covariance singular.
JITTER = 1e-9


def fixed_normals(n_dimensions: int, n_draws: int) -> Tensor:
    """Sobol normals, made exactly uncorrelated as far as the draws allow: (dimensions, draws)."""
    sobol = torch.quasirandom.SobolEngine(n_dimensions, scramble=True, seed=0)  # type: ignore[no-untyped-call]
    normals: Tensor = torch.special.ndtri(sobol.draw(n_draws, dtype=torch.float64))
    q, r = torch.linalg.qr(normals[:, :n_draws])
    normals[:, :n_draws] = q * r.diagonal().sign() * n_draws**0.5
    return normals.T.float().contiguous()


def class_shares(weights: Tensor, n_draws: int) -> Tensor:
    """Deal the draws out to the classes in order. weights: (B, C). Returns (B, C, draws).

    A draw on a border is split, so that answers move smoothly as the weights do.
    """
    reached = (weights.cumsum(-1)[..., None] * n_draws - torch.arange(n_draws)).clamp(0, 1)
    return reached.diff(dim=1, prepend=torch.zeros_like(reached[:, :1]))


class Sampler:
    """Draws the core (solute levels now, traits, function from now on), then each signal's level.

    A level is drawn given the core alone, and always at every knot, so no path depends on which
    signals or hours a request asks for. Draws come in mirrored pairs, which makes the mean of a
    linear model exact.
    """

    def __init__(self, prior: Prior) -> None:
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
        self.roughness = (levels[..., :1, 0] - levels.diagonal(1, 2, 3)).float()

        normals = fixed_normals(self.n_core + n_signals * (n_knots + 1), layout.spec.path_pairs)
        core, own = (
            normals[: self.n_core],
            torch.unflatten(normals[self.n_core :], 0, (n_signals, -1)),
        )
        self.normals = torch.cat([core.expand(n_signals, -1, -1), own[:, 1:]], 1)
        self.assay_normals = torch.cat([own[:, 0], -own[:, 0]], -1)
        self.noise_variance = prior.noise_variance.float()
        self.loss_weights = prior.loss_weights.float()

    def draw(
        self, conditioning: Conditioning, posterior: Posterior, signals: Sequence[int]
    ) -> list[Paths]:
        """Each patient's paths, for the given signals."""
        weights = posterior.class_weights
        shares = class_shares(weights, self.normals.shape[-1]).float()
        both_shares = torch.cat([shares, shares], -1)
        core_mean, core_cross = self._core(conditioning, posterior)
        drawn: list[dict[int, SignalDraws]] = [{} for _ in shares]
        for signal in signals:
            mean, covariance = self._moments(conditioning, posterior, signal, core_mean, core_cross)
            deviations = torch.linalg.cholesky(covariance).float() @ self.normals[signal]
            deviations = (deviations * shares[:, :, None]).sum(1)
            centres = mean.float().mT @ shares
            draws = torch.cat([centres + deviations, centres - deviations], -1)
            noise = self.noise_variance[signal] @ both_shares
            loss = self.loss_weights[signal] @ both_shares
            roughness = weights.float() @ self.roughness[signal]
            for patient, own in enumerate(drawn):
                own[signal] = SignalDraws(
                    draws[patient, self.n_core :],
                    noise[patient],
                    self.assay_normals[signal],
                    roughness[patient],
                    loss[patient],
                )
        typical = (weights[:, None] @ conditioning.mean[..., : self.prior.layout.n_traits])[:, 0]
        return [
            Paths(self.prior, core, own, typical_traits)
            for core, own, typical_traits in zip(
                draws[:, : self.n_core], drawn, typical, strict=True
            )
        ]

    def _core(self, conditioning: Conditioning, posterior: Posterior) -> tuple[Tensor, Tensor]:
        """The core's prior mean (B, C, core) and its covariance with the rows (B, C, n, core)."""
        first_state = posterior.used.shape[1] - len(self.prior.layout.cleared)
        mean = [posterior.response[..., first_state:], conditioning.mean[..., self.kept]]
        cross = [
            posterior.response_covariance[..., first_state:],
            posterior.jacobian @ self.past_with_kept,
        ]
        return torch.cat(mean, -1), torch.cat(cross, -1)

    def _moments(
        self,
        conditioning: Conditioning,
        posterior: Posterior,
        signal: int,
        core_mean: Tensor,
        core_cross: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The posterior mean and covariance of [core, the signal's level at the knots]."""
        prior, batch = self.prior, conditioning.batch
        knots_h = self.knots_h.expand(len(batch.hours), -1)
        at_knots = torch.full(knots_h.shape, signal)
        level_mean = prior.level_means[signal] @ batch.knot_features.mT
        level_cross = prior.levels.between(batch.hours, batch.signals, knots_h, at_knots)
        cross = torch.cat([core_cross, level_cross], -1)
        explained = torch.linalg.solve_triangular(posterior.factor, cross, upper=False)
        update = (posterior.surprises[:, :, None] @ explained)[:, :, 0]
        covariance = self.covariance[signal] - explained.mT @ explained
        # The last rows are the solute levels now. Only the lower triangle is read from here on.
        n_states = len(prior.layout.cleared)
        states_cross = core_cross[:, :, core_cross.shape[2] - n_states :]
        covariance[..., : self.n_core, :n_states] += states_cross.mT
        return torch.cat([core_mean, level_mean], -1) + update, covariance
