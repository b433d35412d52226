"""A patient's record as the engine reads it. Hours count from the moment of the forecast."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from renalcast.cgp.arrays import Array
from renalcast.cgp.dosing import Dosing
from renalcast.cgp.layout import Floats, Layout, Places


@dataclass(frozen=True, slots=True)
class Trace:
    """Results are in the order they became known, within the model's window."""

    # When each result became known: its hour, or the end of a span whose middle that is.
    known_h: Floats
    hours: Floats
    signals: Places
    values: Floats
    # Multiplies the noise variance, for a result that stands for less than a usual one.
    noise_scales: Floats
    # Results that are never set aside.
    trusted: NDArray[np.bool_]
    dosing: Dosing
    covariates: Floats
    admitted_h: float
    # What is known to move this patient off the model's means: each result's level, and the
    # function in each cell.
    level_offsets: Floats | float = 0.0
    function_offsets: Floats | float = 0.0


class Rows(NamedTuple):
    """A trace with one row per result: arrays are (…, n) unless said.

    L more rows follow, which are no results. They stand for each cleared signal at hour 0, so
    that conditioning yields the state from which the future starts.
    """

    is_result: Array
    hours: Array
    # Counted back from when the latest result became known.
    ages_h: Array
    signals: Array
    cells: Array
    # On the link's scale.
    values: Array
    noise_scales: Array
    # The features of the means at each row, cell and knot: (…, ·, X).
    features: Array
    cell_features: Array
    knot_features: Array
    function_offsets: Array  # (…, cells)
    # Where the dose rates change (…, edges), and by how much (…, edges, K).
    edges_h: Array
    jumps: Array

    @classmethod
    def of(cls, trace: Trace, layout: Layout) -> "Rows":
        blank, n_cells = np.zeros(len(layout.cleared)), len(layout.cell_centres_h)
        count = len(trace.hours) + len(blank)
        hours = np.concatenate([trace.hours, blank, layout.cell_centres_h, layout.knots_h])
        features = layout.features(hours, trace.covariates, trace.admitted_h)
        values = layout.on_link_scale(trace.values, trace.signals) - trace.level_offsets
        return cls(
            is_result=np.arange(count) < len(trace.hours),
            hours=hours[:count],
            ages_h=np.concatenate([trace.known_h[-1] - trace.known_h, blank]),
            signals=np.concatenate([trace.signals, layout.cleared_signals]),
            cells=layout.past_cell(hours[:count]),
            values=np.concatenate([values, blank]),
            noise_scales=np.concatenate([trace.noise_scales, blank]),
            features=features[:count],
            cell_features=features[count : count + n_cells],
            knot_features=features[count + n_cells :],
            function_offsets=np.zeros(n_cells) + trace.function_offsets,
            edges_h=trace.dosing.edges_h,
            jumps=trace.dosing.jumps[..., 0],
        )
