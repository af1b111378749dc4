"""Scoring with the device cuda: all of it on the GPU, or an error that says why not."""

from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch

import clearsum
from clearsum.scoring import session

CUDA = "CUDAExecutionProvider"


@pytest.fixture
def pretended(monkeypatch):
    """The CUDA provider starts only after its libraries are loaded, and then takes no node."""
    if CUDA not in onnxruntime.get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    machine = SimpleNamespace(has_libraries=True, is_loaded=False)

    def preload_dlls():
        machine.is_loaded = machine.has_libraries
        if not machine.has_libraries:
            print("Failed to load libcublas.so.13: no such file\nPlease follow the guide")

    class Runtime(onnxruntime.InferenceSession):
        def __init__(self, content, options, **_):
            self.starts = machine.is_loaded
            super().__init__(content, options, providers=["CPUExecutionProvider"])

        def get_providers(self):
            return [CUDA] * self.starts + super().get_providers()

    monkeypatch.setattr(onnxruntime, "preload_dlls", preload_dlls)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Runtime)
    session._load_cuda_libraries.cache_clear()
    yield machine
    session._load_cuda_libraries.cache_clear()


def test_an_operator_that_would_run_on_the_cpu_is_named(pretended, claims_path):
    with pytest.raises(clearsum.ClearsumError, match=r"would run .*Gather.* on the CPU"):
        clearsum.load(claims_path, "cuda")


def test_a_missing_library_is_named_with_its_extra(pretended, claims_path, capsys):
    pretended.has_libraries = False
    with pytest.raises(clearsum.ClearsumError, match=r"clearsum\[cuda\] .*libcublas.* file\)$"):
        clearsum.load(claims_path, "cuda")
    assert capsys.readouterr().out == ""


def test_the_cpu_loads_no_library_of_cuda(pretended, claims_path):
    clearsum.load(claims_path)
    assert not pretended.is_loaded


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_cuda_without_a_gpu_fails_loudly(claims_path):
    with pytest.raises(clearsum.ClearsumError, match="the device cuda"):
        clearsum.load(claims_path, device="cuda")


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_agrees_with_the_cpu(model_path, frame):
    on_gpu, on_cpu = (clearsum.load(model_path, each).explain(frame) for each in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu.contributions, on_cpu.contributions, rtol=0, atol=1e-12)
