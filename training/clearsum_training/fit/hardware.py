"""Choose the device, and set up the CPU for the length of a fit."""

from collections.abc import Iterator
from contextlib import contextmanager

import numba
import torch

from clearsum.errors import ClearsumError


def choose_device(wanted: str) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise ClearsumError("the device cuda was asked for, but PyTorch finds no usable GPU")
    return torch.device("cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def computing_with(threads: int | None) -> Iterator[None]:
    """Give torch and Numba one number of threads, and put the caller's back afterwards."""
    of_torch, of_numba = torch.get_num_threads(), numba.get_num_threads()
    threads = min(threads or of_torch, numba.config.NUMBA_NUM_THREADS)
    numba.set_num_threads(threads)
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        numba.set_num_threads(of_numba)
        torch.set_num_threads(of_torch)
