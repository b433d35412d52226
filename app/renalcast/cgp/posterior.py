"""One patient's posterior: exact where the model is linear, by Gauss-Newton where it is not."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from renalcast.cgp import clearance
from renalcast.cgp.arrays import log_sum
from renalcast.cgp.conditioning import LOG_SQRT_2PI, Conditioning, Linearised
from renalcast.cgp.layout import Floats
from renalcast.cgp.prior import Prior
from renalcast.cgp.traces import Rows, Trace
from renalcast.cgp.triangular import invert_lower, solve_transposed

MAX_STEPS = 12
# On the latent's log scale. The posterior uses the last step in full, so its error is far smaller.
TOLERANCE = 0.2
MAX_MOVE = 1.5
SET_ASIDE_ROUNDS = 3
NEIGHBOUR_HOURS = 36.0

Flags = NDArray[np.bool_]


class Posterior(NamedTuple):
    conditioning: Conditioning
    at_mode: Linearised
    class_weights: Floats
    # The inverse of the results' Cholesky factor: (C, n, n).
    whitener: Floats

    @property
    def set_aside(self) -> list[int]:
        """The results that were not believed, by their places in the trace."""
        unused = self.conditioning.rows.is_result & ~self.at_mode.used
        places: list[int] = unused.nonzero()[0].tolist()
        return places


class Inference:
    """One trace under a prior in NumPy, as `Prior.frozen` gives it."""

    def __init__(self, prior: Prior, trace: Trace) -> None:
        self._prior, self._trace = prior, trace
        self.rows = rows = Rows.of(trace, prior.layout)
        self.past, cleared = None, None
        if prior.layout.cleared:
            self.past = clearance.cut_past(trace, rows, prior.layout)
            cleared = partial(clearance.linearise, self.past, prior.log_scales, prior.rate_loadings)
        self._conditioning = Conditioning(prior, rows, cleared)
        self._class_log_prior = prior.class_log_prior(rows.knot_features[0])

    def posterior(self) -> Posterior:
        """Given every result but those that all the others make incredible."""
        posterior = self._finished(*self.converged(self.rows.is_result))
        can_stray = np.isfinite(self._prior.layout.log_stray_densities).any()
        for _ in range(SET_ASIDE_ROUNDS if can_stray else 0):
            if (stray := self._strays(posterior)) is None:
                break
            used = posterior.at_mode.used & ~stray
            posterior = self._finished(*self.converged(used, posterior.at_mode.latent))
        return posterior

    def converged(self, used: Flags, latent: Floats | None = None) -> tuple[Linearised, Floats]:
        """The model linearised at each class's mode given the `used` rows, and their weights."""
        conditioning = self._conditioning
        latent = self._first_guess(used) if latent is None else latent
        for step in range(MAX_STEPS + 1):
            found = conditioning.linearised_at(latent, used)
            log_weights = (
                self._class_log_prior + found.log_densities @ conditioning.evidence_weights
            )
            weights = np.exp(log_weights - log_sum(log_weights))
            if self._prior.layout.is_linear:
                break
            pull = solve_transposed(found.factor, found.surprises)
            move = conditioning.past_mean + (pull[:, None] @ found.with_latent)[:, 0] - latent
            size = abs(move).max(1)
            if not weights @ size > TOLERANCE:  # NaN stops it too.
                break
            # Late steps are halved, as those that remain are mostly oscillations.
            damping = np.minimum(MAX_MOVE / size, 1.0 if step < 4 else 0.5)
            latent = latent + move * damping[:, None]
        return found, weights

    def log_density_given_others(self, posterior: Posterior) -> Floats:
        """Of each result under the mixture (Rasmussen and Williams, equation 5.12): (n,)."""
        found, whitener = posterior.at_mode, posterior.whitener
        precision = np.einsum("cij,cij->cj", whitener, whitener)
        pull = solve_transposed(found.factor, found.surprises)
        by_class = 0.5 * (np.log(precision) - pull**2 / precision) - LOG_SQRT_2PI
        log_weights = self._class_log_prior + found.log_densities.sum(1)
        return np.asarray(log_sum(log_weights) - log_sum(log_weights[:, None] - by_class))

    def _finished(self, at_mode: Linearised, weights: Floats) -> Posterior:
        return Posterior(self._conditioning, at_mode, weights, invert_lower(at_mode.factor))

    def _first_guess(self, used: Flags) -> Floats:
        mean, trace = self._conditioning.past_mean, self._trace
        if self.past is None:
            return np.ascontiguousarray(mean)
        own = ((self.past.solutes == 0) & used).nonzero()
        return clearance.first_guess(
            self._prior, self.past, mean, trace.hours[own], trace.values[own]
        )

    def _strays(self, posterior: Posterior) -> Flags | None:
        rows, used = self.rows, posterior.at_mode.used
        odds = self._prior.layout.log_stray_densities[rows.signals]
        odds -= self.log_density_given_others(posterior)
        odds[~used] = -1.0
        odds[self._trace.trusted.nonzero()] = -1.0
        if not odds.max() > 0:
            return None
        # One stray result makes its neighbours look odd too, so they wait for the next round.
        # Other signals of the same moment do not, as a wrong tube spoils them all.
        apart_h, alike = (
            abs(rows.hours[:, None] - rows.hours),
            rows.signals[:, None] == rows.signals,
        )
        near = (apart_h <= NEIGHBOUR_HOURS) & ((apart_h > 0) | alike)
        stray: Flags = (odds > 0) & (odds >= np.where(near, odds, 0.0).max(1))
        # It takes another result of its signal to contradict one.
        stray &= (alike & used & ~stray).any(1)
        return stray if stray.any() else None
