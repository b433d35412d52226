"""One patient's posterior paths, and where they lead under a dosing. Paths lie on the last axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from renalcast.cgp.clearance import TINY, balance
from renalcast.cgp.dosing import Dosing
from renalcast.cgp.layout import Floats
from renalcast.cgp.prior import FIRST_KIND, GENERATION, MAX_NATIVE_RATE, NATIVE, Prior


class SignalDraws(NamedTuple):
    level: Tensor  # (knots, N)
    noise_variance: Tensor  # (N,)
    assay_normals: Tensor  # (N,)
    # Half the variance of the level's change from each knot to the next: (knots - 1,).
    roughness: Tensor
    loss_weight: Tensor  # (N,)


class Outcome(NamedTuple):
    """A signal in its own unit, without and with assay noise: (hours, N)."""

    true: Tensor
    measured: Tensor


class Paths:
    def __init__(
        self, prior: Prior, core: Tensor, signals: dict[int, SignalDraws], typical_traits: Tensor
    ) -> None:
        self.prior = prior
        self.signals = signals
        self.typical_traits = typical_traits
        n_states, n_traits = len(prior.layout.cleared), prior.layout.n_traits
        # `function` starts with the cell that has just ended.
        sizes = [n_states, n_traits, len(core) - n_states - n_traits]
        self.log_states, self.traits, self.function = torch.split(core.double(), sizes)

    @property
    def count(self) -> int:
        return self.traits.shape[-1]

    @cached_property
    def rates(self) -> Tensor:
        """Each cleared signal's rates, in the prior's order: (L, 3 + K, N)."""
        return (self.prior.log_scales[..., None] + self.prior.rate_loadings @ self.traits).exp()

    @cached_property
    def function_at_knots(self) -> Tensor:
        return (self.function + torch.cat([self.function[1:], self.function[-1:]])) / 2

    def relative_clearance(self, solute: int, kind: int) -> Tensor:
        """A treatment's clearance over that of a typical patient with the same covariates: (N,)."""
        loadings = self.prior.rate_loadings[solute, FIRST_KIND + kind]
        return (loadings @ (self.traits - self.typical_traits[:, None])).exp()

    def at(self, signal: int, hours: Floats, assay_normals: Tensor | None = None) -> "Reading":
        """The part of a signal at these hours that no plan changes.

        By default each path keeps one draw of assay noise at all hours: bands stay smooth, and
        the chance of a crossing does not grow with the number of hours looked at.
        """
        layout, draws = self.prior.layout, self.signals[signal]
        knots_h = layout.knots_h
        before = knots_h[1:-1].searchsorted(hours, "right")
        along = (hours - knots_h[before]) / (knots_h[before + 1] - knots_h[before])
        interpolation = np.zeros((len(hours), len(knots_h)), np.float32)
        rows = np.arange(len(hours))
        interpolation[rows, before], interpolation[rows, before + 1] = 1 - along, along

        level = draws.level
        if layout.solute_of[signal] < 0 and layout.n_past_cells:
            lost = torch.sigmoid(self.prior.loss_midpoints[signal] - self.function_at_knots)
            level = level + draws.loss_weight * lost.float()
        level = torch.from_numpy(interpolation) @ level
        # A straight line between knots varies less than the level does; noise makes up the rest.
        missing = (2 * along * (1 - along) * draws.roughness.numpy()[before]).astype(np.float32)
        noise_sd = (draws.noise_variance + torch.from_numpy(missing)[:, None]).sqrt_()
        normals = draws.assay_normals if assay_normals is None else assay_normals
        noisy = torch.addcmul(level, noise_sd, normals)
        if layout.is_logged[signal]:
            level, noisy = level.exp_(), noisy.exp_()
        return Reading(self, signal, hours, level, noisy)

    def concentration(self, solute: int, dosing: Dosing, hours: Floats) -> Tensor:
        """Solve the mass balance from now, exactly at each hour: (hours, N)."""
        knots_h, edges_h, last_h = self.prior.layout.knots_h, dosing.edges_h, hours.max()
        changes_h = np.concatenate([knots_h[:-1], edges_h[edges_h > 0]])
        starts_h = np.unique(changes_h[changes_h <= last_h])
        cells = torch.from_numpy(knots_h[:-1].searchsorted(starts_h, "right"))
        rates = self.rates[solute]
        native = (rates[NATIVE] * self.function[cells].exp()).clamp_max_(MAX_NATIVE_RATE)
        doses = torch.from_numpy(dosing.after(starts_h))
        if doses.shape[-1] == 1:
            clearance = torch.addmm(native, doses[..., 0], rates[FIRST_KIND:])
        else:
            clearance = native + (doses * rates[FIRST_KIND:]).sum(1)

        lengths_h = torch.from_numpy(starts_h[1:] - starts_h[:-1])[:, None]
        cleared = clearance[:-1] * lengths_h + TINY
        stock, _, growth = balance(rates[GENERATION] * lengths_h, cleared, 0)
        now = self.log_states[solute].exp()
        at_starts = torch.cat([now[None], (now + stock) / growth])

        # Within a segment the level closes its gap to the steady state exponentially.
        segments = starts_h.searchsorted(hours, "right") - 1
        elapsed_h = torch.from_numpy((hours - starts_h[segments]).astype(np.float32))[:, None]
        by_segment = torch.stack([at_starts, rates[GENERATION] / clearance - at_starts, clearance])
        start, gap, rate = by_segment.float().index_select(1, torch.from_numpy(segments))
        return torch.addcmul(start, gap, rate.mul_(-elapsed_h).expm1_(), value=-1)

    def effect(self, signal: int, dosing: Dosing, hours: Floats) -> Tensor:
        """What past and planned doses add to a signal, on its link's scale: (hours, N)."""
        steps = self.prior.step_responses(torch.from_numpy(hours[:, None] - dosing.edges_h))
        gains = self.prior.effects[signal] @ self.traits
        by_edge = (torch.from_numpy(dosing.jumps)[:, None] * gains).sum(2)
        return (steps.flatten(1) @ by_edge.flatten(0, 1)).float()


@dataclass(frozen=True)
class Reading:
    """One signal at fixed hours. Under a log link, `level` and `noisy` are factors."""

    paths: Paths
    signal: int
    hours: Floats
    level: Tensor
    noisy: Tensor

    def under(self, dosing: Dosing) -> Outcome:
        """`dosing` holds the past's treatment too, since its additive effects linger."""
        layout = self.paths.prior.layout
        solute, shift = int(layout.solute_of[self.signal]), float(layout.shifts[self.signal])
        if solute >= 0:
            response = self.paths.concentration(solute, dosing, self.hours).add_(shift)
        else:
            response = self.paths.effect(self.signal, dosing, self.hours)
            if not layout.is_logged[self.signal]:
                return Outcome(response + self.level, response + self.noisy)
            response = response.exp_()
        return Outcome((response * self.level).sub_(shift), (response * self.noisy).sub_(shift))
