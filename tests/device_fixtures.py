"""The fixtures that give a test its device. They need only the training core.

With CLEARSUM_SIMULATE_GPU=1, the tests that need a GPU take the simulated one instead of skipping.
"""

import os
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec

import pytest
import torch

from clearsum_training import running
from clearsum_training.kernels.gpu_paths import GpuPaths, using
from simulated_gpu import simulated_gpu

CUDA = pytest.param("cuda", marks=pytest.mark.cuda)
FAST_PATHS = GpuPaths(triton=find_spec("triton") is not None, graphs=True)


@contextmanager
def _device(name):
    is_simulated = name == "simulated" or (name == "cuda" and "CLEARSUM_SIMULATE_GPU" in os.environ)
    if is_simulated:
        pytest.importorskip("triton")
    elif name == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    # Outside a whole fit, no check has switched the fast paths on.
    with simulated_gpu() if is_simulated else nullcontext(), using(FAST_PATHS):
        yield torch.device("cpu" if name == "cpu" else "cuda")


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    with _device(request.param) as chosen:
        yield chosen


@pytest.fixture(params=["simulated", CUDA])
def gpu(request):
    with _device(request.param) as chosen:
        yield chosen


@pytest.fixture
def simulation():
    pytest.importorskip("triton")
    with simulated_gpu() as simulated:
        yield simulated


@pytest.fixture
def unchecked(monkeypatch):
    """Skip the check before each fit, which has tests of its own and is slow to simulate."""
    monkeypatch.setattr(running, "check_gpu", lambda *_: FAST_PATHS)
