"""benchmarks/gpu.py has to work the first time that somebody has a GPU to run it on."""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
# What an install of the whole product has beyond the training core.
ABSENT = ["onnx", "onnxruntime", "pydantic", "pyarrow", "pandas", "sklearn", "yaml", "hypothesis"]


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return lambda name: SimpleNamespace(**runpy.run_path(str(BENCHMARKS / name)))


def stages_that_run(command, monkeypatch, seconds, **programs):
    own = command.run_stages.__globals__
    monkeypatch.setitem(own, "SECONDS", dict.fromkeys(programs, seconds))
    monkeypatch.setitem(own, "command_for", lambda stage: [sys.executable, "-c", programs[stage]])
    return command.run_stages()


def test_each_job_gives_its_rows(simulation, unchecked, load, capsys):
    jobs = load("gpu_jobs.py")
    machine, accuracy, step, large = (
        list(each(jobs.REHEARSAL)) for each in (jobs.machine, jobs.accuracy, jobs.step, jobs.large)
    )
    assert "a simulated GPU" in machine[0][1] and capsys.readouterr().out == ""  # No warning.
    ratios = [float(result.split(",")[0]) for _, result, _ in accuracy]
    assert ratios == pytest.approx([1, 1, 1], abs=0.01)
    assert "10 components" in step[0][0] and simulation.replays
    assert "1,200 × 7" in large[0][0] and float(large[2][1].split(",")[0]) < 0.69


def test_a_stage_that_fails_loses_no_row_of_another(load, monkeypatch):
    rows, succeeded = stages_that_run(
        load("gpu.py"),
        monkeypatch,
        seconds=60,
        step="""print('["a", "1", ""]'); print("noise"); raise SystemExit(3)""",
        tests="print('..'); print('2 passed')",
    )
    assert not succeeded
    assert [row[1] for row in rows] == ["1", "failed with the status 3", "2 passed"]


def test_nothing_follows_a_gpu_that_hangs(load, monkeypatch):
    command, hang = load("gpu.py"), "import time; time.sleep(60)"
    assert sum(command.SECONDS.values()) < 8 * 60
    (row,), succeeded = stages_that_run(command, monkeypatch, 0.2, machine=hang, tests="print(1)")
    assert not succeeded and "was stopped" in row[1]


def test_the_tests_and_jobs_need_only_the_training_core(load, monkeypatch):
    command = load("gpu.py")
    arguments = [*command.command_for("tests")[3:], "--collect-only"]
    program = f"""
import os, runpy, sys
sys.modules.update(dict.fromkeys({ABSENT}))
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
import pytest
status = pytest.main({arguments})
runpy.run_path("benchmarks/gpu_jobs.py")
sys.exit(status)
"""
    (row,), succeeded = stages_that_run(command, monkeypatch, 300, tests=program)
    assert succeeded and re.match(r"[1-9]\d+/\d+ tests collected", row[1])
