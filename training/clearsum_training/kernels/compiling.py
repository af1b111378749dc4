"""Compile the CPU's kernels so that they also work in a read-only install and after a fork."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

_has_lost_threads = False


def has_lost_threads() -> bool:
    """A process forked after a fit has OpenMP's record of its threads, but not the threads.

    There, PyTorch would wait for them for ever, and Numba's parallel loops would kill the process.
    """
    return _has_lost_threads


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """`njit`, with its result kept on disk if there is anywhere to keep it."""
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Numba may write neither beside the source nor in the user's home.
        return numba.njit(**options)(function)


def _note_fork() -> None:
    global _has_lost_threads
    with suppress(ValueError):  # Numba has not started its threads.
        _has_lost_threads = bool(numba.threading_layer())


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_note_fork)
