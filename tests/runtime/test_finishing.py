"""The one path from tables to a model file, and the frozen builder of each format version."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clearsum.core.formula import ROWS_IN_CACHE
from clearsum.format import model_file
from clearsum.format.finishing import BrokenPromiseError
from clearsum.format.metadata import Detail, Evidence
from clearsum.format.model_file import FORMAT_VERSION, GRAPH_BUILDERS, read_model_file
from clearsum.format.probes import probe_rows
from clearsum.format.proof import prove
from support import ROOT, finished, random_formula


@given(st.integers(0, 2**32))
def test_finishing_centres_the_tables_and_changes_no_score(seed):
    draft = random_formula(np.random.default_rng(seed))
    file, rows = finished(draft), probe_rows(draft.features)
    np.testing.assert_allclose(file.formula.scores(rows), draft.scores(rows), atol=1e-9)
    for feature, table in zip(file.formula.features, file.formula.tables, strict=False):
        assert np.array(file.metadata.shares[feature.name]) @ table == pytest.approx(0, abs=1e-12)


def test_a_formula_gives_a_row_one_score_however_many_rows_come_with_it():
    formula = random_formula(np.random.default_rng(0), outputs=3)
    rows = probe_rows(formula.features)
    copies = ROWS_IN_CACHE // len(rows) + 2
    scores = formula.scores(np.tile(rows[1:], (copies, 1)))
    assert (scores == np.tile(formula.scores(rows[1:]), (copies, 1))).all()


def test_finishing_drops_unused_features_and_describes_the_tables_that_it_is_given():
    whole = random_formula(np.random.default_rng(0), pairs=0)
    draft = replace(whole, components=((1,), (3,)), tables=whole.tables[1::2])
    doubled = replace(draft, tables=(draft.tables[0], 2 * draft.tables[1]))
    first, second = (finished(each, whole).metadata for each in (draft, doubled))
    assert [feature.name for feature in first.features] == ["x1", "x3"]
    importances = [[each.importance for each in own.components] for own in (first, second)]
    assert np.divide(importances[1], importances[0]) == pytest.approx([1, 2])
    assert first.baseline.scores != second.baseline.scores


def test_evidence_and_standard_errors_follow_their_components_into_the_file():
    whole = random_formula(np.random.default_rng(0), outputs=3, pairs=0)
    draft = replace(whole, components=((1,), (3,)), tables=whole.tables[1::2])
    errors = np.random.default_rng(0).lognormal(0, 5, draft.tables[1].shape)
    detail = [Detail(kind="spike", at=(at,)) for at in (7.0, "7", None)]
    evidence = Evidence(z=9.5, needed=3.1, kept_for="evidence", detail=detail)
    file = finished(draft, whole, standard_errors={(3,): errors}, evidence={(3,): evidence})
    assert [each.evidence for each in file.metadata.components] == [None, evidence]
    assert list(file.metadata.standard_errors) == ["x3"]
    assert file.metadata.standard_errors["x3"] == pytest.approx(errors.ravel(), rel=5e-4)
    assert b"spreads" not in file.content


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda errors: errors[1:], "do not match the main effects"),
        (lambda errors: -errors, "greater than or equal to 0"),
        (lambda errors: errors * np.nan, "finite"),
    ],
)
def test_unusable_standard_errors_never_become_a_file(change, message):
    draft = random_formula(np.random.default_rng(0))
    with pytest.raises(ValueError, match=message):
        finished(draft, standard_errors={(0,): change(np.ones_like(draft.tables[0]))})


def test_a_graph_that_differs_from_the_tables_never_becomes_a_file(monkeypatch):
    build = GRAPH_BUILDERS[FORMAT_VERSION]

    def build_wrongly(formula, *rest):
        wrong = [table.copy() for table in formula.tables]
        wrong[1][-1] += 1e-9  # The slot for missing values.
        return build(replace(formula, tables=wrong), *rest)

    monkeypatch.setitem(GRAPH_BUILDERS, FORMAT_VERSION, build_wrongly)
    with pytest.raises(BrokenPromiseError, match="in 'x1'"):
        finished(random_formula(np.random.default_rng(0)))


def test_a_new_format_version_leaves_stored_models_provable(monkeypatch):
    following = FORMAT_VERSION + 1

    def build_following(*arguments):
        graph = GRAPH_BUILDERS[1](*arguments)
        graph.name = "another graph"
        return graph

    monkeypatch.setitem(GRAPH_BUILDERS, following, build_following)
    monkeypatch.setattr(model_file, "FORMAT_VERSION", following)
    new = finished(random_formula(np.random.default_rng(0)))
    stored = read_model_file(ROOT / "tests/fixtures/format-1/binary.onnx")
    assert (new.format_version, stored.format_version) == (following, 1)
    assert not any(check.failure for check in prove(stored))
    # Each version is held to its own graph.
    assert any(check.failure for check in prove(replace(stored, format_version=following)))


def test_a_model_is_finished_and_written_without_torch(tmp_path):
    script = """
import sys
sys.modules["torch"] = sys.modules["numba"] = None
from dataclasses import fields, replace
from pathlib import Path
import numpy as np
from clearsum.format.finishing import Declaration, Population, finish
from clearsum.format.model_file import read_model_file, write_model_file
from clearsum.format.probes import probe_rows

old = read_model_file(Path(sys.argv[1]))
rows = probe_rows(old.formula.features)
shares = [np.array(each) for each in old.metadata.shares.values()]
population = Population(shares, rows, np.ones(len(rows)), np.zeros(len(rows)))
known = vars(old.metadata) | {"evidence": {}, "stand_ins": None}
declared = {each.name: known[each.name] for each in fields(Declaration)}
draft = replace(old.formula, tables=tuple(table + 1 for table in old.formula.tables))
write_model_file(finish(draft, population, Declaration(**declared)), Path(sys.argv[2]))
"""
    paths = ROOT / "tests/fixtures/format-1/binary.onnx", tmp_path / "new.onnx"
    subprocess.run([sys.executable, "-c", script, *paths], check=True)
    old, new = (read_model_file(path).formula for path in paths)
    assert new.intercept == pytest.approx(old.intercept + len(old.tables))
