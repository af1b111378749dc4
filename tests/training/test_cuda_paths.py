"""What can be checked of the GPU's code without one. Tests that take `device` do the rest."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from clearsum import ClearsumError
from clearsum_training import pipeline
from clearsum_training.engine import devices as hardware
from clearsum_training.engine.capture import CapturedStep
from clearsum_training.kernels import bridge
from clearsum_training.recipe import RECIPE, ByDevice
from support import TASK_OPTIONS, import_path_with, trained

aten = torch.ops.aten
# These wait for the device, or copy to it from the host.
NOT_CAPTURABLE = {
    aten._local_scalar_dense,
    aten.nonzero,
    aten.bincount,
    aten.lift_fresh,
    aten.equal,
}


# Few steps on several batches. These tests compare two ways of running a fit, and do not judge it.
SMALL_BATCHES = replace(
    RECIPE,
    engine=replace(RECIPE.engine, batch_rows=ByDevice(100, 100)),
    gates=replace(RECIPE.gates, warm_up_steps=10, penalty_growth=1.125),
)


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: it repeats a step's operators on the same memory, with the same
    constants, and without running the step's Python again."""

    def __init__(self):
        super().__init__()
        self.calls = []
        self.is_fresh = True

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator.overloadpacket not in NOT_CAPTURABLE
        if operator.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
            assert all(each is None or each.dtype != torch.bool for each in args[1])
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view:
            self.calls.append((operator, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        # Unlike a CUDA capture, recording has already run the step once.
        for operator, args, kwargs, result in () if self.is_fresh else self.calls:
            outputs = tree_leaves(operator(*args, **kwargs))
            for old, new in zip(tree_leaves(result), outputs, strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)
        self.is_fresh = False


@pytest.mark.parametrize(
    "options",
    [
        TASK_OPTIONS["multiclass"],
        TASK_OPTIONS["binary"] | {"increasing": ["months", "owner"]},
        TASK_OPTIONS["regression"]
        | {"increasing": "owner", "joint": [["income", "region", "owner"]]},
    ],
)
def test_steps_can_be_captured_and_replayed(frame, monkeypatch, options):
    monkeypatch.setattr(bridge, "NUMBA_DEVICES", set())
    options = options | {"recipe": SMALL_BATCHES}
    eager = trained(frame[:200], **options, depth=2, max_components=6, device="cpu").formula

    tapes = []

    def capture(replay):
        with Tape() as tape:
            replay._step()
        tapes.append(tape)
        return tape

    construct = CapturedStep.__init__
    monkeypatch.setattr(
        CapturedStep, "__init__", lambda self, step, _: construct(self, step, torch.device("cuda"))
    )
    monkeypatch.setattr(CapturedStep, "_warm_up", lambda self: self._step())
    monkeypatch.setattr(CapturedStep, "_capture", capture)
    replayed = trained(frame[:200], **options, depth=2, max_components=6, device="cpu").formula
    assert tapes
    assert replayed.components == eager.components
    for tables in zip(replayed.tables, eager.tables, strict=True):
        np.testing.assert_allclose(*tables, atol=1e-5)


def run_script(function, **environment):
    pytest.importorskip("triton")
    script = Path(__file__).with_name("triton_checks.py")
    environment = {
        **os.environ,
        **environment,
        "PYTHONPATH": import_path_with(script.parent.parent),
    }
    done = subprocess.run(
        [sys.executable, script, function], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_triton_kernels_agree_with_torch_in_the_interpreter():
    run_script("compare", TRITON_INTERPRET="1")


def test_the_triton_kernels_compile_for_sm_90(tmp_path):
    run_script("compile", TRITON_CACHE_DIR=str(tmp_path))


def test_auto_takes_the_gpu_only_for_large_jobs(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert hardware.choose_device("auto", 10**4).type == "cpu"
    assert hardware.choose_device("auto", 10**8).type == "cuda"
    assert hardware.choose_device("cpu", 10**8).type == "cpu"


def test_running_out_of_gpu_memory_says_what_to_lower(frame, monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(pipeline, "screen_pairs", exhaust)
    with pytest.raises(ClearsumError, match="out of memory; lower candidate_pairs"):
        trained(frame[:200], **TASK_OPTIONS["binary"])
