"""The model's axes, which the shapes throughout this package are written in.

C classes, S signals, L of them with the clearance response, K kinds of treatment, T traits,
R response shapes, F past cells, X features of a mean, n rows of a record, m segments, N paths.
"…" stands for nothing in a forecast, and for the patients of a batch in training.
The latent vector is [traits, function in past cells, function in future cells].
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from renalcast.cgp.spec import Additive, Clearance, Mean, ModelSpec, Spline, parts_of

Floats = NDArray[np.float64]
Places = NDArray[np.intp]
# Values on each of the N paths, which need no more than single precision.
Draws = NDArray[np.float32]


def single(array: Floats) -> Draws:
    return array.astype(np.float32)


class Layout:
    def __init__(self, spec: ModelSpec, kinds: tuple[str, ...], window_h: float) -> None:
        self.spec = spec
        self.kinds = kinds
        self.window_h = window_h
        self.signals = tuple(spec.signals)
        signals = spec.signals.items()
        self.cleared = {name: s for name, s in signals if isinstance(s, Clearance)}
        self.additive = {name: s for name, s in signals if isinstance(s, Additive)}
        means = [part for part in parts_of(spec).values() if isinstance(part, Mean)]
        self.covariates = tuple(sorted({name for mean in means for name in mean.covariates}))

        self.knots_h = np.array(spec.knots_hours)
        self.n_traits = len(spec.traits)
        self.n_past_cells = math.ceil(window_h / spec.cell_hours) if spec.function else 0
        self.is_linear = spec.function is None
        self.n_past = self.n_traits + self.n_past_cells
        self.past_edges_h = spec.cell_hours * np.arange(-self.n_past_cells, 1.0)
        edges_h = np.concatenate([self.past_edges_h, self.knots_h[1:] if spec.function else []])
        self.cell_centres_h = (edges_h[1:] + edges_h[:-1]) / 2

        self.is_logged = np.array([s.link == "log" for _, s in signals])
        self.shifts = np.array([s.shift for _, s in signals])
        with np.errstate(divide="ignore"):
            self.log_stray_densities = np.log([s.stray_density for _, s in signals])
        self.cleared_signals = np.array([self.signals.index(s) for s in self.cleared], dtype=int)
        # Each signal's place among the cleared ones, or -1.
        self.solute_of = np.full(len(self.signals), -1)
        self.solute_of[self.cleared_signals] = np.arange(len(self.cleared))

    def past_cell(self, hours: Floats) -> Places:
        """The cell that ends at or after each hour."""
        return self.past_edges_h[1:-1].searchsorted(hours)

    def on_link_scale(self, values: Floats | float, signals: Places | int) -> Floats:
        linked, is_logged = np.array(values, np.float64), self.is_logged[signals]
        np.log(linked + self.shifts[signals], out=linked, where=is_logged)
        return linked

    def features(self, hours: Floats, covariates: Floats, admitted_h: float) -> Floats:
        """[1, covariates, course basis] at each hour: (hours, X). `admitted_h` may be -inf."""
        course = self.spec.course
        since_h = np.maximum(hours - admitted_h, 0.0)
        first_basis = 1 + len(self.covariates)
        features = np.empty((len(hours), first_basis + course.size))
        features[:, :first_basis] = [1.0, *covariates.tolist()]
        if isinstance(course, Spline):
            features[:, first_basis:] = _spline_basis(course)(since_h)
        else:
            features[:, first_basis:] = np.exp(since_h / -np.array(course.hours)[:, None]).T
        return features


@cache
def _spline_basis(spline: Spline) -> Callable[[Floats], Floats]:
    from scipy.interpolate import BSpline  # Slow to import, and few recipes need it.

    knots, degree = spline.knots_hours, spline.degree
    basis = BSpline(knots, np.eye(spline.size), degree)
    return lambda hours: basis(hours.clip(knots[degree], knots[-degree - 1]))
