"""GPyTorch's stationary kernels, tabulated by lag once so that a request only looks them up."""

from collections.abc import Sequence

import torch
from gpytorch.kernels import MaternKernel, RBFKernel
from torch import Tensor

TABLE_STEPS = 1024


def _unit_kernel(name: str) -> torch.nn.Module:
    smoothness = {"ou": 0.5, "matern32": 1.5, "matern52": 2.5}
    kernel = (RBFKernel() if name == "rbf" else MaternKernel(nu=smoothness[name])).double()
    kernel.lengthscale = torch.ones((), dtype=torch.float64)
    module: torch.nn.Module = kernel.requires_grad_(False)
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
        kernel = _unit_kernel(name).to(points.device)
        values = kernel.forward(points, torch.zeros_like(points), diag=True)
        result[rows] = values.reshape(len(rows), *scaled.shape[1:])
    return result


class LevelCovariance:
    """cov(level of s at t, level of s') = Σ loading[s]·loading[s']·kernel(t − t'), by class.

    This is a linear model of coregionalisation. Lags are tabulated on a square-root scale,
    finest near zero where kernels bend most, so a look-up costs the same for any number of them.
    """

    def __init__(
        self, kernels: Sequence[str], lengths_h: Tensor, loadings: Tensor, max_lag_h: float
    ) -> None:
        """lengths_h: (kernels, C). loadings: (kernels, C, S)."""
        self.steps_per_hour = TABLE_STEPS**2 / max_lag_h
        self.n_signals = loadings.shape[-1]
        lags_h = torch.arange(TABLE_STEPS + 2).to(lengths_h).square() / self.steps_per_hour
        by_lag = correlations(kernels, lengths_h, lags_h)
        pairs = loadings[..., None] * loadings[..., None, :]
        # A row for each pair of signals and each lag, so that a look-up reads every class at once.
        self.table = torch.einsum("pcst,pcu->stuc", pairs, by_lag).flatten(0, 2).contiguous()

    def between(self, hours: Tensor, signals: Tensor, hours2: Tensor, signals2: Tensor) -> Tensor:
        """hours, signals: (B, n). hours2, signals2: (B, n2). Returns (B, C, n, n2)."""
        position = (hours[:, :, None] - hours2[:, None]).abs_().mul_(self.steps_per_hour)
        step = position.sqrt().floor_()
        fraction = (position - step.square()) / (2 * step + 1)
        pair = signals[:, :, None] * self.n_signals + signals2[:, None]
        index = (pair * (TABLE_STEPS + 2) + step.long()).view(-1)
        below, above = self.table.index_select(0, index), self.table[1:].index_select(0, index)
        found = below.lerp(above, fraction.view(-1, 1)).view(*step.shape, -1)
        return found.permute(0, 3, 1, 2).contiguous()
