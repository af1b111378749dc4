"""Run a training step again and again; on CUDA, as a captured graph."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

# These compile the kernels and let the libraries allocate, which a capture must not see.
EAGER_RUNS = 2


class CapturedStep:
    """Always pass the same `step`. It must keep all its state in tensors that it changes in place,
    and never wait for the device. When those tensors are replaced, as by pruning, make a new
    `CapturedStep`.

    The step is not stored, since its owner would then be in a cycle with this object, and would
    hold on to the device's memory until Python next looked for cycles.
    """

    def __init__(self, uses_graph: bool) -> None:
        self._uses_graph = uses_graph
        self._runs = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, step: Callable[[], None]) -> None:
        if not self._uses_graph:
            step()
        elif self._runs < EAGER_RUNS:
            self._runs += 1
            with _on_side_stream():
                step()
        else:
            self._graph = self._graph or _capture(step)
            self._graph.replay()


def _capture(step: Callable[[], None]) -> torch.cuda.CUDAGraph:
    """Record the step without running it. Other threads may go on using the GPU meanwhile."""
    graph = torch.cuda.CUDAGraph()
    # A capture that fails does not go back to the earlier stream, but `_on_side_stream` does.
    with (
        _without_collecting(),
        _on_side_stream() as stream,
        torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
    ):
        step()
    return graph


@contextmanager
def _on_side_stream() -> Iterator[torch.cuda.Stream]:
    stream = _side_stream(torch.cuda.current_device())
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        yield stream
    torch.cuda.current_stream().wait_stream(stream)


@cache
def _side_stream(device: int) -> torch.cuda.Stream:
    """Only one, since cuBLAS keeps a workspace for each stream until the process ends."""
    return torch.cuda.Stream(device)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Freeing any other graph, such as a dead one of the caller's, would abort a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
