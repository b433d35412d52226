"""From a recipe's parameter values to the arrays of its prior, in torch so as to differentiate."""

from collections.abc import Mapping

import torch
from torch import Tensor

from renalcast.cgp.kernels import LevelCovariance, correlations
from renalcast.cgp.layout import Layout
from renalcast.cgp.prior import FIRST_KIND, Prior
from renalcast.cgp.spec import Effect, Lasting, Mean, Rate, Real, Shape, Transient, parts_of


def build_prior(layout: Layout, values: Mapping[str, Tensor]) -> Prior:
    """`values` are by dotted path in the recipe, as `Parameters.values` gives them."""
    return _Builder(layout, values).prior()


class _Builder:
    def __init__(self, layout: Layout, values: Mapping[str, Tensor]) -> None:
        self._layout = layout
        parts = parts_of(layout.spec)
        self._values = {id(part): values[path] for path, part in parts.items() if path in values}
        self._zeros = next(iter(values.values())).new_zeros(len(layout.spec.classes))

    def prior(self) -> Prior:
        layout, spec = self._layout, self._layout.spec
        signals, memory_h = spec.signals.values(), spec.class_memory_hours
        function_mean = self._coefficients(spec.function or Mean())
        trait_means = [self._coefficients(trait) for trait in spec.traits.values()]
        covariance = self._latent_covariance()
        log_scales, rate_loadings = self._clearance_rates()
        decay_rates, step_weights = self._step_responses()
        losses = [getattr(signal, "loss", None) for signal in signals]
        return Prior(
            layout=layout,
            class_log_odds=self._coefficients(spec.class_log_odds),
            trait_means=self._stack(trait_means, function_mean.shape).transpose(0, 1),
            function_mean=function_mean,
            level_means=torch.stack([self._coefficients(signal) for signal in signals], 1),
            is_trained=self._constant([c not in spec.untrained_classes for c in spec.classes]) > 0,
            covariance=covariance,
            past_covariance=covariance[:, : layout.n_past, : layout.n_past].contiguous(),
            levels=self._level_covariance(),
            noise_variance=torch.stack([self._by_class(s.noise) for s in signals], 1).square(),
            class_evidence=torch.cat([self._value(s.class_evidence) for s in signals]),
            class_fading=1 / self._value(memory_h) if memory_h else self._zeros[:1],
            log_scales=log_scales,
            rate_loadings=rate_loadings,
            decay_rates=decay_rates,
            step_weights=step_weights,
            effects=torch.stack([self._effects(name) for name in layout.signals]),
            loss_weights=torch.stack([self._by_class(x and x.weight) for x in losses], 1),
            loss_midpoints=torch.stack([self._by_class(x and x.midpoint)[0] for x in losses]),
        )

    def _clearance_rates(self) -> tuple[Tensor, Tensor]:
        layout = self._layout
        rates = [
            [s.generation, s.start, s.native, *(s.treatments[kind] for kind in layout.kinds)]
            for s in layout.cleared.values()
        ]
        size = (FIRST_KIND + len(layout.kinds),)
        loadings = self._constant([[self._on_traits(rate.traits) for rate in row] for row in rates])
        return (
            self._stack([self._log_scales(row) for row in rates], size),
            loadings.reshape(len(rates), *size, layout.n_traits),
        )

    def _step_responses(self) -> tuple[Tensor, Tensor]:
        """The rates of all shapes' decays, and each shape's weights: see `Prior.step_responses`."""
        terms = [self._step_terms(shape) for shape in self._layout.spec.shapes.values()]
        rates = torch.cat([self._zeros[:0], *(rates for rates, _, _ in terms)])
        on_decays = [self._zeros.new_zeros(0, 0), *(weights[:, None] for _, weights, _ in terms)]
        on_ramp_and_step = self._constant([rest for _, _, rest in terms]).reshape(-1, 2).T
        return rates, torch.cat([torch.block_diag(*on_decays), on_ramp_and_step])  # type: ignore[no-untyped-call]

    def _step_terms(self, shape: Shape) -> tuple[Tensor, Tensor, tuple[int, int]]:
        if isinstance(shape, Transient):
            alpha, beta = 1 / self._value(shape.rise_hours), 1 / self._value(shape.fade_hours)
            # The weights are 0/0 at equal rates; this far apart, they give the limit.
            beta = torch.where((beta - alpha).abs() < 1e-7, alpha + 1e-7, beta)
            return -torch.cat([alpha, beta]), torch.cat([-beta, alpha]) / (beta - alpha), (0, 0)
        if isinstance(shape, Lasting):
            rise_h = self._value(shape.rise_hours)
            return -1 / rise_h, rise_h, (1, 0)
        return self._zeros[:0], self._zeros[:0], (0, 1)

    def _latent_covariance(self) -> Tensor:
        spec, n_traits = self._layout.spec, self._layout.n_traits
        centres_h = self._constant(self._layout.cell_centres_h)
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
        layout, levels = self._layout, self._layout.spec.levels
        loadings = [
            torch.stack([self._by_class(level.loadings.get(s)) for s in layout.signals], -1)
            for level in levels
        ]
        return LevelCovariance.tabulated(
            kernels=[level.kernel for level in levels],
            lengths_h=torch.stack([self._by_class(level.hours) for level in levels]),
            loadings=torch.stack(loadings),
            max_lag_h=layout.window_h + layout.knots_h[-1],
        )

    def _effects(self, signal: str) -> Tensor:
        layout = self._layout
        total = self._zeros.new_zeros(len(layout.spec.shapes), len(layout.kinds), layout.n_traits)
        for effect in layout.additive[signal].effects if signal in layout.additive else ():
            potency = torch.stack([self._by_class(effect.potency.get(k))[0] for k in layout.kinds])
            gain = self._constant(self._on_traits(effect.gain))
            total = total + self._shape_mix(effect)[:, None, None] * potency[:, None] * gain
        return total

    def _shape_mix(self, effect: Effect) -> Tensor:
        shapes = self._layout.spec.shapes
        own = self._constant([name == effect.shape for name in shapes])
        shared = self._constant([name == (effect.shared_shape or effect.shape) for name in shapes])
        return own.lerp(shared, self._value(effect.psi))

    def _coefficients(self, mean: Mean) -> Tensor:
        course = mean.course or (None,) * self._layout.spec.course.size
        terms = [
            mean.mean,
            *(mean.covariates.get(name) for name in self._layout.covariates),
            *course,
        ]
        return torch.stack([self._by_class(term) for term in terms], -1)

    def _log_scales(self, rates: list[Rate]) -> Tensor:
        return torch.cat([self._value(rate.scale) for rate in rates]).log()

    def _on_traits(self, coefficients: Mapping[str, float]) -> list[float]:
        return [coefficients.get(trait, 0.0) for trait in self._layout.spec.traits]

    def _value(self, declared: Real) -> Tensor:
        return self._values[id(declared)]

    def _by_class(self, declared: Real | None) -> Tensor:
        return self._zeros if declared is None else self._value(declared).expand_as(self._zeros)

    def _constant(self, data: object) -> Tensor:
        return self._zeros.new_tensor(data)

    def _stack(self, tensors: list[Tensor], shape: tuple[int, ...]) -> Tensor:
        return torch.stack(tensors) if tensors else self._zeros.new_zeros(0, *shape)
