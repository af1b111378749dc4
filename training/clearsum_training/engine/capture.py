"""Run a training step again and again; on CUDA, as a captured graph."""

from collections.abc import Callable

import torch

# These compile the kernels and let the libraries allocate, which a capture must not see.
EAGER_RUNS = 2


class CapturedStep:
    """`step` must keep all its state in tensors that it changes in place, and never wait for the
    device. When those tensors are replaced, as by pruning, make a new `CapturedStep`."""

    def __init__(self, step: Callable[[], None], device: torch.device) -> None:
        self._step = step
        self._on_cuda = device.type == "cuda"
        self._runs = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if not self._on_cuda:
            self._step()
        elif self._runs < EAGER_RUNS:
            self._runs += 1
            self._warm_up()
        else:
            self._graph = self._graph or self._capture()
            self._graph.replay()

    def _warm_up(self) -> None:
        side_stream = torch.cuda.Stream()
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            self._step()
        torch.cuda.current_stream().wait_stream(side_stream)

    def _capture(self) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):  # Records the step without running it.
            self._step()
        return graph
