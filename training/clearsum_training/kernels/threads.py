"""Share a kernel's work among the threads that PyTorch also uses.

With `parallel=True`, Numba optimises a function four times over, and so takes that much longer to
compile it. Here only one tiny loop is parallel. It calls back into Python on each thread, which
starts a plain kernel without the interpreter's lock. A pool of Python's own threads would be
simpler, but would have to fight OpenMP's for the cores, since those spin while they wait.
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar

import numba
import torch

from clearsum_training.kernels.compiling import has_lost_threads, kernel

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)
_CPU = torch.device("cpu")
_this_thread = threading.local()

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(device: torch.device = _CPU) -> int:
    """Work for a GPU is not shared, and nor is work that is already one thread's share."""
    if device.type != "cpu" or has_lost_threads() or getattr(_this_thread, "has_a_share", False):
        return 1
    return torch.get_num_threads()


def map_on_threads(
    work: Callable[[Item], Result], items: Sequence[Item], device: torch.device
) -> list[Result]:
    """For work that spends its time outside the interpreter's lock, as on large tensors."""
    threads, results = max(1, min(thread_count(device), len(items))), {}

    def run(thread: int) -> None:
        for place in range(thread, len(items), threads):
            results[place] = work(items[place])

    on_each_thread(run, threads)
    return [results[place] for place in range(len(items))]


def parallel_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function(thread, threads, ...)`. Callers leave out those first two arguments."""
    compiled = kernel(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)

    @wraps(function)
    def run(*arguments: Any) -> None:
        threads = thread_count()
        if not compiled.overloads:  # The other threads may have too small a stack for LLVM.
            compiled.compile(tuple(map(numba.typeof, (0, threads, *arguments))))
        on_each_thread(lambda thread: compiled(thread, threads, *arguments), threads)

    return run


def on_each_thread(work: Callable[[int], None], threads: int) -> None:
    """Call `work` with each number below `threads`, and raise here what any of them raises."""
    if threads == 1:
        return work(0)
    # ctypes drops what a callback raises. Only Ctrl-C can strike outside the `try`.
    errors: list[BaseException | None] = [KeyboardInterrupt()] * threads

    # Numba leaves the callback in a cycle, which must not keep the work's arrays alive.
    works = [work] * threads

    def attempt(thread: int) -> None:
        try:
            _this_thread.has_a_share = True
            works.pop()(thread)
            errors[thread] = None
        except BaseException as error:
            errors[thread] = error
        finally:
            _this_thread.has_a_share = False

    _call_on_each_thread(_Callback(attempt), threads)
    for error in filter(None, errors):
        raise error
    return None


def _call_for_each(callback: Callable[[int], None], threads: int) -> None:
    for thread in numba.prange(threads):
        callback(numba.int64(thread))


_call_on_each_thread = kernel(_call_for_each, parallel=True, nogil=True)
