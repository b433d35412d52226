"""Substitution on a stack of lower triangular factors, (C, n, n).

NumPy has none, and calling SciPy's takes many times as long as solving systems this small.
"""

import numpy as np

from renalcast.cgp.compiled import compiled
from renalcast.cgp.layout import Floats


@compiled
def solve_lower(factor: Floats, vector: Floats) -> Floats:
    """factor⁻¹ · vector: (C, n)."""
    solved = np.empty(vector.shape)
    for i in range(vector.shape[1]):
        for c in range(len(vector)):
            rest = vector[c, i]
            for j in range(i):
                rest -= factor[c, i, j] * solved[c, j]
            solved[c, i] = rest / factor[c, i, i]
    return solved


@compiled
def solve_transposed(factor: Floats, vector: Floats) -> Floats:
    """factor⁻ᵀ · vector: (C, n)."""
    solved = vector.copy()
    for i in range(vector.shape[1] - 1, -1, -1):
        for c in range(len(vector)):
            known = solved[c, i] = solved[c, i] / factor[c, i, i]
            for j in range(i):
                solved[c, j] -= factor[c, i, j] * known
    return solved


@compiled
def invert_lower(factor: Floats) -> Floats:
    inverse = np.zeros(factor.shape)
    for c in range(len(factor)):
        for i in range(factor.shape[1]):
            row = inverse[c, i]
            row[i] = 1 / factor[c, i, i]
            for j in range(i):
                weight, above = factor[c, i, j] * row[i], inverse[c, j]
                for k in range(j + 1):
                    row[k] -= weight * above[k]
    return inverse
