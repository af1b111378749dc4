"""What each change does to the score, with no data."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clearsum
from clearsum import ClearsumError
from clearsum.core.features import CategoricalFeature
from clearsum.core.formula import Formula
from clearsum.format.figures import check_figures
from clearsum.format.probes import probe_rows
from example_models.renew import STORED
from support import finished, random_formula


def edit(model, *changes, **options):
    changes = [each | {"why": "a test"} for each in changes]
    edited = clearsum.edit(model, changes, **options)
    assert not check_figures(edited.file).failure
    return edited


def random_model(seed, outputs=1):
    formula = random_formula(np.random.default_rng(seed), outputs)
    return clearsum.Model(finished(formula), "random")


@pytest.mark.parametrize(
    ("limits", "inside", "outside"),
    [
        ({"from": 1, "to": 99}, [1, 1.3, 3, 500], [-9, 0.3, 0.999, None]),
        ({"to": -0.5}, [-50, -1, -0.5], [-0.499, 2, None]),
        ({"from": -0.25, "to": 0.6}, [-0.25, 0, 0.6], [-0.2500001, 0.6000001, 5, None]),
        ({"from": 0, "to": 1, "at": "to"}, [0, 0.5, 1], [-1e-300, 1.1]),
        ({}, [-9, 0, 9], [None]),
    ],
)
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_flattening_holds_for_the_score_and_changes_nothing_outside(
    request, task, sweep, limits, inside, outside
):
    model = request.getfixturevalue(task)
    edited = edit(model, {"flatten": "INCOME", **limits})
    assert np.ptp(sweep(model, "income", inside), axis=1).max() > 0.5
    assert np.ptp(sweep(edited, "income", inside), axis=1).max() < 1e-12
    before, after = (sweep(each, "income", outside) for each in (model, edited))
    if task == "multiclass":  # Only the classes' differences count.
        before, after = np.diff(before), np.diff(after)
    np.testing.assert_allclose(after, before, atol=1e-12)


def test_a_flattened_tail_carries_on_from_the_curve(binary, sweep):
    edited = edit(binary, {"flatten": "income", "from": 1.2})
    np.testing.assert_allclose(sweep(edited, "income", [3]), sweep(binary, "income", [1.2]))


def test_flattening_leaves_special_codes_alone(binary, sweep):
    edited = edit(binary, {"flatten": "months", "from": -9, "to": 30})
    np.testing.assert_allclose(*(sweep(each, "months", [-9, -7]) for each in (binary, edited)))
    assert np.ptp(sweep(edited, "months", [-8, 0, 30]), axis=1).max() < 1e-12


def test_flattening_reaches_a_joint_lattice(sweep):
    model = clearsum.load(STORED / "joint_with_levels.onnx")
    edited = edit(model, {"flatten": "debt", "from": 0.2, "to": 1.1})
    assert np.ptp(sweep(edited, "debt", [0.2, 0.7, 1.1]), axis=1).max() < 1e-12
    np.testing.assert_allclose(*(sweep(each, "debt", [0.19, 1.2]) for each in (model, edited)))


@pytest.mark.parametrize(
    ("name", "part", "value"),
    [
        ("income", {"from": 0.5, "to": 1}, 0.75),
        ("income", {"levels": "missing"}, None),
        ("months", {"levels": [-9]}, -9),
        ("months", {"levels": "(missing)"}, None),  # Training never saw one.
        ("region", {"levels": ["SOUTH"]}, "south"),
        ("region", {"levels": "(unseen)"}, "west"),
    ],
)
def test_a_set_value_is_the_features_whole_effect(binary, fresh, name, part, value):
    rows = fresh[:200].assign(**{name: value})
    before = binary.explain(rows)
    own = [name in each.split(" & ") for each in before.components]
    expected = before.score - before.contributions[:, own].sum(axis=1) + 0.25
    edited = edit(binary, {"set": name, **part, "value": 0.25})
    np.testing.assert_allclose(edited.explain(rows).score, expected, atol=1e-12)
    again = edit(edited, {"flatten": "debt", "from": 2.5}, data=fresh)
    np.testing.assert_allclose(np.median(again.explain(rows).score - expected), 0, atol=0.02)


def test_a_relativity_and_a_value_for_each_class(claims, multiclass):
    edited = edit(
        claims,
        {"set": "area", "levels": "city", "relativity": 2},
        {"set": "area", "levels": "town", "relativity": 0.5},
    )
    city, town = edited.predict({"age": [30, 30], "area": ["city", "town"], "years": [1, 1]})
    assert city / town == pytest.approx(4)
    values = {"low": 1, "mid": 0, "TOP": -1}
    edited = edit(
        multiclass,
        *(
            {"set": "region", "levels": level, "value": value}
            for level, value in (("north", values), ("south", 0))
        ),
    )
    table = edited.table("region").to_pandas().pivot(index="region", columns="class")
    assert (table.loc["north"] - table.loc["south"])["contribution"].to_dict() == pytest.approx(
        {"low": 1, "Mid": 0, "top": -1}
    )


def test_merged_levels_are_one_in_every_component_and_keep_their_mean(claims):
    edited = edit(claims, {"merge": "area", "levels": ["City", "town"]})
    rows = {
        "age": [20, 70] * 3,
        "area": np.repeat(["city", "town", "country"], 2),
        "years": [1] * 6,
    }
    before, after = (each.explain(rows).score.reshape(3, 2) for each in (claims, edited))
    np.testing.assert_allclose(after[0], after[1])
    np.testing.assert_allclose(after[2], before[2])
    assert edited.describe()["intercept"] == pytest.approx(claims.describe()["intercept"])


def test_smoothing_takes_out_a_wiggle_and_keeps_a_straight_line(binary):
    formula, knots = binary.file.formula, np.array(binary.metadata.features[0].knots)
    line = formula.tables[0].copy()
    line[: len(knots), 0] = 2 * knots

    def smoothed(table):
        own = Formula(formula.features[:1], ((0,),), (table,), formula.intercept)
        model = edit(clearsum.Model(finished(own), "curve"), {"smooth": "income"})
        return np.diff(model.table("income")["contribution"][: len(knots)])

    np.testing.assert_allclose(smoothed(line), 2 * np.diff(knots), atol=1e-9)
    wiggly = line + np.resize([0.3, -0.3], line.shape)
    assert np.abs(smoothed(wiggly) - 2 * np.diff(knots))[3:-3].max() < 0.03


def test_smoothing_leaves_an_earlier_flattening_flat(binary, sweep):
    edited = edit(binary, {"flatten": "income", "from": 1}, {"smooth": "income"})
    assert np.ptp(sweep(edited, "income", [1, 1.5, 3]), axis=1).max() < 1e-12


def test_a_feature_is_made_monotone_for_the_score_and_is_then_a_promise(binary, sweep):
    values = np.linspace(-4, 4, 40)
    assert np.diff(sweep(binary, "income", values)).min() < -0.1
    edited = edit(binary, {"monotone": "income", "direction": "Increasing"})
    assert np.diff(sweep(edited, "income", values)).min() > -1e-12
    assert edited.describe()["features"][0]["monotone"] == 1
    with pytest.raises(ClearsumError, match="promises the opposite"):
        edit(edited, {"monotone": "income", "direction": "decreasing"})


def test_dropping_takes_away_exactly_those_contributions(binary, fresh):
    before = binary.explain(fresh)
    for name, gone in {
        "debt&income": ["income & debt"],
        "owner": ["owner", "income & owner"],
    }.items():
        after = edit(binary, {"drop": name}).explain(fresh)
        kept = [each not in gone for each in before.components]
        assert list(after.components) == [each for each in before.components if each not in gone]
        np.testing.assert_allclose(after.contributions, before.contributions[:, kept], atol=1e-12)
    assert len(edit(binary, {"drop": "owner"}).predict(fresh.drop(columns="owner"))) == len(fresh)


def test_an_edit_that_would_break_a_promise_is_refused_with_a_counter_example(binary):
    model = edit(binary, {"monotone": "months", "direction": "increasing"})
    changes = [{"drop": "region"}, {"set": "months", "from": 20, "to": 30, "value": 9}]
    with pytest.raises(ClearsumError) as refusal:
        edit(model, *changes, {"smooth": "debt"})
    message = str(refusal.value)
    assert message.startswith("change 2 (set 'months') would break monotonicity")
    assert "the score falls by" in message and '"months": 30.0' in message
    assert edit(model, *changes, {"set": "months", "from": 30, "value": 9})

    with pytest.raises(ClearsumError, match=r"change 1 .* hierarchy.* no main effect for 'owner'"):
        edit(binary, {"drop": "owner", "keep_pairs": True})


@given(st.integers(0, 10**6), st.data())
def test_any_run_of_changes_gives_a_proved_model_that_keeps_the_last(seed, data):
    model = random_model(seed)
    numbers = [each for each in model.metadata.features if not isinstance(each, CategoricalFeature)]
    changes = []
    for feature in data.draw(st.permutations(numbers * 2)):
        low, high = sorted(
            data.draw(st.lists(st.sampled_from(feature.knots), min_size=2, max_size=2))
        )
        low = data.draw(st.sampled_from([low, low / 2 + high / 2]))
        options = [
            {"flatten": feature.name, "from": low, "to": high},
            {"monotone": feature.name, "direction": "decreasing"},
        ]
        changes.append(
            data.draw(
                st.sampled_from(options + [{"smooth": feature.name}] * (len(feature.knots) > 2))
            )
        )
    if not changes:
        return
    edited = edit(model, *changes)  # Each of these keeps every promise that came before it.
    rows = probe_rows(edited.metadata.features)
    # Where two ranges overlap, the later one wins.
    for change in {each["flatten"]: each for each in changes if "flatten" in each}.values():
        place = edited.features.index(change["flatten"])
        ends = [change["from"], change["to"]]
        if not set(ends) & set(edited.metadata.features[place].special):
            scores = [
                edited.file.formula.scores(np.where(np.arange(4) == place, end, rows))
                for end in ends
            ]
            np.testing.assert_allclose(*scores, atol=1e-9)


def test_the_policy_changes_and_the_scores_keep_their_bits(binary, fresh):
    policy = {
        "cutoff": 0.2,
        "wording": {"Income": "Income is high"},
        "code_wording": {-9: "No record"},
        "points": {"base_score": 500},
        "actions": {"debt": {"move": "down", "at_most": 2}, "region": {"to": ["NORTH"]}},
    }
    edited = edit(binary, {"policy": policy}, {"policy": {"points": {"points_to_double": 40}}})
    before, after = binary.explain(fresh), edited.explain(fresh)
    assert after.score.tobytes() == before.score.tobytes()
    assert ((after.prediction == "yes") == (after.probability > 0.2)).all()
    assert {"Income is high", "No record"} < {r["text"] for each in after.reasons for r in each}
    stored = edited.describe()["policy"]
    assert stored["points"] == {"base_score": 500, "base_odds": 50, "points_to_double": 40}
    assert stored["actions"]["region"]["to"] == ["north"]
    for key in ("training", "components"):
        assert edited.describe()[key] == binary.describe()[key]

    removed = edit(edited, {"policy": {"points": None, "actions": {"debt": None}}}).describe()
    assert removed["policy"]["points"] is None and list(removed["policy"]["actions"]) == ["region"]


def test_figures_that_can_no_longer_be_known_are_absent(binary, fresh):
    edited = edit(binary, {"flatten": "debt", "to": 0})
    before, after = binary.describe(), edited.describe()
    assert before["training"]["held_out"] and not after["training"]["held_out"]
    assert not after["training"]["path"]
    touched = {"debt", "income", "income & debt"}
    actual = np.abs(edited.explain(fresh).contributions).mean(axis=0)
    for old, new, size in zip(before["components"], after["components"], actual, strict=True):
        assert (new["evidence"] is None) if new["name"] in touched else new == old
        assert new["importance"] == pytest.approx(size, rel=0.15)
    assert edited.table("debt")["lower"].null_count == edited.table("debt").num_rows
    assert edited.table("months")["lower"].null_count == 1


def test_a_first_format_file_is_edited_too(first_format):
    feature = next(each for each in first_format.metadata.features if each.kind == "numeric")
    middle = feature.knots[len(feature.knots) // 2]
    edited = edit(first_format, {"flatten": feature.name, "from": middle})
    rows = probe_rows(first_format.metadata.features)
    rows = rows[rows[:, first_format.features.index(feature.name)] < middle]
    scores = [each.file.formula.scores(rows) for each in (first_format, edited)]
    np.testing.assert_allclose(
        *(each - each.mean(1, keepdims=True) * (each.shape[1] > 1) for each in scores), atol=1e-12
    )
    assert edited.describe()["parent"] == first_format.id
    assert edit(first_format, {"policy": {"reasons": 2}}).describe()["training"]["held_out"]


def test_editing_and_banding_import_no_torch(tmp_path, frame):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "changes.yaml").write_text("- {smooth: income, why: noise}")
    program = """
import sys; sys.modules["torch"] = None
from clearsum_cli.main import main
assert not main(["edit", sys.argv[1], "--changes=changes.yaml", "--out=a.onnx"])
assert not main("band a.onnx --data=rows.csv --out=b.onnx".split())
"""
    subprocess.run(
        [sys.executable, "-c", program, STORED / "mixed/binary.onnx"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
