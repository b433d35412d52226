"""One patient's posterior paths, on the last axis, and where they lead under a dosing."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from renalcast.cgp.clearance import TINY
from renalcast.cgp.compiled import compiled
from renalcast.cgp.dosing import Dosing
from renalcast.cgp.layout import Draws, Floats, Places, single
from renalcast.cgp.prior import FIRST_KIND, GENERATION, MAX_NATIVE_RATE, NATIVE, Prior
from renalcast.cgp.solutes import Solute, balance


class SignalDraws(NamedTuple):
    level: Draws  # (knots, N)
    noise_variance: Draws  # (N,)
    assay_normals: Draws  # (N,)
    # Half the variance of the level's change from each knot to the next: (knots - 1,).
    roughness: Draws
    loss_weight: Draws  # (N,)


class Paths:
    def __init__(
        self,
        prior: Prior,
        core: Draws,
        signals: dict[int, SignalDraws],
        typical_traits: Draws,
        set_aside: list[int],
    ) -> None:
        """`set_aside` lists the results that were not believed, by their places in the trace."""
        self.set_aside = set_aside
        self.prior = prior
        self.signals = signals
        self.typical_traits = typical_traits
        n_states, n_traits = len(prior.layout.cleared), prior.layout.n_traits
        self.log_states, self.traits = core[:n_states], core[n_states : n_states + n_traits]
        # It starts with the cell that has just ended.
        self.function = core[n_states + n_traits :]
        self.count: int = core.shape[-1]
        self._solutes: dict[int, Solute] = {}

    def solute(self, index: int) -> Solute:
        if index not in self._solutes:
            log_scales = single(self.prior.log_scales)[index, :, None]
            rates = np.exp(log_scales + single(self.prior.rate_loadings)[index] @ self.traits)
            native = np.minimum(rates[NATIVE] * np.exp(self.function) + TINY, MAX_NATIVE_RATE)
            now = np.exp(self.log_states[index])
            self._solutes[index] = Solute(now, rates[GENERATION], native, rates[FIRST_KIND:])
        return self._solutes[index]

    def relative_clearance(self, solute: int, kind: int) -> Draws:
        """A treatment's clearance over that of a typical patient with the same covariates: (N,)."""
        loadings = single(self.prior.rate_loadings)[solute, FIRST_KIND + kind]
        return np.asarray(np.exp(loadings @ (self.traits - self.typical_traits[:, None])))

    def gains(self, signal: int) -> Draws:
        """How strongly each kind drives each shape of an additive signal: (R, K, N)."""
        return np.asarray(single(self.prior.effects)[signal] @ self.traits)

    def at(self, signal: int, hours: Floats, assay_normals: Draws | None = None) -> "Reading":
        """The part of a signal at these hours that no plan changes.

        By default each path keeps one draw of assay noise at all hours: bands stay smooth, and
        the chance of a crossing does not grow with the number of hours looked at.
        """
        layout, draws = self.prior.layout, self.signals[signal]
        level = draws.level
        if layout.solute_of[signal] < 0 and layout.n_past_cells:
            midpoint = float(self.prior.loss_midpoints[signal])
            level = level + draws.loss_weight * expit(midpoint - self._function_at_knots)
        normals = draws.assay_normals[None] if assay_normals is None else assay_normals
        both = _between_knots(
            layout.knots_h, level, draws.roughness, draws.noise_variance, normals, hours
        )
        if layout.is_logged[signal]:
            np.exp(both, out=both)
        return Reading(self, signal, hours, both[0], both[1])

    def concentration(self, index: int, dosing: Dosing, hours: Floats) -> Draws:
        """A cleared signal at each of the rising hours: (hours, N)."""
        knots_h, last_h = self.prior.layout.knots_h[:-1], float(hours[-1])
        changes_h = {*knots_h.tolist(), *dosing.edges_h.tolist()}
        starts_h = np.array(sorted(hour for hour in changes_h if 0 <= hour <= last_h))
        solute, cells = self.solute(index), knots_h.searchsorted(starts_h, "right")
        clearances = solute.clearance(cells, dosing.after(starts_h))
        return balance(solute.now, solute.generation, clearances, starts_h, hours)

    def effect(self, signal: int, dosing: Dosing, hours: Floats) -> Draws:
        """What past and planned doses add to a signal, on its link's scale: (hours, N)."""
        if not self.prior.effects[signal].any():
            return np.zeros((len(hours), self.count), np.float32)
        steps, jumps = self.prior.step_responses(hours[:, None] - dosing.edges_h), dosing.jumps
        gains = self.gains(signal)
        if jumps.shape[-1] == 1:
            responses = (steps.mT @ jumps[..., 0]).reshape(len(hours), -1)
            return np.asarray(responses.astype(np.float32) @ gains.reshape(-1, self.count))
        by_edge = (jumps[:, None] * gains).sum(2).reshape(-1, self.count)
        return np.asarray(steps.reshape(len(hours), -1) @ by_edge, np.float32)

    @cached_property
    def _function_at_knots(self) -> Draws:
        following = np.concatenate([self.function[1:], self.function[-1:]])
        return np.asarray((self.function + following) / 2)


@compiled
def _between_knots(
    knots_h: Floats, level: Draws, roughness: Draws, noise: Draws, normals: Draws, hours: Floats
) -> Draws:
    """The level at each hour, without and with noise: (2, hours, N). normals: (1 or hours, N)."""
    both = np.empty((2, len(hours), len(noise)), np.float32)
    for row, hour in enumerate(hours):
        knot = 0
        while knot + 2 < len(knots_h) and knots_h[knot + 1] <= hour:
            knot += 1
        along = np.float32((hour - knots_h[knot]) / (knots_h[knot + 1] - knots_h[knot]))
        # A straight line between knots varies less than the level does; noise makes up the rest.
        missing = np.float32(2 * along * (1 - along) * roughness[knot])
        own = normals[row % len(normals)]
        for n in range(len(noise)):
            line = level[knot, n] + along * (level[knot + 1, n] - level[knot, n])
            both[0, row, n], both[1, row, n] = line, line + own[n] * math.sqrt(noise[n] + missing)
    return both


class Reading(NamedTuple):
    """One signal at fixed hours. Under a log link, `level` and `noisy` are factors."""

    paths: Paths
    signal: int
    hours: Floats
    level: Draws
    noisy: Draws

    def under(self, dosing: Dosing, bounds: tuple[float, float] = (-np.inf, np.inf)) -> "Outcome":
        """`dosing` holds the past's treatment too, since its additive effects linger.

        For a cleared signal the hours must rise, from 0 or later.
        """
        layout = self.paths.prior.layout
        is_logged, shift = bool(layout.is_logged[self.signal]), layout.shifts[self.signal]
        if (solute := int(layout.solute_of[self.signal])) >= 0:
            response = self.paths.concentration(solute, dosing, self.hours)
            response += np.float32(shift)
        else:
            response = self.paths.effect(self.signal, dosing, self.hours)
            response = np.exp(response, out=response) if is_logged else response
        return Outcome(self, response, is_logged, np.array([shift, *bounds], np.float32))


class Outcome(NamedTuple):
    """A signal in its own unit and within its bounds, as (hours, N). `rows` picks hours."""

    reading: Reading
    response: Draws
    is_logged: bool
    shift_and_bounds: Draws

    def true(self, rows: Places | None = None) -> Draws:
        return self._with(self.reading.level, rows)

    def measured(self, rows: Places | None = None) -> Draws:
        """With assay noise."""
        return self._with(self.reading.noisy, rows)

    def _with(self, level: Draws, rows: Places | None) -> Draws:
        rows = np.arange(len(level)) if rows is None else rows
        return _combined(self.response, level, rows, self.is_logged, self.shift_and_bounds)


@compiled
def _combined(
    response: Draws, level: Draws, rows: Places, is_logged: bool, shift_and_bounds: Draws
) -> Draws:
    shift, low, high = shift_and_bounds
    values = np.empty((len(rows), level.shape[1]), np.float32)
    for place, row in enumerate(rows):
        if not 0 <= row < len(level):
            raise IndexError("beyond the hours that were read")
        own_response, own_level = response[row], level[row]
        for n in range(len(own_level)):
            value = (
                own_response[n] * own_level[n] - shift
                if is_logged
                else own_response[n] + own_level[n]
            )
            values[place, n] = low if value < low else high if value > high else value
    return values
