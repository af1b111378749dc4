"""Choose the device, and set up the CPU for the length of a fit."""

from collections.abc import Iterator
from contextlib import contextmanager

import numba
import torch

from clearsum.errors import ClearsumError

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
    """Give torch and Numba one number of threads, and put the caller's back afterwards.

    Running out of GPU memory becomes an error that the user can act on.
    """
    of_torch, of_numba = torch.get_num_threads(), numba.get_num_threads()
    threads = min(threads or of_torch, numba.config.NUMBA_NUM_THREADS)
    numba.set_num_threads(threads)
    torch.set_num_threads(threads)
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ClearsumError(
            "the GPU ran out of memory; lower candidate_pairs, max_components or bags, train on "
            "fewer rows or features, or pass --device cpu"
        ) from error
    finally:
        numba.set_num_threads(of_numba)
        torch.set_num_threads(of_torch)
