"""The model before any result is seen. Training and serving share it."""

from dataclasses import dataclass, replace

import torch

from renalcast.cgp.arrays import Array, library_of, log_sum
from renalcast.cgp.kernels import LevelCovariance
from renalcast.cgp.layout import Layout

# The rates of a cleared signal lie in this order, with one for each kind of treatment last.
GENERATION, START, NATIVE, FIRST_KIND = range(4)
# Native rates (per hour) are held under this, so that exp(∫k) stays within a float.
MAX_NATIVE_RATE = 1.0


@dataclass(frozen=True)
class Prior:
    layout: Layout

    # The means, as coefficients on the features.
    class_log_odds: Array  # (C, X)
    trait_means: Array  # (C, T, X)
    function_mean: Array  # (C, X)
    level_means: Array  # (C, S, X)
    is_trained: Array  # (C,)

    # Of the whole latent vector, and of its first T + F entries.
    covariance: Array
    past_covariance: Array
    levels: LevelCovariance
    noise_variance: Array  # (C, S)

    # How much a result of each signal counts towards a class (S,), and its fading per hour (1,).
    class_evidence: Array
    class_fading: Array

    # The clearance response: log rates = log_scales + rate_loadings · traits.
    log_scales: Array  # (L, 3 + K)
    rate_loadings: Array  # (L, 3 + K, T)

    # The additive response. These are zero for a signal with no such part.
    decay_rates: Array  # (decays,)
    step_weights: Array  # (decays + 2, R)
    effects: Array  # (S, R, K, T)
    loss_weights: Array  # (C, S)
    loss_midpoints: Array  # (S,)

    def frozen(self) -> "Prior":
        """The same in NumPy, without gradients."""

        def plain(tensor: torch.Tensor) -> Array:
            return tensor.contiguous().numpy(force=True)

        arrays = {name: plain(own) for name, own in vars(self).items() if torch.is_tensor(own)}
        return replace(self, **arrays, levels=self.levels._replace(table=plain(self.levels.table)))

    def class_log_prior(self, features: Array) -> Array:
        """features: (…, X). Returns (C, …).

        An untrained class's odds are against the trained ones together, so they cannot erode it.
        """
        odds = library_of(features).inner(self.class_log_odds, features)
        odds[self.is_trained] -= log_sum(odds[self.is_trained])
        return odds - log_sum(odds)

    def latent_mean(self, features: Array, cell_features: Array) -> Array:
        """features: (…, X). cell_features: (…, cells, X). Returns (C, …, T + cells)."""
        xp = library_of(features)
        traits = xp.inner(self.trait_means, features).swapaxes(1, -1)
        return xp.concatenate([traits, xp.inner(self.function_mean, cell_features)], -1)

    def level_mean(self, signals: Array, features: Array) -> Array:
        """signals: (…, n). features: (…, n, X). Returns (C, …, n)."""
        coefficients = self.level_means[:, signals]
        return library_of(features).einsum("c...x,...x->c...", coefficients, features)

    def step_responses(self, since_h: Array) -> Array:
        """Each shape's response to a unit dose rate switched on `since_h` ago: (…, R).

        Every shape is a weighted sum of exp(rate · t) − 1 at a few rates, of t, and of 1.
        """
        xp, t = library_of(since_h), since_h.clip(0).reshape(1, -1)
        terms = xp.concatenate([xp.expm1(self.decay_rates[:, None] * t), t, xp.sign(t)])
        return (terms.T @ self.step_weights).reshape(*since_h.shape, self.step_weights.shape[1])
