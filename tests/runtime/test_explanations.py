"""Attributions, reasons, the cut-off and points."""

import math
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import clearsum
from clearsum.core.features import NumericFeature
from clearsum.core.formula import Formula
from clearsum.core.policy import Policy, Scorecard
from clearsum.format.model_file import parse, serialize
from support import TASK_OPTIONS, as_records, metadata_for, prepared, train_to


def shapley_by_brute_force(model, row, training, players):
    """Average over every combination of the absent features' training values."""

    def worth(coalition):
        known = {name for player in coalition for name in players[player]}
        columns = {
            name: pd.Series({row[name]: 1.0})
            if name in known
            else training[name].value_counts(normalize=True, dropna=False)
            for name in model.features
        }
        rows = pd.DataFrame(
            product(*(each.index for each in columns.values())), columns=list(columns)
        )
        weights = np.prod(list(product(*columns.values())), axis=1)
        return weights @ model.explain(rows).score

    count = len(players)
    worths = {
        frozenset(each): worth(each)
        for size in range(count + 1)
        for each in combinations(players, size)
    }
    return [
        sum(
            (worths[others | {player}] - worths[others])
            / (count * math.comb(count - 1, len(others)))
            for others in worths
            if player not in others
        )
        for player in players
    ]


@pytest.mark.parametrize(
    ("options", "lone_pairs"),
    [
        ({"hierarchy": "strong"}, False),
        ({"hierarchy": "weak", "max_components": 4}, True),
        ({"hierarchy": "none", "max_components": 3}, True),
        ({"hierarchy": "none", "max_components": 3, "task": "multiclass"}, True),
        ({"joint": [["a", "b", "c"]], "increasing": "a"}, False),
    ],
)
def test_attributions_are_shapley_values(tmp_path, options, lone_pairs):
    random = np.random.default_rng(0)
    a, b, d = random.integers(0, [[40], [3], [2]], (3, 1500))
    c = random.choice(["p", "q", None], 1500, p=[0.5, 0.3, 0.2])
    y = (
        a / 10
        + (a - 18) * (b - 0.9) / 5
        + 6 * (d - 0.45) * ((c == "p") - 0.4)
        + random.normal(size=1500)
    )
    y = np.digitize(y, [0, 3]) if options.get("task") else y
    data = pd.DataFrame({"a": a, "b": np.where(b == 2, -9, b), "c": c, "d": d, "y": y})
    model = train_to(tmp_path / "m.onnx", data, special={"b": -9}, **options)
    names = model.explain(data[:1]).components
    pairs = [each.split(" & ") for each in names if each.count("&") == 1]
    assert any(name not in names for pair in pairs for name in pair) == lone_pairs

    for row in ({"a": 7.5, "b": -9, "c": "p", "d": 1}, {"a": 99, "b": 1, "c": "new", "d": 0}):
        result = model.explain([row])
        players = {name: name.split(" & ") for name in result.features}
        np.testing.assert_allclose(
            result.attributions[0], shapley_by_brute_force(model, row, data, players), atol=1e-10
        )
        np.testing.assert_allclose(
            result.attributions.sum(1), result.score - result.intercept, atol=1e-12
        )


def test_a_row_is_explained_alike_alone_and_in_a_batch(model_path, frame):
    model = clearsum.load(model_path)
    whole = model.explain(frame)
    for row, record in enumerate(as_records(frame[:50])):
        alone = model.explain([record])
        assert alone.attributions.tobytes() == whole.attributions[row].tobytes()
        assert alone.reasons[0] == whole.reasons[row]


def test_multiclass_reasons_are_those_for_the_predicted_class(model_folder, frame):
    result = clearsum.load(model_folder / "multiclass.onnx").explain(frame[:50])
    for label, attributions, reasons in zip(
        result.prediction, result.attributions, result.reasons, strict=True
    ):
        towards = sorted(attributions[:, result.labels.index(label)], reverse=True)
        assert [each["impact"] for each in reasons] == [each for each in towards[:4] if each > 0]


def linear(**policy):
    """Each of six features contributes its own value; the code -9 gives 1, and missing 2."""
    features = tuple(
        NumericFeature(name=name, knots=(-8, 8), pair_knots=(-8, 8), special=(-9,))
        for name in "abcdef"
    )
    tables = (np.array([[-8.0], [8], [1], [2]]),) * 6
    model = Formula(features, tuple((each,) for each in range(6)), tables, np.array([-1.0]))
    changes = {
        "task": "binary",
        "link": "logit",
        "labels": ("good", "bad"),
        "policy": Policy(**policy),
    }
    return clearsum.Model(
        parse(serialize(model, metadata_for(model).model_copy(update=changes))), "linear"
    )


def reasons(values, **policy):
    (found,) = linear(**policy).explain([dict(zip("abcdef", values, strict=True))]).reasons
    return [tuple(each.values()) for each in found]


def test_reasons_are_the_adverse_features_strongest_first():
    values = [1, -7, 3, 2, 0.5, 4]
    assert reasons(values) == [("f", "f", 4), ("c", "c", 3), ("d", "d", 2), ("a", "a", 1)]
    assert reasons(values, reasons=1, wording={"f": "Too many"}) == [("f", "Too many", 4)]
    assert reasons(values, adverse="lower") == [("b", "b", 7)]
    assert reasons([0, 0, 0, 0, 0, -1]) == []


def test_a_group_counts_once_by_its_net_push():
    groups = {"history": ("a", "b", "c")}
    assert reasons([3, 2, -1, 1, 0, 0], groups=groups) == [("history", "history", 4), ("d", "d", 1)]
    assert reasons([3, -4, 0, 1, 0, 0], groups=groups) == [("d", "d", 1)]


def test_the_wording_for_an_amount_is_not_used_for_a_code():
    wording = {"a": "a is high", "b": "b is high"}
    found = reasons([None, -9, 0, 0, 0, 0], wording=wording)
    assert found == [("a", "a is missing", 2), ("b", "b has the code -9", 1)]


@pytest.mark.parametrize("groups", [{}, {"history": ("a", "b")}])
def test_no_bureau_record_is_one_reason(groups):
    policy = {
        "code_wording": {name: {"-9": "No bureau record"} for name in "abcdef"},
        "groups": groups,
    }
    assert [each[1:] for each in reasons([-9] * 6, **policy)] == [("No bureau record", 6)]
    assert [each[1:] for each in reasons([0, 0, -9, -9, -9, 2.5], **policy)] == [
        ("No bureau record", 3),
        ("f", 2.5),
    ]


def test_the_cutoff_moves_the_prediction_and_nothing_else():
    row = [dict.fromkeys("abcdef", 0)]
    usual, strict = linear().explain(row), linear(cutoff=0.2).explain(row)
    assert (usual.prediction[0], strict.prediction[0]) == ("good", "bad")
    assert usual.probability[0] == strict.probability[0] == pytest.approx(0.269, abs=1e-3)


@pytest.mark.parametrize(("adverse", "sign"), [("higher", -1), ("lower", 1)])
def test_points_follow_the_odds_and_add_up_exactly(adverse, sign):
    model = linear(
        adverse=adverse, points=Scorecard(base_score=500, base_odds=20, points_to_double=40)
    )
    result = model.explain(
        pd.DataFrame(np.random.default_rng(0).normal(size=(500, 6)), columns=list("abcdef"))
    )
    points = result.points
    assert np.array_equal(
        points.total, np.rint(500 + 40 * np.log2(np.exp(sign * result.score) / 20))
    )
    assert np.array_equal(points.base + points.contributions.sum(1), points.total)
    assert np.abs(points.contributions - sign * 40 / np.log(2) * result.contributions).max() <= 1
    results = result.to_arrow().to_pandas()
    assert (results.filter(like="points:").sum(axis=1) + results.base_points).equals(results.points)


def test_the_config_reaches_the_file(tmp_path, frame):
    options = {
        "adverse": "lower",
        "cutoff": "0.3",
        "points": {"base_score": 700},
        "groups": {"Finances": ["Income", "debt"]},
        "wording": {"finances": "Weak finances"},
        "code_wording": {
            "months": {"-7.0": "Never late", "missing": "Unknown"},
            -9: "No record",
            -7: "Other",
        },
    }
    model = train_to(tmp_path / "m.onnx", frame, **TASK_OPTIONS["binary"], **options)
    result = model.explain(
        [{"income": -2, "debt": 1, "months": -7, "region": "north", "owner": True}]
    )
    assert {each["text"] for each in result.reasons[0]} == {"Weak finances", "Never late"}
    policy = model.describe()["policy"]
    assert policy["code_wording"] == {
        "months": {"-9": "No record", "-7": "Never late", "missing": "Unknown"}
    }
    assert (policy["cutoff"], policy["points"]["base_score"]) == (0.3, 700)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("binary", {"wording": {"income": " "}}, "option wording.income"),
        ("binary", {"reasons": 0}, "option reasons"),
        ("binary", {"wording": {"incom": "x"}}, "did you mean 'income'"),
        ("binary", {"groups": {"g": ["debt"], "h": ["debt"]}}, "in groups twice"),
        ("binary", {"groups": {"income": ["debt"]}}, "name of its own"),
        ("binary", {"groups": {"g": ["debt"]}, "wording": {"debt": "x"}}, "part of 'g'"),
        (
            "binary",
            {"groups": {"g": ["debt"]}, "joint": ["debt", "income", "owner"]},
            "only a part",
        ),
        ("binary", {"code_wording": {-8: "x"}}, "not a special code"),
        ("binary", {"cutoff": 1}, "option cutoff"),
        ("regression", {"points": {}}, "needs a binary task"),
        ("multiclass", {"adverse": "lower"}, "no adverse direction"),
    ],
)
def test_refusals(frame, task, options, message):
    with pytest.raises(clearsum.ClearsumError, match=message):
        prepared(frame, **TASK_OPTIONS[task], **options)
