"""The service's child processes."""

import asyncio

import pytest

from clearsum_service.processes import run_module

CHILD = """
import sys
from clearsum_service.processes import follow_parent
feed = follow_parent()
sys.stdout.buffer.write(feed[::-1] + sys.stdin.buffer.read())
sys.exit(3)
"""


class LoopAsOnWindows(asyncio.SelectorEventLoop):
    """BentoML picks the selector loop there, which has no way to start a process."""

    _make_subprocess_transport = asyncio.BaseEventLoop._make_subprocess_transport


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def run_child(code, feed):
        (tmp_path / "child.py").write_text(code)
        with asyncio.Runner(loop_factory=LoopAsOnWindows) as runner:
            return runner.run(run_module("child", feed=feed))

    return run_child


def test_a_child_is_fed_and_heard_on_a_loop_that_cannot_start_processes(run):
    feed = bytes(range(256)) * 4096  # More than a pipe holds.
    assert run(CHILD, feed) == (3, feed[::-1])


def test_a_child_that_ends_before_it_is_fed_gives_its_status(run):
    assert run("raise SystemExit(4)", bytes(2**20)) == (4, b"")
