"""The population parameters of a model, as one trainable vector."""

from collections.abc import Mapping

import gpytorch
import torch
from torch import Tensor

from renalcast.cgp.spec import Fraction, ModelSpec, Positive, Real, parts_of

# Thousands of stays outweigh any normal prior, so physiology is also kept by a hard limit.
MAX_PRIOR_SDS = 3.0


class Parameters(gpytorch.Module):  # type: ignore[misc]
    """Each parameter is its prior's centre plus `deviation` prior standard deviations.

    `centres` moves the priors from the recipe's values to those of an earlier fit.
    """

    def __init__(self, spec: ModelSpec, centres: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        self.declared = {path: p for path, p in parts_of(spec).items() if isinstance(p, Real)}
        trained = torch.tensor([name not in spec.untrained_classes for name in spec.classes])
        starts, spreads = [], []
        for path, declared in self.declared.items():
            start = torch.tensor(declared.value, dtype=torch.float64)
            start = start.expand(len(trained)) if declared.by_class else start
            spreads.append(declared.sd * (trained if start.ndim else torch.ones(1)).double())
            start = start.reshape(-1) if centres is None else centres[path].reshape(start.numel())
            starts.append(_to_prior_scale(declared, start))
        self.sizes = [len(start) for start in starts]
        self.register_buffer("centre", torch.cat(starts))
        self.register_buffer("spread", torch.cat(spreads))
        self.register_parameter("raw_deviation", torch.nn.Parameter(torch.zeros_like(self.centre)))
        limit = gpytorch.constraints.Interval(-MAX_PRIOR_SDS, MAX_PRIOR_SDS)
        self.register_constraint("raw_deviation", limit)
        self.register_prior("deviation_prior", gpytorch.priors.NormalPrior(0.0, 1.0), "deviation")

    @property
    def deviation(self) -> Tensor:
        deviation: Tensor = self.raw_deviation_constraint.transform(self.raw_deviation)
        return deviation

    def log_prior(self) -> Tensor:
        log_density: Tensor = self.deviation_prior.log_prob(self.deviation).sum()
        return log_density

    def values(self) -> dict[str, Tensor]:
        """By dotted path in the recipe: shape (1,), or (C,) for a parameter by class."""
        pieces = (self.centre + self.spread * self.deviation).split(self.sizes)
        return {
            path: _from_prior_scale(declared, piece)
            for (path, declared), piece in zip(self.declared.items(), pieces, strict=True)
        }


def _to_prior_scale(declared: Real, value: Tensor) -> Tensor:
    if isinstance(declared, Fraction):
        return value.logit()
    return value.log() if isinstance(declared, Positive) else value


def _from_prior_scale(declared: Real, value: Tensor) -> Tensor:
    if isinstance(declared, Fraction):
        return value.sigmoid()
    return value.exp() if isinstance(declared, Positive) else value
