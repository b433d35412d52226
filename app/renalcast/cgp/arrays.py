"""The model is written once, for NumPy's arrays and torch's tensors alike.

Training runs it on tensors, for their gradients. Serving runs it on arrays, which cost a fraction
as much to call. The few operations that the two spell differently are here.
"""

from typing import Any

import numpy as np
import torch

from renalcast.cgp.compiled import compiled
from renalcast.cgp.layout import Floats
from renalcast.cgp.triangular import solve_lower

# An `ndarray` or a `Tensor`. All that meet in one expression are of one kind.
Array = Any


def library_of(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else torch


def interpolated(table: Array, index: Array, fraction: Array) -> Array:
    """Each row of a table, `fraction` of the way on from the column at `index`: (rows, …).

    `index` holds whole floats.
    """
    if isinstance(table, np.ndarray):
        return _interpolated(table, index.ravel(), fraction.ravel()).reshape(-1, *index.shape)
    below, above = (table.index_select(1, index.long().view(-1) + step) for step in (0, 1))
    return below.lerp(above, fraction.view(-1)).view(-1, *index.shape)


@compiled
def _interpolated(table: Floats, index: Floats, fraction: Floats) -> Floats:
    found = np.empty((len(table), len(index)))
    for place in range(len(index)):
        if not 0 <= index[place] < table.shape[1] - 1:
            raise IndexError("beyond the table")
        column = np.uintp(index[place])
        for row in range(len(table)):
            below, above = table[row, column], table[row, column + np.uintp(1)]
            found[row, place] = below + fraction[place] * (above - below)
    return found


def diagonal(matrices: Array) -> Array:
    """A view that can be written to, if `matrices` is contiguous."""
    return matrices.reshape(*matrices.shape[:-2], -1)[..., :: matrices.shape[-1] + 1]


def log_sum(logs: Array) -> Array:
    """log Σ exp, over the first axis."""
    return np.logaddexp.reduce(logs) if isinstance(logs, np.ndarray) else logs.logsumexp(0)


def whitened(factor: Array, vector: Array) -> Array:
    """factor⁻¹ · vector, for a lower triangular factor."""
    if isinstance(factor, np.ndarray):
        return solve_lower(factor, vector)
    return torch.linalg.solve_triangular(factor, vector[..., None], upper=False)[..., 0]
