"""The model as tensors, built once from parameter values and shared by training and serving."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from renalcast.cgp.kernels import LevelCovariance, correlations
from renalcast.cgp.layout import Layout
from renalcast.cgp.spec import Effect, Lasting, Mean, Rate, Real, Transient, parts_of

# The rates of a cleared signal lie in this order, with one for each kind of treatment last.
GENERATION, START, NATIVE, FIRST_KIND = range(4)
# Native rates (per hour) are held under this, so that exp(∫k) stays within a float.
MAX_NATIVE_RATE = 1.0


class PastRates(NamedTuple):
    """The rates with the native one written out for each past cell, P in all.

    Their logarithms are offsets + latent · loadings, solute after solute.
    """

    offsets: Tensor  # (L·P,)
    loadings: Tensor  # (T + F, L·P)
    on_traits: Tensor  # The same slopes, as (L, P, T).
    ceilings: Tensor  # (P,)
    is_start: Tensor  # (P,)


class Prior:
    def __init__(self, layout: Layout, values: Mapping[str, Tensor]) -> None:
        self.layout = layout
        spec = layout.spec
        self._values = {id(p): values[path] for path, p in parts_of(spec).items() if path in values}
        self._zeros = next(iter(values.values())).new_zeros(len(spec.classes))
        signals = spec.signals.values()

        # Coefficients on the features: (C, X), (T, C, X) and (S, C, X).
        self.class_log_odds = self._coefficients(spec.class_log_odds)
        self.function_mean = self._coefficients(spec.function or Mean())
        self.trait_means = self._stack(
            [self._coefficients(trait) for trait in spec.traits.values()], self.function_mean.shape
        )
        self.level_means = torch.stack([self._coefficients(signal) for signal in signals])
        self.untrained = self._constant([c in spec.untrained_classes for c in spec.classes]).bool()

        self.covariance = self._latent_covariance()
        self.past_covariance = self.covariance[:, : layout.n_past, : layout.n_past].contiguous()
        self.levels = self._level_covariance()
        self.noise_variance = torch.stack([self._by_class(s.noise) for s in signals]).square()
        self.class_evidence = torch.cat([self._value(s.class_evidence) for s in signals])
        memory_h = spec.class_memory_hours
        self.class_fading = 1 / self._value(memory_h) if memory_h else self._zeros[:1]

        # log rates = log_scales + rate_loadings · traits: (L, 3 + K) and (L, 3 + K, T).
        rates = [
            [s.generation, s.start, s.native, *(s.treatments[kind] for kind in layout.kinds)]
            for s in layout.cleared.values()
        ]
        size = (FIRST_KIND + len(layout.kinds),)
        self.log_scales = self._stack([self._log_scales(row) for row in rates], size)
        self.rate_loadings = self._constant(
            [[self._on_traits(rate.traits) for rate in row] for row in rates]
        ).reshape(len(rates), *size, layout.n_traits)
        self.past_rates = self._past_rates()

        transients = (shape for shape in spec.shapes.values() if isinstance(shape, Transient))
        self._decays = {id(shape): self._transient_decays(shape) for shape in transients}
        # (S, R, K, T), (S, C) and (S,): zero for a signal with no such part.
        self.effects = torch.stack([self._effects(name) for name in layout.signals])
        losses = [getattr(signal, "loss", None) for signal in signals]
        self.loss_weights = torch.stack([self._by_class(loss and loss.weight) for loss in losses])
        self.loss_midpoints = torch.stack([self._by_class(x and x.midpoint)[0] for x in losses])

    def class_log_prior(self, features: Tensor) -> Tensor:
        """features: (B, X). Returns (B, C).

        An untrained class's odds are against the trained ones together, so they cannot erode it.
        """
        odds = features @ self.class_log_odds.T
        among_trained = odds.masked_fill(self.untrained, -torch.inf).log_softmax(-1)
        return torch.where(self.untrained, odds, among_trained).log_softmax(-1)

    def latent_mean(self, features: Tensor, cell_features: Tensor) -> Tensor:
        """features: (B, X). cell_features: (B, cells, X). Returns (B, C, T + cells)."""
        traits = (self.trait_means @ features.T).permute(2, 1, 0)
        return torch.cat([traits, self.function_mean @ cell_features.mT], -1)

    def level_mean(self, signals: Tensor, features: Tensor) -> Tensor:
        """signals: (B, n). features: (B, n, X). Returns (B, C, n)."""
        return (self.level_means[signals] * features[:, :, None]).sum(-1).mT

    def step_responses(self, since_h: Tensor) -> Tensor:
        """Each shape's response to a unit dose rate switched on `since_h` ago: (..., R)."""
        t = since_h.clamp_min(0)
        responses = []
        for shape in self.layout.spec.shapes.values():
            if isinstance(shape, Transient):
                rates, weights = self._decays[id(shape)]
                responses.append(torch.expm1(t[..., None] * rates) @ weights)
            elif isinstance(shape, Lasting):
                rise_h = self._value(shape.rise_hours)
                responses.append(t + rise_h * torch.expm1(-t / rise_h))
            else:
                responses.append(t.sign())
        return torch.stack(responses, -1) if responses else t.new_zeros(*t.shape, 0)

    def _transient_decays(self, shape: Transient) -> tuple[Tensor, Tensor]:
        """Its step response is Σ weight · (exp(rate · t) − 1)."""
        alpha, beta = 1 / self._value(shape.rise_hours), 1 / self._value(shape.fade_hours)
        # The weights are 0/0 at equal rates; this far apart, they give the limit.
        beta = torch.where((beta - alpha).abs() < 1e-7, alpha + 1e-7, beta)
        return -torch.cat([alpha, beta]), torch.cat([-beta, alpha]) / (beta - alpha)

    def _past_rates(self) -> PastRates:
        n_cells, n_rates = self.layout.n_past_cells, self.log_scales.shape[1]
        order = torch.tensor([GENERATION, START, *[NATIVE] * n_cells, *range(FIRST_KIND, n_rates)])
        on_traits = self.rate_loadings[:, order]
        on_function = on_traits.new_zeros(*on_traits.shape[:2], n_cells)
        on_function[:, NATIVE : NATIVE + n_cells] = torch.eye(n_cells)
        return PastRates(
            offsets=self.log_scales[:, order].flatten(),
            loadings=torch.cat([on_traits, on_function], -1).flatten(0, 1).T.contiguous(),
            on_traits=on_traits,
            ceilings=torch.where(order == NATIVE, math.log(MAX_NATIVE_RATE), math.inf).to(
                on_traits
            ),
            is_start=(order == START).to(on_traits.device),
        )

    def _latent_covariance(self) -> Tensor:
        spec, n_traits = self.layout.spec, self.layout.n_traits
        centres_h = self._constant(self.layout.cell_centres_h)
        size = n_traits + len(centres_h)
        covariance = self._zeros.new_zeros(len(self._zeros), size, size)
        for index, trait in enumerate(spec.traits.values()):
            covariance[:, index, index] = self._by_class(trait.sd).square()
        if spec.function:
            kernels = spec.function.kernels
            lags_h, places = torch.unique(
                (centres_h[:, None] - centres_h).abs(), return_inverse=True
            )
            lengths_h = torch.stack([self._by_class(kernel.hours) for kernel in kernels])
            variances = torch.stack([self._by_class(kernel.sd) for kernel in kernels]).square()
            by_lag = correlations([kernel.kernel for kernel in kernels], lengths_h, lags_h)
            covariance[:, n_traits:, n_traits:] = (variances[..., None] * by_lag).sum(0)[:, places]
        return covariance

    def _level_covariance(self) -> LevelCovariance:
        layout, levels = self.layout, self.layout.spec.levels
        loadings = [
            torch.stack([self._by_class(level.loadings.get(s)) for s in layout.signals], -1)
            for level in levels
        ]
        return LevelCovariance(
            kernels=[level.kernel for level in levels],
            lengths_h=torch.stack([self._by_class(level.hours) for level in levels]),
            loadings=torch.stack(loadings),
            max_lag_h=layout.window_h + layout.knots_h[-1],
        )

    def _effects(self, signal: str) -> Tensor:
        layout = self.layout
        total = self._zeros.new_zeros(len(layout.spec.shapes), len(layout.kinds), layout.n_traits)
        for effect in layout.additive[signal].effects if signal in layout.additive else ():
            potency = torch.stack([self._by_class(effect.potency.get(k))[0] for k in layout.kinds])
            gain = self._constant(self._on_traits(effect.gain))
            total = total + self._shape_mix(effect)[:, None, None] * potency[:, None] * gain
        return total

    def _shape_mix(self, effect: Effect) -> Tensor:
        shapes = self.layout.spec.shapes
        own = self._constant([name == effect.shape for name in shapes])
        shared = self._constant([name == (effect.shared_shape or effect.shape) for name in shapes])
        return own.lerp(shared, self._value(effect.psi))

    def _coefficients(self, mean: Mean) -> Tensor:
        course = mean.course or (None,) * self.layout.spec.course.size
        terms = [
            mean.mean,
            *(mean.covariates.get(name) for name in self.layout.covariates),
            *course,
        ]
        return torch.stack([self._by_class(term) for term in terms], -1)

    def _log_scales(self, rates: list[Rate]) -> Tensor:
        return torch.cat([self._value(rate.scale) for rate in rates]).log()

    def _on_traits(self, coefficients: Mapping[str, float]) -> list[float]:
        return [coefficients.get(trait, 0.0) for trait in self.layout.spec.traits]

    def _value(self, declared: Real) -> Tensor:
        return self._values[id(declared)]

    def _by_class(self, declared: Real | None) -> Tensor:
        return self._zeros if declared is None else self._value(declared).expand_as(self._zeros)

    def _constant(self, data: object) -> Tensor:
        return self._zeros.new_tensor(data)

    def _stack(self, tensors: list[Tensor], shape: tuple[int, ...]) -> Tensor:
        return torch.stack(tensors) if tensors else self._zeros.new_zeros(0, *shape)
