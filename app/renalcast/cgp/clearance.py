"""The clearance response, dC/dt = G − k(t)·C, in closed form while k is piecewise constant."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from renalcast.cgp.layout import Floats, Layout
from renalcast.cgp.prior import FIRST_KIND, GENERATION, NATIVE, START, Prior
from renalcast.cgp.traces import ByPatient, Trace, Traces, padded

# The level at the first result is that reached from zero over this long, times the `start` rate.
LEAD_IN_HOURS = 168.0
# Keeps 0/0 out of segments of no length.
TINY = 1e-9


class Balance(NamedTuple):
    """C·growth at the end of each segment, each segment's share of it, and growth = exp(∫k)."""

    stock: Tensor
    added: Tensor
    growth: Tensor


def balance(generated: Tensor, cleared: Tensor) -> Balance:
    """Solve from C = 0 over the segments on the last axis, given ∫G and ∫k (never 0) over each."""
    growth = cleared.cumsum(-1).exp()
    kept = cleared.neg()
    added = generated * growth * kept.expm1() / kept
    return Balance(added.cumsum(-1), added, growth)


def _of_rows(by_solute: Tensor, solutes: Tensor) -> Tensor:
    """Each row's own solute. by_solute: (B, C, L, ·). solutes: (B, 1, n). Returns (B, C, n, ·)."""
    flat = by_solute.flatten(0, 2)
    firsts = torch.arange(0, len(flat), by_solute.shape[2], device=flat.device)
    places = firsts.view(len(solutes), -1, 1) + solutes
    return flat.index_select(0, places.view(-1)).view(*places.shape, -1)


class Segments(NamedTuple):
    """One patient's past, cut wherever a rate changes or a result was taken."""

    ends_h: Floats
    # What multiplies each rate in each segment, as (m, P): see `Prior.past_rates`.
    exposures: Floats


def cut_past(trace: Trace, layout: Layout) -> Segments:
    results_h = trace.hours[layout.solute_of[trace.signals] >= 0]
    first_h = results_h.min(initial=0.0)
    lead_in_h = first_h - LEAD_IN_HOURS
    changes_h, cells_h = trace.dosing.edges_h, layout.past_edges_h
    cuts_h = {lead_in_h, 0.0, *results_h.tolist(), *cells_h[cells_h > first_h].tolist()}
    cuts_h.update(changes_h[(changes_h > lead_in_h) & (changes_h < 0)].tolist())
    # The first result is there twice, for a segment of no length in which `start` applies.
    nodes_h = np.array(sorted([first_h, *cuts_h]))
    starts_h, ends_h = nodes_h[:-1], nodes_h[1:]
    lengths_h = ends_h - starts_h

    n_cells = layout.n_past_cells
    exposures = np.zeros((len(ends_h), NATIVE + n_cells + len(layout.kinds)))
    exposures[:, GENERATION] = lengths_h
    exposures[nodes_h.searchsorted(first_h), START] = -1.0
    cells = layout.past_cell(np.maximum(ends_h, first_h))
    exposures[np.arange(len(ends_h)), NATIVE + cells] = lengths_h
    exposures[:, NATIVE + n_cells :] = trace.dosing.after(starts_h)[..., 0] * lengths_h[:, None]
    return Segments(ends_h, exposures)


class ClearanceResponse(ByPatient):
    """log(C + shift) at each past result of a cleared signal, and zero at other rows."""

    def __init__(self, prior: Prior, batch: Traces) -> None:
        self.prior, self.batch = prior, batch
        self.pasts = [cut_past(trace, prior.layout) for trace in batch.traces]
        exposures = padded([past.exposures for past in self.pasts])
        n_segments = exposures.shape[1]
        rows = zip(self.pasts, batch.hours_array, strict=True)
        segments = np.array([past.ends_h[1:].searchsorted(hours, "right") for past, hours in rows])
        solutes = np.maximum(batch.solutes_array, 0)

        self.hours = batch.tensor(exposures[:, None, None, :, GENERATION].copy())
        exposures[..., GENERATION] = 0.0
        self.exposures = batch.tensor(exposures)
        self.is_cleared = batch.tensor((batch.solutes_array >= 0)[:, None] * 1.0)
        # Which segments come before each row (B, 1, n, m), and which solute it is (B, 1, n).
        self.reach = batch.tensor((np.arange(n_segments) <= segments[:, None, :, None]) * 1.0)
        self.solutes = batch.tensor(solutes[:, None])
        shape = (len(solutes), len(prior.layout.spec.classes), -1)
        self.rows = batch.tensor((solutes * n_segments + segments)[:, None]).expand(shape)
        self.on_traits = prior.past_rates.on_traits[self.solutes[:, 0]]

    def first_guess(self, mean: Tensor, used: Tensor) -> Tensor:
        """The prior mean, with the function at which the first solute's books would balance."""
        layout = self.prior.layout
        traits = mean[..., : layout.n_traits]
        log_rates = self.prior.log_scales[0] + traits @ self.prior.rate_loadings[0].T
        typical = log_rates.detach().mean(1).exp().cpu().numpy()
        centres_h = layout.cell_centres_h[: layout.n_past_cells]
        function = np.zeros((len(mean), 1, len(centres_h)))
        patients = zip(self.batch.traces, self.pasts, typical, used.cpu().numpy(), strict=True)
        for guess, (trace, past, rates, kept) in zip(function, patients, strict=True):
            own = (trace.signals == layout.cleared_signals[0]) & kept[: len(trace.signals)]
            if not len(hours := trace.hours[own]):
                continue
            values, during = (
                trace.values[own],
                (past.ends_h > hours[0]) & (past.ends_h <= hours[-1]),
            )
            treated = past.exposures[during, -len(layout.kinds) :] @ rates[FIRST_KIND:]
            gained = (
                values[-1] - values[0] + treated @ np.interp(past.ends_h[during], hours, values)
            )
            left = 1 - gained / (rates[GENERATION] * (hours[-1] - hours[0] + 24))
            guess[:] = np.log(max(left, 0.15) / np.interp(centres_h, hours, values))
        steady = log_rates[..., GENERATION, None] - log_rates[..., NATIVE, None]
        return torch.cat([traits, steady + self.batch.tensor(function)], -1)

    def linearise(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """latent: (B, C, T + F). Returns the response (B, C, n) and its slopes (B, C, n, T + F)."""
        layout, past = self.prior.layout, self.prior.past_rates
        log_rates = torch.addmm(past.offsets, latent.flatten(0, 1), past.loadings)
        log_rates = log_rates.view(len(latent), -1, len(past.ceilings)).minimum(past.ceilings)
        slopes = log_rates.masked_fill(past.is_start, 0.0).exp()
        rates = log_rates.where(past.is_start, slopes)
        by_solute = (*latent.shape[:2], len(layout.cleared), -1)
        cleared = (torch.bmm(rates, self.exposures.mT) + TINY).view(by_solute)
        slopes = slopes.view(by_solute)
        stock, added, growth = balance(slopes[..., GENERATION, None] * self.hours, cleared)

        row_stock = stock.flatten(2).gather(2, self.rows)
        level = row_stock / growth.flatten(2).gather(2, self.rows)
        shifted = level + self.batch.shifts[:, None]

        # Clearing more in segment j lowers log C at any later row i by exposed[j] / stock[i].
        exposed = stock - added * (cleared.expm1().reciprocal() - cleared.reciprocal() + 1)
        by_segment = _of_rows(exposed, self.solutes) * self.reach
        by_rate = torch.bmm(by_segment.flatten(1, 2), self.exposures).view(*level.shape, -1)
        by_rate = by_rate * _of_rows(slopes, self.solutes)
        by_rate[..., GENERATION] = -row_stock
        by_trait = (by_rate.transpose(1, 2) @ self.on_traits).transpose(1, 2)
        jacobian = torch.cat([by_trait, by_rate[..., NATIVE : NATIVE + layout.n_past_cells]], -1)
        to_link = self.is_cleared * level / (shifted * -row_stock)
        return shifted.log() * self.is_cleared, jacobian * to_link[..., None]
