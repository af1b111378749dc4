"""Fits where Numba has nowhere to write, and where OpenMP's threads are gone."""

import multiprocessing

import numpy as np
import pytest
import torch
from numba import prange
from numba.core import caching

from clearsum_training.engine.devices import computing_with
from clearsum_training.kernels.compiling import kernel, parallel_kernel
from core_fits import fitted, planted


def double(values):
    for place in prange(len(values)):
        values[place] *= 2


def test_a_kernel_compiles_with_nowhere_to_keep_it(monkeypatch):
    def refuse(locator):
        raise PermissionError("Read-only file system")

    assert kernel(double).stats.cache_path
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    parallel_kernel(double)
    kernel(double)(values := np.ones(3))
    assert values.tolist() == [2, 2, 2]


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
