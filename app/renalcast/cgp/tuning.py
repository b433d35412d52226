"""Process-wide settings under which the engine runs fastest."""

import gc

import numpy as np
import scipy.linalg  # noqa: F401  Compiled code calls its BLAS, which must be loaded to be limited.
import torch
from threadpoolctl import threadpool_limits

_KEPT_BYTES = 16_000_000


def tune_process() -> None:
    """Call it once the imports are done."""
    # The matrices are small, so further cores are better spent on further processes.
    torch.set_num_threads(1)
    threadpool_limits(1)
    # A full collection would walk all of torch's objects, for a third of a second.
    gc.freeze()
    # Freeing one large block tells glibc to keep smaller ones for reuse. Otherwise every
    # array of paths is paged in afresh, which can take a quarter of a forecast's time.
    np.empty(_KEPT_BYTES, np.uint8)
