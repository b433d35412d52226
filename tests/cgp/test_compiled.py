import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.linalg import solve_triangular

from renalcast.cgp.triangular import invert_lower, solve_lower, solve_transposed


@pytest.mark.parametrize("size", [1, 2, 37])
def test_substitution_matches_lapack(size):
    generator = np.random.default_rng(0)
    roots, vectors = generator.normal(size=(3, size, size)), generator.normal(size=(3, size))
    factors = np.linalg.cholesky(roots @ roots.mT + np.eye(size))
    for solve, transposed in ((solve_lower, "N"), (solve_transposed, "T")):
        pairs = zip(factors, vectors, strict=True)
        expected = [solve_triangular(*pair, transposed, lower=True) for pair in pairs]
        assert solve(factors, vectors) == pytest.approx(np.array(expected))
    assert invert_lower(factors) == pytest.approx(np.linalg.inv(factors))


def test_code_runs_where_it_cannot_be_kept_on_disk():
    script = (
        "import numpy as np; from renalcast.cgp.triangular import invert_lower as f;"
        "print(f(np.full((1, 1, 1), 4.0)).item(), f.stats.cache_path)"
    )
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    settings = os.environ | nowhere | {"NUMBA_DISABLE_JIT": "0"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=settings)
    assert printed.split() == [b"0.25", b"None"]
