"""`Model.table`."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import clearsum
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from example_models.renew import STORED
from support import ROOT, finished

AGE = NumericFeature(name="age", knots=(20, 30, 60), pair_knots=(20, 60), special=(-1,))
REGION = CategoricalFeature(name="region", levels=("north", "south"), rare=("isle",), pair_levels=1)


def model_of(features=(AGE, REGION), outputs=1, components=((0,), (1,), (0, 1)), **changes):
    """The standard errors of the first main effect count up in tenths."""
    random = np.random.default_rng(0)
    tables = tuple(
        random.normal(size=[*(features[each].axis(len(own)).size for each in own), outputs])
        for own in components
    )
    errors = {(0,): np.arange(tables[0].size).reshape(tables[0].shape) / 10}
    formula = Formula(features, components, tables, np.zeros(outputs))
    return clearsum.Model(finished(formula, standard_errors=errors, **changes), "model")


def test_a_numeric_main_effect_has_its_slots_interval_and_shares():
    table = model_of().table("age")
    assert table.column_names == ["age", "contribution", "lower", "upper", "share"]
    assert set(table.schema.types) == {pa.float64()}
    assert table["age"].to_pylist() == [20, 30, 60, -1, None]
    contribution, lower, upper, share = (column.to_numpy() for column in table.columns[1:])
    assert upper - contribution == pytest.approx(1.96 * np.arange(5) / 10)
    assert contribution - lower == pytest.approx(upper - contribution)
    assert (share.sum(), share @ contribution) == pytest.approx((1, 0))


def test_a_category_is_text():
    table = model_of().table("region")
    assert table["region"].to_pylist() == ["north", "south", "(rare)", "(unseen)", None]


def test_a_pair_is_found_in_either_order():
    model = model_of()
    assert model.table("region & age") == model.table("age & region")
    assert model.table("region & age").column_names == ["age", "region", "contribution"]


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("name", ["age", "region", "age & region"])
def test_each_row_is_what_the_model_gives_for_its_values(name, outputs):
    model = model_of(outputs=outputs)
    rows = model.table(name).to_pylist()
    records = [{"age": 20, "region": "north"} | row for row in rows]
    for record in records:
        record["region"] = "isle" if record["region"] == "(rare)" else record["region"]
    result = model.explain(records)
    given = result.contributions[:, result.components.index(name)]
    if outputs > 1:
        given = given[np.arange(len(rows)), [row["class"] for row in rows]]
    assert [row["contribution"] for row in rows] == pytest.approx(given, abs=1e-12)


def test_each_class_has_its_own_interval_and_the_slots_share():
    table = model_of(outputs=3, labels=("a", "b", "c")).table("age").to_pandas()
    assert table["class"].tolist() == ["a", "b", "c"] * 5
    assert (table.upper - table.contribution).tolist() == pytest.approx(1.96 * np.arange(15) / 10)
    assert table.groupby("class").share.sum().tolist() == pytest.approx([1, 1, 1])


def test_a_joint_lattice_has_a_row_for_each_cell():
    model = clearsum.load(STORED / "joint.onnx")
    joint = model.metadata.components[-1]
    table = model.table(" & ".join(reversed(joint.features)))
    assert len(joint.features) > 2 and table.column_names == [*joint.features, "contribution"]
    assert table["contribution"].to_pylist() == model.file.formula.tables[-1].ravel().tolist()


def test_the_spread_in_format_1_is_not_given_as_an_interval():
    model = clearsum.load(ROOT / "tests/fixtures/format-1/binary.onnx")
    table = model.table("income")
    assert model.metadata.spreads["income"]
    assert table["lower"].null_count == table["upper"].null_count == len(table)
    assert table["lower"].type == pa.float64()


def test_a_feature_named_like_a_column_gives_way():
    model = model_of((replace(AGE, name="share"), replace(REGION, name="class")), outputs=3)
    assert model.table("share").column_names[0] == "feature:share"
    assert model.table("share")["share"].to_pylist() == [0.2] * 15
    pair = model.table("share & class")
    assert pair.column_names == ["share", "feature:class", "class", "contribution"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("agee", "no component 'agee' .did you mean 'age'"),
        ("region&age", "did you mean 'region & age'"),
        ("region", "'region' has no main effect; it is in 'age & region'"),
    ],
)
def test_a_wrong_name_is_refused(name, message):
    with pytest.raises(clearsum.ClearsumError, match=message):
        model_of(components=((0,), (0, 1)), hierarchy="weak").table(name)
