"""Properties of the ONNX graph, on random models with awkward knots."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.format.model_file import GRAPH_BUILDERS, parse, serialize
from clearsum.format.probes import probe_rows
from clearsum.format.v2.graph import build_graph
from clearsum.scoring.session import Session
from support import metadata_for, random_formula

MODELS = st.builds(
    lambda seed, outputs, pairs: random_formula(np.random.default_rng(seed), outputs, pairs=pairs),
    st.integers(0, 2**32),
    st.sampled_from([1, 3]),
    st.integers(0, 6),
)


def run(model, rows):
    score = np.empty((len(rows), len(model.intercept)))
    contributions = np.empty((len(rows), len(model.components), len(model.intercept)))
    session = Session(serialize(model, metadata_for(model)))
    session.run({"features": rows}, {"score": score, "contributions": contributions})
    return score, contributions


@given(MODELS)
def test_the_graph_equals_the_tables_and_adds_up(model):
    rows = probe_rows(model.features)
    score, contributions = run(model, rows)
    largest = np.abs(contributions).max()
    np.testing.assert_allclose(
        contributions, model.contributions(rows), rtol=0, atol=1e-13 * largest
    )
    np.testing.assert_allclose(
        model.intercept + contributions.sum(1), score, rtol=0, atol=1e-12 * largest
    )


@given(MODELS, st.lists(st.floats(allow_infinity=False), min_size=1, max_size=50))
def test_any_float_is_placed_as_the_tables_place_it(model, numbers):
    rows = np.repeat(np.array(numbers)[:, None], len(model.features), axis=1)
    is_category = [feature.kind == "categorical" for feature in model.features]
    rows[:, is_category] = np.floor(rows[:, is_category])
    rows[np.abs(rows) < np.finfo(float).tiny] = 0
    np.testing.assert_allclose(run(model, rows)[1], model.contributions(rows), rtol=0, atol=1e-12)


@given(MODELS, st.integers(0, 2000), st.integers(1, 40))
def test_a_row_has_the_same_bits_in_any_batch(model, first, length):
    rows = probe_rows(model.features)
    part = slice(first, first + length)
    for whole, alone in zip(run(model, rows), run(model, rows[part]), strict=True):
        assert whole[part].tobytes() == alone.tobytes()


@given(MODELS)
def test_a_file_gives_back_its_model(model):
    read = parse(serialize(model, metadata_for(model))).formula
    assert (read.features, read.components) == (model.features, model.components)
    assert all(map(np.array_equal, read.tables, model.tables))


def test_the_number_of_nodes_does_not_grow_with_the_components():
    large = random_formula(np.random.default_rng(0), features=20, pairs=150)
    small = replace(large, components=large.components[:21], tables=large.tables[:21])
    graphs = [
        onnx.load_from_string(serialize(each, metadata_for(each))).graph for each in (small, large)
    ]
    assert len(graphs[0].node) == len(graphs[1].node)


@pytest.mark.skipif(
    tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24),
    reason="older reference evaluators fail in GatherElements on over 64 entries",
)
@pytest.mark.parametrize("outputs", [1, 3])
def test_the_file_is_standard_onnx_that_another_runtime_scores(outputs):
    model = random_formula(np.random.default_rng(1), outputs)
    proto = onnx.load_from_string(serialize(model, metadata_for(model)))
    onnx.checker.check_model(proto, full_check=True)
    assert {node.domain for node in proto.graph.node} == {""}
    rows = probe_rows(model.features)[:50]
    (contributions,) = ReferenceEvaluator(proto).run(["contributions"], {"features": rows})
    np.testing.assert_allclose(contributions, model.contributions(rows), atol=1e-12)


def test_a_category_of_many_levels_costs_the_same_beside_any_number_of_features():
    def size(levels, numbers):
        shop = CategoricalFeature(
            name="shop", levels=tuple(map(str, range(levels))), rare=(), pair_levels=1
        )
        others = [
            NumericFeature(name=f"x{each}", knots=(0, 1, 2), pair_knots=(0, 2))
            for each in range(numbers)
        ]
        features = (shop, *others)
        tables = tuple(np.zeros((each.axis().size, 1)) for each in features)
        components = tuple((each,) for each in range(len(features)))
        return build_graph(
            Formula(features, components, tables, np.zeros(1)), "identity"
        ).ByteSize()

    assert size(5000, 50) - size(2, 50) < 1.5 * (size(5000, 1) - size(2, 1))


@given(MODELS)
def test_both_format_versions_give_the_same_bits(model):
    rows, metadata = probe_rows(model.features), metadata_for(model)
    old = onnx.load_from_string(serialize(model, metadata))
    old.graph.CopyFrom(GRAPH_BUILDERS[1](model, metadata.link))
    new_score, _ = run(model, rows)
    old_score = np.empty_like(new_score)
    Session(old.SerializeToString()).run({"features": rows}, {"score": old_score})
    assert old_score.tobytes() == new_score.tobytes()
