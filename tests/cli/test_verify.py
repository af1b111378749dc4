"""`clearsum verify`, on honest and on doctored files."""

import json
import re
from dataclasses import replace
from itertools import product

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clearsum
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.format import figures
from clearsum.format.finishing import BrokenPromiseError
from clearsum.format.model_file import parse, serialize
from clearsum.format.proof import Check, prove
from support import finished, metadata_for

FEATURES = (
    NumericFeature(
        name="income", knots=(0, 1, 2, 4), pair_knots=(0, 2, 4), special=(-9,), monotone=1
    ),
    NumericFeature(name="debt", knots=(0, 1), pair_knots=(0, 1), special=(-7,)),
    CategoricalFeature(name="region", levels=("north", "south"), pair_levels=2),
)


def honest():
    """The main effect gains 1 for each unit of income, and each pair takes at most 0.4 of that."""
    main = np.array([0, 1, 2, 4, 9, -9.0])
    pair = np.outer([0, -0.8, -1.6, 5, 5], [1, 0, -1, 1])
    tables = (main, np.zeros(4), np.zeros(4), pair, pair.copy())
    components = ((0,), (1,), (2,), (0, 1), (0, 2))
    return Formula(FEATURES, components, tuple(each[..., None] for each in tables), np.zeros(1))


@pytest.fixture
def verify(cli, tmp_path, monkeypatch):
    """These tables are made by hand, and have no figures. tests/editing checks those."""
    monkeypatch.setattr(figures, "check_figures", lambda _: Check("figures"))

    def run(model, change=lambda proto: None, hierarchy="strong"):
        proto = onnx.load_from_string(serialize(model, metadata_for(model, hierarchy)))
        change(proto)
        onnx.save(proto, tmp_path / "model.onnx")
        return cli("verify", tmp_path / "model.onnx")[:2]

    return run


def test_pairs_may_fall_while_the_score_rises(verify):
    status, output = verify(honest())
    assert status == 0
    assert "ok      monotonicity: increasing in 'income'" in output


def test_a_fall_in_one_rare_cell_is_found_with_a_true_counter_example(verify, tmp_path):
    model = honest()
    model.tables[3][2, 2] = 0.8 - 1.2 - 1e-9  # Only with debt's code, and with the worst region.
    status, output = verify(model)
    assert status == 1
    higher, record = re.search(r"goes to (\S+) in (\{.*\})", output).groups()
    record = json.loads(record)
    assert record["debt"] == -7
    scores = (
        clearsum.load(tmp_path / "model.onnx")
        .explain([record, record | {"income": float(higher)}])
        .score
    )
    assert scores[1] < scores[0]
    with pytest.raises(BrokenPromiseError, match="monotonicity"):
        finished(model)


@given(st.integers(0, 10**6), st.sampled_from([1, -1]))
def test_the_proof_agrees_with_trying_every_slot(seed, direction):
    random, base = np.random.default_rng(seed), honest()
    tables = [
        base.tables[0],
        *(each + random.normal(0, 0.12, each.shape) for each in base.tables[1:]),
    ]
    features = (replace(FEATURES[0], monotone=direction), *FEATURES[1:])
    model = replace(base, features=features, tables=tuple(direction * each for each in tables))
    rows = np.array(
        list(product(FEATURES[0].knots, *(each.axis().slot_values() for each in FEATURES[1:])))
    )
    gains = direction * np.diff(model.contributions(rows).sum(1).reshape(4, -1), axis=0)
    assert bool(prove(parse(serialize(model, metadata_for(model))))[-1].failure) == (
        gains.min() < 0
    )


def test_a_falling_main_effect_fails_even_if_pairs_make_up_for_it(verify):
    model = honest()
    model.tables[0][:4] *= -1
    model.tables[3][:3] = np.array([0, 20, 40])[:, None, None]
    status, output = verify(model)
    assert (status, "the main effect falls" in output) == (1, True)


@pytest.mark.parametrize(("hierarchy", "status"), [("strong", 1), ("weak", 0)])
def test_a_pair_without_its_main_effect(verify, hierarchy, status):
    model = honest()
    kept = [0, 2, 3, 4]
    model = replace(
        model,
        components=tuple(model.components[each] for each in kept),
        tables=tuple(model.tables[each] for each in kept),
    )
    result = verify(model, hierarchy=hierarchy)
    assert result[0] == status
    assert ("'income & debt' has no main effect for 'debt'" in result[1]) == bool(status)


def test_a_graph_that_does_not_add_up(verify):
    def multiply(proto):
        next(node for node in proto.graph.node if node.output == ["score"]).op_type = "Mul"

    status, output = verify(honest(), multiply)
    assert status == 1
    assert re.search(r"FAILED  additivity.*\n.*the graph gives .* in the score", output)


def test_a_graph_changed_where_no_probe_would_look(verify):
    def lower_the_clip(proto):
        clip = next(node for node in proto.graph.node if node.op_type == "Clip")
        bound = next(each for each in proto.graph.initializer if each.name == clip.input[2])
        bound.CopyFrom(onnx.numpy_helper.from_array(np.array(1e200), bound.name))

    status, output = verify(honest(), lower_the_clip)
    assert (status, "not the one that the tables" in output) == (1, True)


def test_flags_constrain_a_model_that_verifies(cli, frame, tmp_path):
    frame.drop(columns=["approved", "grade"]).to_csv(tmp_path / "data.csv", index=False)
    flags = [
        "--increasing=owner",
        "--decreasing=region",
        "--order=region=North,south,east",
        "--decreasing=months",
    ]
    model = tmp_path / "model.onnx"
    status, output, error = cli(
        "train",
        tmp_path / "data.csv",
        "--target=amount",
        "--special=months=-9,-7",
        "--threads=1",
        "--out",
        model,
        *flags,
    )
    assert (status, "Increasing in: owner" in output) == (0, True)
    assert "warning: 'months' is declared decreasing" in error
    status, output, _ = cli("verify", model)
    assert (status, output.count("ok      monotonicity")) == (0, 3)
