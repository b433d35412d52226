"""Conditioning on a history: exact where the model is linear, by Gauss-Newton where it is not."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from renalcast.cgp.additive import AdditiveResponse
from renalcast.cgp.clearance import ClearanceResponse
from renalcast.cgp.prior import Prior
from renalcast.cgp.traces import ByPatient, Traces

# The noise variance of a row that is padding or set aside, so that it informs nothing.
ABSENT = 1e14
MAX_STEPS = 12
# On the latent's log scale. The posterior uses the last step in full, so its error is far smaller.
TOLERANCE = 0.2
MAX_MOVE = 1.5
SET_ASIDE_ROUNDS = 3
NEIGHBOUR_HOURS = 36.0
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Posterior(NamedTuple):
    """Each class's Gaussian posterior, for the model linearised at `latent`."""

    latent: Tensor  # (B, C, T + F)
    jacobian: Tensor  # (B, C, n, T + F)
    # The linearised response at the prior mean, and its prior covariance with the latent.
    response: Tensor  # (B, C, n)
    with_latent: Tensor  # (B, C, n, T + F)
    # The Cholesky factor of the results' covariance, and the residuals whitened by it.
    factor: Tensor
    surprises: Tensor
    # Each result's log density given the rows before it: (B, C, n).
    log_densities: Tensor
    class_weights: Tensor  # (B, C)
    used: Tensor  # (B, n)


class Conditioning(ByPatient):
    """A batch of histories under one prior."""

    def __init__(self, prior: Prior, batch: Traces) -> None:
        self.prior, self.batch = prior, batch
        layout = prior.layout
        self.class_log_prior = prior.class_log_prior(batch.knot_features[:, 0])
        self.mean = prior.latent_mean(batch.knot_features[:, 0], batch.cell_features)
        self.past_mean = self.mean[..., : layout.n_past]
        self.targets = batch.values[:, None] - prior.level_mean(batch.signals, batch.features)
        self.levels = prior.levels.between(batch.hours, batch.signals, batch.hours, batch.signals)
        self.noise = (prior.noise_variance[batch.signals] * batch.noise_scales[..., None]).mT
        self.clearance = ClearanceResponse(prior, batch) if layout.cleared else None
        has_additive = (batch.solutes_array[batch.present_array] < 0).any()
        self.additive = AdditiveResponse(prior, batch) if has_additive else None

        # Evidence for a class fades with its age, counted from the latest result.
        known_h = batch.known_h.where(batch.present, -layout.window_h)
        age_h = known_h.amax(-1, keepdim=True) - known_h
        self.freshness = (age_h * -prior.class_fading).exp()[:, None]
        self.evidence_weights = prior.class_evidence[batch.signals][:, None] * self.freshness

    def posterior(self) -> Posterior:
        """Condition on every result but those that all the others make incredible."""
        batch = self.batch
        posterior = self.converge(self.first_guess(batch.present), batch.present)
        for _ in range(SET_ASIDE_ROUNDS if self.prior.layout.stray_densities.any() else 0):
            odds = batch.stray_densities.log() - self.log_density_given_others(posterior)
            odds = odds.where(posterior.used, -1.0)
            if odds.max() <= 0:
                break
            # One stray result makes its neighbours look odd too, so they wait for the next round.
            apart_h = (batch.hours[:, :, None] - batch.hours[:, None]).abs()
            rivals = odds[:, None].where((apart_h > 0) & (apart_h <= NEIGHBOUR_HOURS), 0.0)
            stray = odds > rivals.amax(-1).clamp_min(0)
            # It takes another result of its signal to contradict one.
            alike = batch.signals[:, :, None] == batch.signals[:, None]
            stray &= (alike & (posterior.used & ~stray)[:, None]).any(-1)
            if not stray.any():
                break
            used = posterior.used & ~stray
            posterior = self._continued(posterior, stray.any(-1), posterior.latent, used, 0)
        return posterior

    def first_guess(self, used: Tensor) -> Tensor:
        return (
            self.clearance.first_guess(self.past_mean, used) if self.clearance else self.past_mean
        )

    def converge(self, latent: Tensor, used: Tensor, step: int = 0) -> Posterior:
        """Gauss-Newton. Each patient stops alone, so a batch changes no answer."""
        posterior = self.linearised_at(latent, used)
        if step == MAX_STEPS or self.prior.layout.is_linear:
            return posterior
        pull = torch.linalg.solve_triangular(
            posterior.factor.mT, posterior.surprises[..., None], upper=True
        )
        move = self.past_mean + (pull * posterior.with_latent).sum(2) - latent
        size = move.abs().amax(-1)
        moving = (posterior.class_weights * size).sum(-1) > TOLERANCE
        if not moving.any():
            return posterior
        # Late steps are halved, as those that remain are mostly oscillations.
        damping = (MAX_MOVE / size).clamp_max(1.0 if step < 4 else 0.5)
        moved = latent.addcmul(move, damping[..., None])
        return self._continued(posterior, moving, moved, used, step + 1)

    def _continued(
        self, posterior: Posterior, chosen: Tensor, latent: Tensor, used: Tensor, step: int
    ) -> Posterior:
        """Converge further for the `chosen` patients alone, and write that into `posterior`."""
        if chosen.all():
            return self.converge(latent, used, step)
        places = chosen.nonzero()[:, 0]
        further = self.only(places).converge(latent[places], used[places], step)
        # These two may be the caller's own tensors.
        posterior = posterior._replace(latent=posterior.latent.clone(), used=posterior.used.clone())
        for whole, part in zip(posterior, further, strict=True):
            whole.index_copy_(0, places, part)
        return posterior

    def linearised_at(self, latent: Tensor, used: Tensor) -> Posterior:
        parts = [part.linearise(latent) for part in (self.clearance, self.additive) if part]
        response, jacobian = parts[0]
        for other_response, other_jacobian in parts[1:]:
            response, jacobian = response + other_response, jacobian + other_jacobian
        response = response + (jacobian * (self.past_mean - latent)[:, :, None]).sum(-1)
        with_latent = jacobian @ self.prior.past_covariance
        covariance = (with_latent @ jacobian.mT).add_(self.levels)
        covariance.diagonal(dim1=2, dim2=3).add_(self.noise.where(used[:, None], ABSENT))
        factor = torch.linalg.cholesky(covariance)
        residuals = (self.targets - response)[..., None]
        surprises = torch.linalg.solve_triangular(factor, residuals, upper=False)[..., 0]
        log_sds = factor.diagonal(dim1=2, dim2=3).log()
        log_densities = (-0.5 * surprises.square() - log_sds - LOG_SQRT_2PI) * used[:, None]
        evidence = (self.evidence_weights * log_densities).sum(-1)
        class_weights = (self.class_log_prior + evidence).softmax(-1)
        return Posterior(
            latent, jacobian, response, with_latent,
            factor, surprises, log_densities, class_weights, used,
        )  # fmt: skip

    def log_density_given_past(self, posterior: Posterior) -> Tensor:
        """Each result's log density under the mixture, given only the rows before it: (B, n)."""
        weighted = self.evidence_weights * posterior.log_densities
        earlier = (weighted.cumsum(-1) - weighted) / self.freshness.where(
            posterior.used[:, None], 1.0
        )
        log_weights = (self.prior.class_log_prior(self.batch.features).mT + earlier).log_softmax(1)
        return torch.logsumexp(log_weights + posterior.log_densities, 1)

    def log_density_given_others(self, posterior: Posterior) -> Tensor:
        """The same given every other row (Rasmussen and Williams, equation 5.12): (B, n)."""
        factor = posterior.factor
        identity = torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        precision = inverse.square().sum(-2)
        pull = (inverse * posterior.surprises[..., None]).sum(-2)
        by_class = 0.5 * (precision.log() - pull.square() / precision) - LOG_SQRT_2PI
        log_weights = (self.class_log_prior + posterior.log_densities.sum(-1)).log_softmax(-1)
        return torch.logsumexp(log_weights[..., None] - by_class, 1).neg()
