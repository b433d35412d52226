"""Loops that no array library has, compiled by Numba on first use and then kept on disk.

Numba checks no bounds, so an index that comes from a float must be checked by hand. To step
through a compiled function, set NUMBA_DISABLE_JIT=1.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES).hexdigest()[:12]


def compiled(function: Function) -> Function:
    # Numba sees edits to a function's own file only, yet it bakes in what that file imports.
    function.__qualname__ += f"_{_VERSION}"
    fast = numba.njit(function, fastmath=_FAST_MATH, error_model="numpy")
    # With no folder to write to, each start compiles again. With the JIT off, there is no cache.
    with suppress(RuntimeError, AttributeError):
        fast.enable_caching()
    return cast(Function, fast)
