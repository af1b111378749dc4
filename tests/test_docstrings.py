"""Notebooks show docstrings, so those of the public classes must be complete and true."""

import doctest
import inspect
import re

import pytest

from clearsum_training import AdditiveClassifier, AdditiveRegressor
from clearsum_training.layers import Calibration, HierarchicalLattice

# The classes that users construct. A `Model` and an `Explanation` are made for them.
CLASSES = [AdditiveClassifier, AdditiveRegressor, Calibration, HierarchicalLattice]
CALLABLES = [
    *CLASSES,
    AdditiveClassifier.fit,
    AdditiveRegressor.fit,
    Calibration.uniform,
    Calibration.from_quantiles,
]


def described_parameters(docstring):
    """Return the names that have an entry, with some text under it, in the Parameters section."""
    section = docstring.split("Parameters\n----------\n")[1].split("\n\n")[0]
    entries = re.findall(r"^(\w[\w, ]*) : .*\n    \S", section, re.M)
    return [name for entry in entries for name in entry.split(", ")]


@pytest.mark.parametrize("public", CALLABLES, ids=lambda each: each.__qualname__)
def test_every_parameter_is_described_in_order(public):
    parameters = [name for name in inspect.signature(public).parameters if name != "self"]
    assert described_parameters(inspect.getdoc(public)) == parameters


@pytest.mark.parametrize("public", CLASSES)
def test_every_public_method_of_ours_has_a_docstring(public):
    methods = [
        method
        for name, method in inspect.getmembers(public, inspect.isroutine)
        if not name.startswith("_") and method.__module__.startswith("clearsum")
    ]
    assert methods
    assert [method.__name__ for method in methods if not method.__doc__] == []


@pytest.mark.parametrize("public", CLASSES)
def test_the_example_runs_as_shown(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted and not failed
