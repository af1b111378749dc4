"""A process that is forked while another thread is at work inherits no lock that stays held."""

import multiprocessing
import threading
import time
from contextlib import contextmanager

import pytest

import clearsum
from clearsum.caching import cached_property
from clearsum.compiled import machine_code
from clearsum.display.plot import styled
from clearsum.scoring.attribution import Attributor

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


@contextmanager
def beside(work):
    (thread := threading.Thread(target=work)).start()
    yield
    thread.join()


def finishes_in_a_fork(work):
    (child := multiprocessing.get_context("fork").Process(target=work)).start()
    child.join(20)
    status = child.exitcode
    child.kill()
    return status == 0


def test_a_child_explains_while_its_parents_thread_does(model_folder, frame, monkeypatch):
    model, attribute = clearsum.load(model_folder / "binary.onnx"), Attributor.attribute
    inside, forked = threading.Event(), threading.Event()

    def pausing_once(*arguments):
        if not inside.is_set():
            inside.set()
            forked.wait()
        return attribute(*arguments)

    def explain():
        assert len(model.explain(frame[:5]).reasons) == 5

    monkeypatch.setattr(Attributor, "attribute", pausing_once)
    with beside(explain):
        inside.wait()
        finished = finishes_in_a_fork(explain)
        forked.set()
    assert finished


def test_a_child_draws_while_its_parents_thread_does():
    inside = threading.Event()

    def draw():
        with styled():
            inside.set()
            time.sleep(0.3)

    with beside(draw):
        inside.wait()
        assert finishes_in_a_fork(draw)


def test_a_child_compiles_while_its_parents_thread_does(monkeypatch):
    inside, compile_text = threading.Event(), machine_code._compile

    def slowly(text):
        inside.set()
        time.sleep(0.3)
        return compile_text(text)

    def compile_nothing():
        machine_code.CompiledFunction(lambda code: None, {})

    monkeypatch.setattr(machine_code, "_compile", slowly)
    with beside(compile_nothing):
        inside.wait()
        assert finishes_in_a_fork(compile_nothing)


def test_a_property_is_worked_out_once_for_each_instance():
    class Holder:
        @cached_property
        def value(self):
            """A new list."""
            return []

    first, second = Holder(), Holder()
    assert first.value is first.value is not second.value
    assert Holder.value.__doc__ == "A new list."
