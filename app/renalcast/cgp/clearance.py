"""The clearance response, dC/dt = G − k(t)·C, in closed form while k is piecewise constant."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from renalcast.cgp.layout import Floats, Layout
from renalcast.cgp.prior import GENERATION, NATIVE, START, Prior
from renalcast.cgp.traces import Trace, Traces, padded

# The level at the first result is that reached from zero over this long, times the `start` rate.
LEAD_IN_HOURS = 168.0
# Keeps 0/0 out of segments of no length.
TINY = 1e-9
# Native rates (per hour) are held under this, so that exp(∫k) stays within a float.
MAX_NATIVE_RATE = 1.0


class Balance(NamedTuple):
    """C·growth at the end of each segment, each segment's share of it, and growth = exp(∫k)."""

    stock: Tensor
    added: Tensor
    growth: Tensor


def balance(generated: Tensor, cleared: Tensor, dim: int) -> Balance:
    """Solve from C = 0 over segments along `dim`, given ∫G and ∫k (never 0) over each."""
    growth = cleared.cumsum(dim).exp()
    added = generated * growth * (-cleared).expm1() / -cleared
    return Balance(added.cumsum(dim), added, growth)


class Segments(NamedTuple):
    """One patient's past, cut wherever a rate changes or a result was taken."""

    ends_h: Floats
    # Hours, then dose-hours of each kind: (m, 1 + K).
    exposures: Floats
    cells: NDArray[np.intp]
    # The segment of no length, at the first result, in which the `start` factor applies.
    start: int


def cut_past(trace: Trace, layout: Layout) -> Segments:
    results_h = trace.hours[layout.solute_of[trace.signals] >= 0]
    first_h = results_h.min(initial=0.0)
    lead_in_h = first_h - LEAD_IN_HOURS
    changes_h, cells_h = trace.dosing.edges_h, layout.past_edges_h
    cuts_h = [
        np.array([lead_in_h, 0.0]),
        results_h,
        cells_h[cells_h > first_h],
        changes_h[(changes_h > lead_in_h) & (changes_h < 0)],
    ]
    nodes_h = np.unique(np.concatenate(cuts_h))
    start = int(nodes_h.searchsorted(first_h))
    nodes_h = np.concatenate([nodes_h[: start + 1], nodes_h[start:]])
    exposures = np.ones((len(nodes_h) - 1, 1 + len(layout.kinds)))
    exposures[:, 1:] = trace.dosing.after(nodes_h[:-1])[..., 0]
    exposures *= (nodes_h[1:] - nodes_h[:-1])[:, None]
    cells = layout.past_cell(np.maximum(nodes_h[1:], first_h))
    return Segments(nodes_h[1:], exposures, cells, start)


class ClearanceResponse:
    """log(C + shift) at each past result of a cleared signal, and zero at other rows."""

    def __init__(self, prior: Prior, batch: Traces) -> None:
        self.prior, self.batch = prior, batch
        layout = prior.layout
        n_classes, n_cells = len(layout.spec.classes), layout.n_past_cells
        pasts = [cut_past(trace, layout) for trace in batch.traces]
        exposures = padded([past.exposures for past in pasts])
        n_segments = exposures.shape[1]
        is_start = np.arange(n_segments) == np.array([[past.start] for past in pasts])
        cells = padded([past.cells for past in pasts])
        solutes = batch.solutes_array.clip(0)
        rows = zip(pasts, batch.hours_array, strict=True)
        segments = np.array([past.ends_h[1:].searchsorted(hours, "right") for past, hours in rows])

        def by_class(array: NDArray[np.generic]) -> Tensor:
            return batch.tensor(array)[:, None].expand(-1, n_classes, *array.shape[1:])

        exposure = batch.tensor(exposures)[:, None, None]
        self.hours, self.doses = exposure[..., 0], exposure[..., 1:]
        self.is_start = batch.tensor(is_start * 1.0)[:, None, None]
        self.cell_columns = by_class(cells + layout.n_traits)
        self.cells = by_class(cells)[:, :, None].expand(-1, -1, len(layout.cleared), -1)
        self.rows = by_class(solutes * n_segments + segments)
        self.row_solutes = by_class(solutes)[..., None].expand(-1, -1, -1, n_cells + 1)
        self.is_cleared = batch.tensor((batch.solutes_array >= 0) * 1.0)[:, None]
        self.generation_loadings = prior.rate_loadings[batch.tensor(solutes), GENERATION][:, None]
        # Maps slopes by [start, native, kinds] to slopes by trait, and keeps the native one last.
        loadings = prior.rate_loadings[:, START:]
        keep_native = torch.zeros_like(loadings[..., :1])
        keep_native[:, NATIVE - START] = 1
        self.to_traits = torch.cat([loadings, keep_native], -1)

    def log_rates(self, latent: Tensor) -> Tensor:
        """latent: (B, C, T + F). Returns (B, C, L, 3 + K)."""
        prior = self.prior
        shifts = latent[..., : prior.layout.n_traits] @ prior.rate_loadings.flatten(0, 1).T
        return prior.log_scales + torch.unflatten(shifts, -1, prior.log_scales.shape)

    def first_guess(self, mean: Tensor) -> Tensor:
        """The prior mean, with the function at which the first solute's results would be steady."""
        layout = self.prior.layout
        centres_h = layout.cell_centres_h[: layout.n_past_cells]
        levels = np.zeros((len(mean), 1, len(centres_h)))
        for row, trace in zip(levels, self.batch.traces, strict=True):
            if (own := trace.signals == layout.cleared_signals[0]).any():
                row[:] = np.interp(centres_h, trace.hours[own], np.log(trace.values[own]))
        log_rates = self.log_rates(mean)[:, :, :1]
        steady = log_rates[..., GENERATION] - log_rates[..., NATIVE] - self.batch.tensor(levels)
        return torch.cat([mean[..., : layout.n_traits], steady], -1)

    def linearise(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """latent: (B, C, T + F). Returns the response (B, C, n) and its slopes (B, C, n, T + F)."""
        log_rates = self.log_rates(latent)[..., None, :]
        rates = log_rates.exp()
        function = latent.gather(2, self.cell_columns)[:, :, None]
        native = (rates[..., NATIVE] * function.exp()).clamp_max(MAX_NATIVE_RATE) * self.hours
        treated = rates[..., NATIVE + 1 :] * self.doses
        cleared = native + treated.sum(-1) - log_rates[..., START] * self.is_start + TINY
        stock, added, growth = balance(rates[..., GENERATION] * self.hours, cleared, -1)

        # Clearing more in segment j lowers log C in any later segment i by exposed[j] / stock[i].
        exposed = stock - added * (1 - cleared.reciprocal() + cleared.expm1().reciprocal())
        by_rate = [-self.is_start.expand_as(native)[..., None], native[..., None], treated]
        so_far = ((torch.cat(by_rate, -1) * exposed[..., None]) @ self.to_traits).cumsum(-2)
        so_far = so_far.flatten(2, 3).gather(
            2, self.rows[..., None].expand(-1, -1, -1, so_far.shape[-1])
        )
        by_cell = native.new_zeros(*native.shape[:3], self.row_solutes.shape[-1])
        at_cell_edges = by_cell.scatter_add(3, self.cells + 1, native * exposed).cumsum(-1)
        by_function = torch.minimum(at_cell_edges.gather(2, self.row_solutes), so_far[..., -1:])

        stock = stock.flatten(2).gather(2, self.rows)
        level = stock / growth.flatten(2).gather(2, self.rows)
        shifted = level + self.batch.shifts[:, None]
        by_trait = so_far[..., :-1] - self.generation_loadings * stock[..., None]
        to_link = -self.is_cleared * level / (shifted * stock)
        jacobian = torch.cat([by_trait, by_function.diff()], -1) * to_link[..., None]
        return shifted.log() * self.is_cleared, jacobian
