"""Run the training core's CUDA tests and a short benchmark, and print the table for the docs.

python benchmarks/gpu.py [--simulate]

It needs only torch, Triton, Numba, SciPy and pytest, with Clearsum not installed. Each stage is a
process with a time limit, so a fault or a hang in one loses no other's result.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from pages import table

ROOT = Path(__file__).resolve().parent.parent
TESTS = ["tests/gpu", "tests/training/test_kernels.py", "tests/training/test_solver.py"]
# The suite's own settings and fixtures need the whole product.
PYTEST = ["-m", "pytest", "--noconftest", "-p", "device_fixtures", "-o", "addopts=", "-m", "cuda"]
# A stage may also use the time that those before it left over. Together, under eight minutes.
SECONDS = {"machine": 50, "accuracy": 100, "step": 40, "large": 130, "tests": 150}

Row = list[str]


def command_for(stage: str) -> list[str]:
    if stage == "tests":
        return [sys.executable, *PYTEST, "--import-mode=importlib", "-q", "--tb=short", *TESTS]
    return [sys.executable, str(Path(__file__).with_name("gpu_jobs.py")), stage]


def run_stage(stage: str, seconds: float) -> tuple[list[Row], bool]:
    """Return its rows of the table, and whether it succeeded."""
    folders = os.pathsep.join(str(ROOT / each) for each in (".", "training", "tests"))
    options = {"cwd": ROOT, "env": os.environ | {"PYTHONPATH": folders}, "stdout": subprocess.PIPE}
    try:
        done = subprocess.run(command_for(stage), timeout=seconds, **options)
        said, trouble = done.stdout, done.returncode and f"failed with the status {done.returncode}"
    except subprocess.TimeoutExpired as error:
        said, trouble = error.stdout or b"", f"was stopped after {seconds:.0f} s"
    lines = said.decode(errors="replace").splitlines()
    print(*lines, sep="\n", file=sys.stderr)
    if stage == "tests":
        rows = [["CUDA tests", each, "All pass"] for each in lines[-1:]]
    else:
        rows = [json.loads(each) for each in lines if each.startswith('["')]
    return rows + [[f"The stage `{stage}`", trouble, ""]] * bool(trouble), not trouble


def run_stages() -> tuple[list[Row], bool]:
    rows, all_succeeded, deadline = [], True, time.monotonic()
    for stage, seconds in SECONDS.items():
        deadline += seconds
        own_rows, succeeded = run_stage(stage, deadline - time.monotonic())
        rows, all_succeeded = rows + own_rows, all_succeeded and succeeded
        if stage == "machine" and not succeeded:  # With no GPU, the tests would skip and so pass.
            break
    return rows, all_succeeded


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--simulate", action="store_true", help="rehearse, at small sizes, on a simulated GPU"
    )
    if parser.parse_args().simulate:
        os.environ["CLEARSUM_SIMULATE_GPU"] = "1"
    results, is_success = run_stages()
    print(table(["What", "Result", "Aim"], results))
    sys.exit(not is_success)
