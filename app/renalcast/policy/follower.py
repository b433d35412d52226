"""Posterior paths followed one moment at a time, for treatment that depends on results."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from renalcast.cgp.dosing import Dosing
from renalcast.cgp.layout import Draws, Floats
from renalcast.cgp.paths import Paths
from renalcast.cgp.solutes import balance


@lru_cache(maxsize=2048)
def keyed_uniforms(stream: int, hour: float, count: int) -> Draws:
    """One draw per path, evenly spread. It depends on the hour alone, so plans share it."""
    order = np.random.default_rng([stream, round(hour * 3600)]).permutation(count)
    return ((order + 0.5) / count).astype(np.float32)


class Follower:
    """Rates are constant from each moment to the next, so `moments_h` must hold every knot and
    every edge of `past` after hour 0. `checks_h` lists the moments at which each signal is read.
    """

    def __init__(
        self, paths: Paths, past: Dosing, moments_h: Floats, checks_h: Mapping[int, Floats]
    ) -> None:
        layout = paths.prior.layout
        self._layout = layout
        self._rows = {s: {h: row for row, h in enumerate(own)} for s, own in checks_h.items()}
        self._noisy: dict[int, Draws] = {}
        self._responses: dict[int, _Cleared | _Added] = {}
        for signal, hours in checks_h.items():
            uniforms = np.stack([keyed_uniforms(signal, hour, paths.count) for hour in hours])
            self._noisy[signal] = paths.at(signal, hours, ndtri(uniforms)).noisy
            solute = int(layout.solute_of[signal])
            self._responses[signal] = (
                _Cleared(paths, solute, moments_h)
                if solute >= 0
                else _Added(paths, signal, past, moments_h, hours)
            )

    def result(self, signal: int, hour: float) -> Floats:
        """A lab result on each path, at the moment that has been reached: (N,)."""
        row, shift = self._rows[signal][hour], self._layout.shifts[signal]
        response, noisy = self._responses[signal], self._noisy[signal][row]
        if isinstance(response, _Cleared):
            return np.asarray((response.level + shift) * noisy - shift)
        if self._layout.is_logged[signal]:
            return np.asarray(np.exp(response.effect(row)) * noisy - shift)
        return np.asarray(response.effect(row) + noisy)

    def advance(self, moment: int, rates: Floats) -> None:
        """Go from this moment to the next under `rates`: (K, N)."""
        for response in self._responses.values():
            response.advance(moment, rates)


class _Cleared:
    def __init__(self, paths: Paths, solute: int, moments_h: Floats) -> None:
        self._solute = paths.solute(solute)
        self._cells = paths.prior.layout.knots_h[:-1].searchsorted(moments_h, "right")
        self._moments_h = moments_h[:, None]
        self.level = self._solute.now

    def advance(self, moment: int, rates: Floats) -> None:
        clearance = self._solute.clearance(self._cells[moment, None], rates[None])
        now_h, next_h = self._moments_h[moment : moment + 2]
        (self.level,) = balance(self.level, self._solute.generation, clearance, now_h, next_h)


class _Added:
    """The past's effect, plus a step response for each departure from the past's rates."""

    def __init__(
        self, paths: Paths, signal: int, past: Dosing, moments_h: Floats, checks_h: Floats
    ) -> None:
        prior = paths.prior
        self._of_past = paths.effect(signal, past, checks_h)
        self._past_rates = past.after(moments_h)
        steps = prior.step_responses(checks_h[:, None] - moments_h)
        self._steps = steps.reshape(len(checks_h), -1).astype(np.float32)
        self._gains = paths.gains(signal)
        self._jumps = np.zeros((self._steps.shape[1], paths.count), np.float32)
        self._size = np.zeros((len(self._gains), paths.count))
        self._filled = 0

    def effect(self, check: int) -> Floats:
        so_far = self._steps[check, : self._filled] @ self._jumps[: self._filled]
        return np.asarray(self._of_past[check] + so_far)

    def advance(self, moment: int, rates: Floats) -> None:
        size = ((rates - self._past_rates[moment]) * self._gains).sum(1)
        self._jumps[self._filled : self._filled + len(size)] = size - self._size
        self._size, self._filled = size, self._filled + len(size)
