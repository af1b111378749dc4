"""Choose the device, and set up the CPU for the length of a fit."""

from collections.abc import Iterator
from contextlib import contextmanager

import numba
import torch

from clearsum.errors import ClearsumError
from clearsum_training.kernels.compiling import has_lost_threads

# In rows × features × outputs. The CPU fits a smaller job in the seconds that a GPU needs to start.
SMALLEST_GPU_JOB = 1_000_000


def choose_device(wanted: str, job_size: int) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise ClearsumError("the device cuda was asked for, but PyTorch finds no usable GPU")
    if wanted == "auto":
        wanted = "cuda" if job_size >= SMALLEST_GPU_JOB and torch.cuda.is_available() else "cpu"
    return torch.device(wanted)


@contextmanager
def computing_with(threads: int | None) -> Iterator[None]:
    """Give torch and Numba one number of threads, and put the caller's back afterwards."""
    of_torch, of_numba = torch.get_num_threads(), numba.get_num_threads()
    if has_lost_threads():
        threads = of_torch = 1
    threads = min(threads or of_torch, numba.config.NUMBA_NUM_THREADS)
    numba.set_num_threads(threads)
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        numba.set_num_threads(of_numba)
        torch.set_num_threads(of_torch)
