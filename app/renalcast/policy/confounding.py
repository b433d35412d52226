"""Hidden confounding of a stated strength, as a confounding function (Robins 1999).

Suppose that of patients with the same chart, those who get treated at s would run higher than the
others under any one treatment, by strength × shape(t − s). A patient's hidden state is then off
the model's by strength × Σ shape(t − s)·(dN(s) − λ(s) ds), summed over the decisions so far.
The state is the main signal on its link's scale or, where that is cleared, lost log function.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from renalcast.cgp.layout import Floats
from renalcast.cgp.paths import Paths
from renalcast.cgp.sampling import Sampler
from renalcast.cgp.traces import Trace
from renalcast.clinical.history import History
from renalcast.policy.model import Policy
from renalcast.policy.settings import ConfoundingSettings


@dataclass(frozen=True, slots=True)
class Hidden:
    """How far off a patient's hidden state is at strength 1, wherever the engine reads it."""

    at_results: Floats
    at_cells: Floats
    at_knots: Floats


class Confounding:
    def __init__(self, settings: ConfoundingSettings, policy: Policy) -> None:
        self._policy = policy
        layout, self._main = policy.process.layout, policy.process.main
        stated_h = settings.rise_hours
        self._rise_h = max(layout.window_h / 32 if stated_h is None else stated_h, 1e-9)
        self._fade_h = settings.fade_hours or layout.window_h / 4
        self.through_function = bool(layout.solute_of[self._main] >= 0)
        self.on_log_scale = bool(layout.is_logged[self._main])
        usual = 1.0 if self.on_log_scale else float(f"{2 * policy.spreads[self._main]:.2g}")
        self.largest = settings.largest or usual

    def shape(self, since_h: Floats) -> Floats:
        """0 until the decision, and 1 at its peak."""
        peak_h = self._rise_h * math.log1p(self._fade_h / self._rise_h)
        return self._unscaled(np.maximum(since_h, 0.0)) / self._unscaled(np.array(peak_h))

    def hidden(self, history: History, trace: Trace) -> Hidden:
        """`history` ends at hour 0, and `trace` is its encoding."""
        layout = self._policy.process.layout
        main = history.series[layout.signals[self._main]]
        known_h = history.treatments_known_since_h
        first_h = max(main.hours[0], -layout.window_h, -math.inf if known_h is None else known_h)
        trail = self._policy.along(history, float(first_h), 0.0)
        surprises = trail.surprises

        def at(hours: Floats) -> Floats:
            return self.shape(hours[:, None] - trail.ends_h) @ surprises

        if self.through_function:
            return Hidden(np.empty(0), at(layout.cell_centres_h), np.empty(0))
        at_results = at(trace.hours) * (trace.signals == self._main)
        return Hidden(at_results, np.empty(0), at(layout.knots_h))

    def confounded(self, trace: Trace, hidden: Hidden, strength: float) -> Trace:
        if self.through_function:
            return replace(trace, function_offsets=-strength * hidden.at_cells)
        return replace(trace, level_offsets=strength * hidden.at_results)

    def paths(
        self, sampler: Sampler, trace: Trace, hidden: Hidden, strength: float, signals: list[int]
    ) -> Paths:
        """One patient's paths, with the decisions on record read as signs of the hidden state."""
        paths = sampler.draw(self.confounded(trace, hidden, strength), signals)
        if not self.through_function:
            draws = paths.signals[self._main]
            raised = (strength * hidden.at_knots).astype(np.float32)[:, None]
            paths.signals[self._main] = draws._replace(level=draws.level + raised)
        return paths

    def _unscaled(self, since_h: Floats) -> Floats:
        return np.asarray(-np.expm1(-since_h / self._rise_h) * np.exp(-since_h / self._fade_h))
