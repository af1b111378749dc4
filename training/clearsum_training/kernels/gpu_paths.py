"""Which of the GPU's fast paths are in use. Each has a plain path to stand in for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class GpuPaths:
    """`triton` is for reading tables, and `graphs` for replaying the gated fit's steps."""

    triton: bool = False
    graphs: bool = False


# For the whole process, since CUDA's backward passes run on a thread of PyTorch's own.
_in_use = GpuPaths()


def in_use() -> GpuPaths:
    return _in_use


@contextmanager
def using(paths: GpuPaths) -> Iterator[None]:
    global _in_use
    before, _in_use = _in_use, paths
    try:
        yield
    finally:
        _in_use = before
