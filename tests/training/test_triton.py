"""What can be checked of Triton's kernels without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import import_path_with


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
