"""Each class's Gaussian posterior, for the model linearised at a given latent vector."""

import math
from collections.abc import Callable
from typing import NamedTuple

from renalcast.cgp.additive import AdditiveResponse
from renalcast.cgp.arrays import Array, diagonal, library_of, whitened
from renalcast.cgp.prior import Prior
from renalcast.cgp.traces import Rows

# The noise variance of a row that is no result or is set aside, so that it informs nothing.
ABSENT = 1e14
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)

# From a latent vector to the response at each row, and its slopes.
Response = Callable[[Array], tuple[Array, Array]]


class Linearised(NamedTuple):
    latent: Array  # (C, …, T + F)
    used: Array  # (…, n)
    jacobian: Array  # (C, …, n, T + F)
    # The linearised response at the prior mean, and its prior covariance with the latent.
    response: Array  # (C, …, n)
    with_latent: Array  # (C, …, n, T + F)
    # The Cholesky factor of the results' covariance, and the residuals whitened by it.
    factor: Array
    surprises: Array
    # Each result's log density given the rows before it: (C, …, n).
    log_densities: Array


class Conditioning:
    """Records under one prior: result = response(latent) + level + noise."""

    def __init__(self, prior: Prior, rows: Rows, clearance: Response | None) -> None:
        """`clearance` is the response of the cleared signals, if the model has any."""
        self.prior, self.rows = prior, rows
        layout = prior.layout
        self.mean = prior.latent_mean(rows.knot_features[..., 0, :], rows.cell_features)
        self.mean[..., layout.n_traits :] += rows.function_offsets
        self.past_mean = self.mean[..., : layout.n_past]
        self.targets = rows.values - prior.level_mean(rows.signals, rows.features)
        self.levels = prior.levels.between(rows.hours, rows.signals, rows.hours, rows.signals)
        self.noise = prior.noise_variance[:, rows.signals] * rows.noise_scales

        self.responses = [clearance] if clearance else []
        if layout.solute_of[rows.signals.reshape(-1).tolist()].min() < 0:
            self.responses.append(AdditiveResponse(prior, rows).linearise)

        # Evidence for a class fades with its age.
        self.freshness = library_of(rows.hours).exp(rows.ages_h * -prior.class_fading)
        self.evidence_weights = prior.class_evidence[rows.signals] * self.freshness

    def linearised_at(self, latent: Array, used: Array) -> Linearised:
        xp = library_of(latent)
        (response, jacobian), *others = (linearise(latent) for linearise in self.responses)
        for other_response, other_jacobian in others:
            response, jacobian = response + other_response, jacobian + other_jacobian
        response = response + (jacobian @ (self.past_mean - latent)[..., None])[..., 0]

        by_class = jacobian.reshape(len(latent), math.prod(used.shape), -1)
        with_latent = (by_class @ self.prior.past_covariance).reshape(jacobian.shape)
        covariance = with_latent @ jacobian.mT
        covariance += self.levels
        diagonal(covariance)[...] += xp.where(used, self.noise, ABSENT)

        factor = xp.linalg.cholesky(covariance)
        surprises = whitened(factor, self.targets - response)
        log_densities = (-0.5 * surprises**2 - xp.log(diagonal(factor)) - LOG_SQRT_2PI) * used
        return Linearised(
            latent, used, jacobian, response, with_latent, factor, surprises, log_densities
        )
