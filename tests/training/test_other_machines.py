"""Fits with nowhere for Numba to write, after a fork, and beside a GPU that does not work."""

import inspect
import multiprocessing
import subprocess
import sys

import numpy as np
import pytest
import torch

from clearsum_training import AdditiveRegressor, running
from clearsum_training.engine import devices
from clearsum_training.engine.devices import computing_with
from clearsum_training.gpu_check import UnusableGpu
from clearsum_training.kernels.compiling import kernel
from core_fits import fitted, planted
from support import uniform_frame

# Permissions would not stop root, so Numba is told that each folder it tries is read-only.
NOWHERE_TO_WRITE = """
import importlib, pkgutil
from numba.core import caching

def refuse(locator):
    raise PermissionError("Read-only file system")

caching._CacheLocator.ensure_cache_path = refuse
from clearsum_training import kernels, running
for module in pkgutil.iter_modules(kernels.__path__):
    if "triton" not in module.name:
        importlib.import_module(f"{kernels.__name__}.{module.name}")
print(kernels.compiling.kernel(double)(21))
"""


def double(value):
    return 2 * value


def test_kernels_are_kept_on_disk_if_they_can_be():
    assert kernel(double).stats.cache_path


def test_the_fit_is_imported_and_compiles_with_nowhere_to_keep_its_kernels(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(inspect.getsource(double) + NOWHERE_TO_WRITE)
    assert subprocess.check_output([sys.executable, script], text=True) == "42\n"


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.skipif(torch.cuda.is_available(), reason="there, autograd itself refuses a fork")
def test_a_process_forked_after_a_fit_can_fit_too():
    given = planted("binary", rows=400)

    def scores():
        with computing_with(2):
            torch.ones(10**6).exp()  # Large enough for PyTorch to use its threads.
        return fitted(given, "cpu").draft.scores(given.values)

    expected = scores()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(scores(), expected)
    )
    child.start()
    child.join(300)
    status = child.exitcode
    child.kill()
    assert status == 0


def test_users_hear_of_a_gpu_that_cannot_be_used(cli, tmp_path, monkeypatch):
    def refuse(*_):
        raise UnusableGpu("the GPU failed its check")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: None)
    monkeypatch.setattr(devices, "SMALLEST_GPU_JOB", 1)
    monkeypatch.setattr(running, "check_gpu", refuse)
    data = uniform_frame(np.random.default_rng(0), 60, "x").eval("y = x * x")
    data.to_csv(path := tmp_path / "data.csv", index=False)
    command = "train", path, "--target", "y", "--out", tmp_path / "model.onnx"
    status, _, said = cli(*command, "--device", "cuda")
    assert status == 2 and "error: the GPU failed its check; pass --device cpu" in said
    status, _, said = cli(*command)
    assert status == 0 and "warning: the GPU failed its check, so the fit runs on the CPU" in said
    with pytest.warns(UserWarning) as caught:
        AdditiveRegressor().fit(data[["x"]], data.y)
    assert "so the fit runs on the CPU" in str(caught[0].message)
