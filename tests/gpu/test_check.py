"""The check before a fit on a GPU, and where the fit goes when something there is broken."""

import numpy as np
import pytest
import torch

from clearsum.errors import ClearsumError
from clearsum_training import pipeline, running
from clearsum_training.engine import devices
from clearsum_training.gpu_check import check_gpu
from clearsum_training.kernels import table_read
from clearsum_training.kernels.gpu_paths import GpuPaths, in_use
from clearsum_training.specification import FitOptions, Structure, Validation
from core_fits import fitted, planted
from device_fixtures import FAST_PATHS
from simulated_gpu import Graph

SMALL = planted("binary", rows=400, validation=Validation("file"))


@pytest.fixture(autouse=True)
def any_job_is_large(monkeypatch):
    monkeypatch.setattr(devices, "SMALLEST_GPU_JOB", 1)


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def paths_of_a_fit(monkeypatch, wanted):
    """Return the device and the fast paths that a fit is given, and the warnings."""
    monkeypatch.setattr(running, "fit", lambda _, __, device, ___: (device.type, in_use()))
    warnings = []
    return *fitted(SMALL, wanted, warn=warnings.append, bags=2), warnings


@pytest.mark.parametrize(
    "given",
    [planted("multiclass"), planted("binary", structure=Structure(frozenset({(0, 1, 2)})))],
    ids=["classes", "joint"],
)
def test_a_sound_gpu_passes_and_leaves_the_seed_alone(gpu, given):
    before = torch.get_rng_state()
    assert check_gpu(given, FitOptions(), gpu, warn=pytest.fail) == FAST_PATHS
    assert torch.equal(torch.get_rng_state(), before)


def test_with_no_c_compiler_torch_reads_the_tables(gpu, monkeypatch):
    error = RuntimeError("Failed to find C compiler.\nPlease specify via CC")
    monkeypatch.setattr(table_read, "read_with_triton", raising(error))
    device, paths, (warning,) = paths_of_a_fit(monkeypatch, "cuda")
    assert (device, paths) == ("cuda", GpuPaths(graphs=True))
    assert "Triton's kernels cannot be used" in warning and "find C compiler.)" in warning


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_a_kernel_that_disagrees_is_not_used(simulation, monkeypatch, factor):
    add = table_read.add_with_triton
    monkeypatch.setattr(table_read, "add_with_triton", lambda *given: factor * add(*given))
    device, paths, (warning,) = paths_of_a_fit(monkeypatch, "auto")
    assert (device, paths) == ("cuda", GpuPaths(graphs=True))
    assert "a table's gradient is off by" in warning


def test_a_replay_that_disagrees_is_not_used(simulation, monkeypatch):
    monkeypatch.setattr(Graph, "replay", lambda graph: None)
    device, paths, (warning,) = paths_of_a_fit(monkeypatch, "cuda")
    assert (device, paths) == ("cuda", GpuPaths(triton=True))
    assert "CUDA graphs cannot be used on this GPU (a replayed step is off by" in warning


def test_when_torch_fails_too_only_auto_takes_the_cpu(simulation, monkeypatch):
    for name in ("read_with_triton", "read_with_torch"):
        monkeypatch.setattr(table_read, name, raising(RuntimeError("no kernel image")))
    trouble = "the GPU failed its check (RuntimeError: no kernel image)"
    device, _, warnings = paths_of_a_fit(monkeypatch, "auto")
    assert (device, warnings) == ("cpu", [f"{trouble}, so the fit runs on the CPU"])
    with pytest.raises(ClearsumError, match=r"no kernel image\); pass --device cpu"):
        paths_of_a_fit(monkeypatch, "cuda")


@pytest.mark.parametrize(
    ("error", "warned", "raised"),
    [
        (torch.OutOfMemoryError(), "ran out of memory", "out of memory; lower candidate_pairs"),
        (RuntimeError("illegal access"), "failed on the GPU", "illegal access"),
    ],
)
def test_after_a_fault_midway_auto_gives_the_cpus_own_fit(
    simulation, unchecked, monkeypatch, error, warned, raised
):
    screen = pipeline.screen_pairs

    def fail_on_the_gpu(start, *others):
        return (raising(error) if start.tables.is_cuda else screen)(start, *others)

    monkeypatch.setattr(pipeline, "screen_pairs", fail_on_the_gpu)
    warnings = []
    results = fitted(SMALL, "auto", warn=warnings.append), fitted(SMALL, "cpu")
    np.testing.assert_array_equal(*(each.draft.scores(SMALL.values) for each in results))
    assert len(warnings) == 1 and warned in warnings[0]
    with pytest.raises((ClearsumError, RuntimeError), match=raised):
        fitted(SMALL, "cuda")


def test_bad_input_is_not_tried_again_on_the_cpu(simulation, unchecked):
    given = planted("regression", own=lambda scores, target: (scores - target).square().mean())
    with pytest.raises(ClearsumError, match="one value for each row"):
        fitted(given, "auto")


def test_tf32_is_off_for_the_fit_alone(gpu, unchecked, monkeypatch):
    products = torch.backends.cuda.matmul
    monkeypatch.setattr(running, "fit", lambda *_: products.fp32_precision)
    before, products.fp32_precision = products.fp32_precision, "tf32"
    try:
        assert (fitted(SMALL, "cuda"), products.fp32_precision) == ("ieee", "tf32")
    finally:
        products.fp32_precision = before


def test_auto_takes_the_gpu_only_for_large_jobs(simulation, monkeypatch):
    monkeypatch.setattr(devices, "SMALLEST_GPU_JOB", 1000)
    cases = [("auto", 999), ("auto", 1000), ("cpu", 1000), ("cuda", 1)]
    assert [devices.choose_device(*each).type for each in cases] == ["cpu", "cuda", "cpu", "cuda"]
