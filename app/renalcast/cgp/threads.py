"""The matrices are small, so further cores are better spent on further processes."""

import scipy.linalg  # noqa: F401  Compiled code calls its BLAS, which must be loaded to be limited.
import torch
from threadpoolctl import threadpool_limits


def use_one_thread() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
