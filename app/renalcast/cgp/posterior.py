"""Conditioning on a history: exact where the model is linear, by Gauss-Newton where it is not."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from renalcast.cgp.additive import AdditiveResponse
from renalcast.cgp.clearance import ClearanceResponse
from renalcast.cgp.prior import Prior
from renalcast.cgp.traces import Traces

# The noise variance of a row that is padding or set aside, so that it informs nothing.
ABSENT = 1e14
MAX_STEPS = 12
# On the latent's log scale. The posterior uses the last step in full, so its error is far smaller.
TOLERANCE = 0.1
MAX_MOVE = 1.5
MAX_SET_ASIDE = 6
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Posterior:
    """Each class's Gaussian posterior, for the model linearised at `latent`."""

    latent: Tensor  # (B, C, T + F)
    jacobian: Tensor  # (B, C, n, T + F)
    # The linearised response at the prior mean, and its prior covariance with the latent and
    # with itself: (B, C, n), (B, C, n, T + F) and (B, C, n, n).
    response: Tensor
    with_latent: Tensor
    response_covariance: Tensor
    # The Cholesky factor of the results' covariance, and the residuals whitened by it.
    factor: Tensor
    surprises: Tensor
    # Each result's log density given the rows before it: (B, C, n).
    log_densities: Tensor
    used: Tensor  # (B, n)


class Conditioning:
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

        # When each row became known, counted from the latest result.
        known_h = batch.hours.masked_fill(~batch.present, -layout.window_h).cummax(-1).values
        self.freshness = ((known_h - known_h[:, -1:]) * prior.class_fading).exp()[:, None]
        self.evidence_weights = prior.class_evidence[batch.signals][:, None] * self.freshness

    def posterior(self) -> Posterior:
        """Condition on every result but those that all the others make incredible."""
        posterior = self.converge(self.batch.present)
        if not self.prior.layout.stray_densities.any():
            return posterior
        for _ in range(MAX_SET_ASIDE):
            odds = self.batch.stray_densities.log() - self.log_density_given_others(posterior)
            worst, row = odds.masked_fill(~posterior.used, -torch.inf).max(-1, keepdim=True)
            if not (worst > 0).any():
                break
            stray = torch.zeros_like(posterior.used).scatter(1, row, worst > 0)
            posterior = self.converge(posterior.used & ~stray)
        return posterior

    def converge(self, used: Tensor) -> Posterior:
        """Gauss-Newton. A patient who has converged stays put, so a batch changes no answer."""
        latent = self.clearance.first_guess(self.past_mean) if self.clearance else self.past_mean
        posterior = self.linearised_at(latent, used)
        if not self.prior.layout.n_past_cells:
            return posterior
        for step in range(MAX_STEPS):
            pull = torch.linalg.solve_triangular(
                posterior.factor.mT, posterior.surprises[..., None], upper=True
            )
            move = self.past_mean + (pull.mT @ posterior.with_latent)[:, :, 0] - latent
            size = move.abs().amax(-1)
            moving = (self.class_weights(posterior) * size).sum(-1, keepdim=True) > TOLERANCE
            if not moving.any():
                break
            # Late steps are halved, as those that remain are mostly oscillations.
            damping = (MAX_MOVE / size).clamp_max(1.0 if step < 4 else 0.5)
            latent = latent + move * (damping * moving)[..., None]
            posterior = self.linearised_at(latent, used)
        return posterior

    def linearised_at(self, latent: Tensor, used: Tensor) -> Posterior:
        parts = [part.linearise(latent) for part in (self.clearance, self.additive) if part]
        response, jacobian = parts[0]
        for other_response, other_jacobian in parts[1:]:
            response, jacobian = response + other_response, jacobian + other_jacobian
        response = response + (jacobian * (self.past_mean - latent)[:, :, None]).sum(-1)
        with_latent = jacobian @ self.prior.past_covariance
        response_covariance = with_latent @ jacobian.mT
        covariance = response_covariance + self.levels
        covariance.diagonal(dim1=2, dim2=3).add_(torch.where(used[:, None], self.noise, ABSENT))
        factor = torch.linalg.cholesky(covariance)
        residuals = (self.targets - response)[..., None]
        surprises = torch.linalg.solve_triangular(factor, residuals, upper=False)[..., 0]
        log_sds = factor.diagonal(dim1=2, dim2=3).log()
        log_densities = (-0.5 * surprises.square() - log_sds - LOG_SQRT_2PI) * used[:, None]
        return Posterior(
            latent, jacobian, response, with_latent, response_covariance,
            factor, surprises, log_densities, used,
        )  # fmt: skip

    def class_weights(self, posterior: Posterior) -> Tensor:
        """The probability of each class: (B, C)."""
        evidence = (self.evidence_weights * posterior.log_densities).sum(-1)
        return torch.softmax(self.class_log_prior + evidence, -1)

    def log_density_given_past(self, posterior: Posterior) -> Tensor:
        """Each result's log density under the mixture, given only the rows before it: (B, n)."""
        weighted = self.evidence_weights * posterior.log_densities
        earlier = (weighted.cumsum(-1) - weighted) / self.freshness
        log_weights = (self.class_log_prior[..., None] + earlier).log_softmax(1)
        return (log_weights + posterior.log_densities).logsumexp(1)

    def log_density_given_others(self, posterior: Posterior) -> Tensor:
        """The same given every other row (Rasmussen and Williams, equation 5.12): (B, n)."""
        factor = posterior.factor
        identity = torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        precision = inverse.square().sum(-2)
        pull = (inverse * posterior.surprises[..., None]).sum(-2)
        by_class = 0.5 * (precision.log() - pull.square() / precision) - LOG_SQRT_2PI
        log_weights = (self.class_log_prior + posterior.log_densities.sum(-1)).log_softmax(-1)
        return -(log_weights[..., None] - by_class).logsumexp(1)
