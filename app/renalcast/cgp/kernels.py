"""GPyTorch's stationary kernels, tabulated by lag once so that a request only looks them up."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from gpytorch.kernels import MaternKernel, RBFKernel
from torch import Tensor

from renalcast.cgp.arrays import Array, interpolated, library_of

TABLE_STEPS = 1024


@cache
def _unit_kernel(name: str, device: torch.device) -> torch.nn.Module:
    smoothness = {"ou": 0.5, "matern32": 1.5, "matern52": 2.5}
    kernel = (RBFKernel() if name == "rbf" else MaternKernel(nu=smoothness[name])).double()
    kernel.lengthscale = torch.ones((), dtype=torch.float64)
    module: torch.nn.Module = kernel.requires_grad_(False).to(device)
    return module


def correlations(kernels: Sequence[str], lengths_h: Tensor, lags_h: Tensor) -> Tensor:
    """Each kernel's correlation at each lag.

    lengths_h: (kernels, C). lags_h: (lags,). Returns (kernels, C, lags).
    """
    scaled = lags_h / lengths_h[..., None]
    result = torch.ones_like(scaled)
    for name in sorted(set(kernels) - {"constant"}):
        rows = [row for row, kernel in enumerate(kernels) if kernel == name]
        points = scaled[rows].reshape(-1, 1)
        kernel = _unit_kernel(name, points.device)
        values = kernel.forward(points, torch.zeros_like(points), diag=True)
        result[rows] = values.reshape(len(rows), *scaled.shape[1:])
    return result


class LevelCovariance(NamedTuple):
    """cov(level of s at t, level of s') = Σ loading[s]·loading[s']·kernel(t − t'), by class.

    This is a linear model of coregionalisation. Lags are tabulated on a square-root scale,
    finest near zero where kernels bend most, so a look-up costs the same for any number of them.
    """

    table: Array  # (C, S · S · lags)
    n_signals: int
    steps_per_hour: float

    @classmethod
    def tabulated(
        cls, kernels: Sequence[str], lengths_h: Tensor, loadings: Tensor, max_lag_h: float
    ) -> "LevelCovariance":
        """lengths_h: (kernels, C). loadings: (kernels, C, S)."""
        steps_per_hour = TABLE_STEPS**2 / max_lag_h
        lags_h = torch.arange(TABLE_STEPS + 2).to(lengths_h).square() / steps_per_hour
        pairs = loadings[..., None] * loadings[..., None, :]
        table = torch.einsum("kcst,kcl->cstl", pairs, correlations(kernels, lengths_h, lags_h))
        return cls(table.flatten(1).contiguous(), loadings.shape[-1], steps_per_hour)

    def between(self, hours: Array, signals: Array, hours2: Array, signals2: Array) -> Array:
        """hours, signals: (…, n). hours2, signals2: (…, n2). Returns (C, …, n, n2)."""
        xp = library_of(hours)
        position = abs(hours[..., None] - hours2[..., None, :]) * self.steps_per_hour
        step = xp.floor(xp.sqrt(position))
        fraction = (position - step * step) / (2 * step + 1)
        pair = signals[..., None] * self.n_signals + signals2[..., None, :]
        return interpolated(self.table, step + pair * (TABLE_STEPS + 2), fraction)
