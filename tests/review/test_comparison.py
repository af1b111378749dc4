"""A comparison's figures are those that scoring both models by hand gives."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import clearsum
from clearsum.core.policy import Policy
from judging import MODELS, model_of, new_rows
from support import ROOT, finished

FLATTEN = {"flatten": "income", "from": 0.3, "why": "test"}


def challenger(model):
    """Drop a feature or a joint lattice, and where there is a plain income, flatten it."""
    parts = model.explain(model_rows(model)).features
    drop = {"drop": "region" if "region" in parts else parts[-1], "why": "test"}
    return clearsum.edit(model, [drop, FLATTEN] if "income" in parts[:-1] else [drop])


def model_rows(model):
    return new_rows(model.metadata.task, 0, 5)


def rebuilt(model, formula=None, **changes):
    """Return the model's tables under another declaration."""
    metadata = model.metadata
    same = {key: getattr(metadata, key) for key in ("task", "target", "labels", "policy")}
    return clearsum.Model(finished(formula or model.file.formula, **same | changes), "rebuilt")


def test_the_files_alone_show_what_changed():
    old = model_of("binary")
    new = clearsum.edit(challenger(old), [{"policy": {"cutoff": 0.3}, "why": "appetite"}])
    found, back = clearsum.compare(old, new), clearsum.compare(new, old)
    names = [each.name for each in old.metadata.components]
    assert (
        set(found["removed"]) == set(back["added"]) == {each for each in names if "region" in each}
    )
    assert found["added"] == back["removed"] == []
    assert found["features_removed"] == back["features_added"] == ["region"]
    assert "income" in [each["component"] for each in found["changed"]]
    assert "months" in found["unchanged"]
    assert found["policy"] == {"cutoff": {"old": 0.5, "new": 0.3}}
    assert [step["changes"][0]["why"] for step in found["steps"]] == ["test", "appetite"]
    assert back["steps"] is None and found["swap_in"] is None


@pytest.mark.parametrize("differing", ["knots", "levels"])
def test_curves_are_laid_over_each_other_on_the_slots_of_both(differing):
    new, rows = model_of("binary"), new_rows("binary", 0)[:1]
    formula = clearsum.load(ROOT / "tests/fixtures/release-0.1.0/scorecard.onnx").file.formula
    if differing == "levels":
        levels = {"region": {"levels": ("west", "SOUTH", "north")}}
        features = tuple(
            replace(each, **levels.get(each.name, {})) for each in new.metadata.features
        )
        formula = replace(new.file.formula, features=features)
    mains = sum(len(each) == 1 for each in formula.components)
    old = rebuilt(
        new, replace(formula, components=formula.components[:mains], tables=formula.tables[:mains])
    )
    curves = clearsum.compare(old, new)["curves"]
    assert {"income", "months"} <= set(curves)
    if differing == "levels":
        assert {each["value"] for each in curves["region"]} == {
            "north",
            "south",
            "east",
            "west",
            None,
        }
    for name, points in curves.items():
        points = [each for each in points if each["kind"] not in ("rare", "unseen")]
        probes = rows.loc[[0] * len(points)].assign(**{name: [each["value"] for each in points]})
        for side, model in (("old", old), ("new", new)):
            result = model.explain(probes)
            wanted = result.contributions[:, result.components.index(name)]
            shift = [each[side][0] for each in points] - wanted
            np.testing.assert_allclose(shift, shift[0] if side == "old" else 0, atol=1e-12)


@pytest.mark.parametrize("task", MODELS)
def test_a_model_is_the_same_as_itself(task):
    model = model_of(task)
    found = clearsum.compare(model, model, new_rows(task, 1))
    assert found["added"] == found["removed"] == found["changed"] == []
    assert {each["size"] for each in found["by_feature"]} == {0}
    assert all(each["interval"] == [0, 0] for each in found["metrics"].values())
    assert found["reasons"]["any"] == 0 < found["reasons"]["rows"]


@pytest.mark.parametrize("task", MODELS)
def test_each_rows_change_is_split_exactly(task):
    old, rows = model_of(task), new_rows(task, 2)
    new = challenger(old)
    found = clearsum.compare(old, new, rows, by_row=True)
    table, (was, now) = found["by_row"].to_pandas(), (each.explain(rows) for each in (old, new))
    assert list(table.new_prediction) == list(now.prediction)
    for place, ending in enumerate(
        [f":{each}" for each in old.labels] if task == "multiclass" else [""]
    ):
        change = (now.score - was.score).reshape(len(rows), -1)[:, place]
        parts = table.filter(regex=f"^change:.+{ending}$")
        np.testing.assert_allclose(table[f"change{ending}"], change, atol=1e-12)
        np.testing.assert_allclose(parts.sum(axis=1), change, atol=1e-12)
        (gone,) = set(was.features) - set(now.features)
        own = was.attributions.reshape(len(rows), len(was.features), -1)[
            :, was.features.index(gone), place
        ]
        np.testing.assert_allclose(parts[f"change:{gone}{ending}"], -own, atol=1e-12)
    for name, each in found["metrics"].items():
        before, after = (clearsum.evaluate(own, rows)["metrics"][name] for own in (old, new))
        assert [each["old"], each["new"], each["change"]] == pytest.approx(
            [before, after, after - before]
        )


def test_swaps_reasons_and_the_double_lift():
    old, rows = model_of("binary"), new_rows("binary", 3, 2000)
    new = clearsum.edit(challenger(old), [{"policy": {"cutoff": 0.4}, "why": "test"}])
    found, (was, now) = (
        clearsum.compare(old, new, rows),
        (each.explain(rows) for each in (old, new)),
    )
    bad = now.reasons_for.split(" = ")[1]
    declined, is_bad = (was.prediction == bad, now.prediction == bad), rows.approved == bad
    for name, swap in (
        ("swap_in", declined[0] > declined[1]),
        ("swap_out", declined[0] < declined[1]),
    ):
        assert found[name] == found["swaps"][name]["rows"] == swap.sum() > 0
        assert found["swaps"][name]["bad_rate"] == pytest.approx(is_bad[swap].mean())
        total = sum(each[name] for each in found["by_feature"])
        assert total == pytest.approx((now.score - was.score)[swap].mean())
    assert found["flipped"] == (was.prediction != now.prediction).sum()

    both = np.flatnonzero(declined[0] & declined[1])
    pairs = [[[each["feature"] for each in own.reasons[row]] for own in (was, now)] for row in both]
    assert found["reasons"] == {
        "rows": len(both),
        "first": sum(first[:1] != second[:1] for first, second in pairs),
        "any": sum(set(first) != set(second) for first, second in pairs),
    }

    terms = pd.DataFrame(
        {"actual": rows.approved == "yes", "old": was.probability, "new": now.probability}
    )
    lift = pd.DataFrame(found["double_lift"])
    in_order = terms.iloc[np.argsort(now.score - was.score)]
    wanted = in_order.groupby(np.repeat(lift.index, lift.rows)).mean()
    np.testing.assert_allclose(lift[wanted.columns], wanted)
    assert found["metrics"]["log_loss"]["interval"][0] > 0


def test_an_opposite_positive_class_or_spelling_is_no_change():
    model, rows = rebuilt(model_of("binary")), new_rows("binary", 4)
    formula, adverse = model.file.formula, model.metadata.policy.adverse
    opposite = replace(
        formula,
        features=tuple(replace(each, name=each.name.upper()) for each in formula.features),
        tables=tuple(-each for each in formula.tables),
        intercept=-formula.intercept,
    )
    policy = Policy(adverse="lower" if adverse == "higher" else "higher")
    other = rebuilt(model, opposite, labels=("YES", "no"), policy=policy, target="Approved")
    found = clearsum.compare(other, model, rows)
    assert found["added"] == found["removed"] == found["changed"] == []
    assert found["flipped"] == found["swap_in"] == found["reasons"]["first"] == 0
    assert max(each["size"] for each in found["by_feature"]) < 1e-12
    assert found["metrics"]["log_loss"]["change"] == pytest.approx(0, abs=1e-12)
    assert "opposite sign" in found["notes"][0]


def test_being_centred_on_other_rows_is_no_change():
    model, rows = model_of("binary"), new_rows("binary", 4)
    other = rebuilt(model)
    assert abs(other.file.formula.intercept - model.file.formula.intercept) > 0.1
    found = clearsum.compare(model, other, rows)
    assert found["changed"] == [] and found["intercept_change"] == pytest.approx([0], abs=1e-12)
    assert max(each["size"] for each in found["by_feature"]) < 1e-12


def test_classes_in_another_order_are_no_change():
    model = rebuilt(model_of("multiclass"))
    formula, order = model.file.formula, [2, 0, 1]
    tables = tuple(each[..., order] for each in formula.tables)
    moved = replace(formula, tables=tables, intercept=formula.intercept[order])
    other = rebuilt(model, moved, labels=tuple(model.labels[each] for each in order))
    found = clearsum.compare(other, model, new_rows("multiclass", 5))
    assert (found["changed"], found["flipped"]) == ([], 0)
    assert found["metrics"]["log_loss"]["change"] == pytest.approx(0, abs=1e-12)


def test_models_that_answer_other_questions_are_refused(cli):
    status, _, error = cli("compare", MODELS["binary"], MODELS["regression"])
    assert status == 2 and "different targets, 'approved' and 'amount'" in error
    model = model_of("binary")
    with pytest.raises(clearsum.ClearsumError, match="different classes"):
        clearsum.compare(model, rebuilt(model, labels=("a", "b")))
    with pytest.raises(clearsum.ClearsumError, match="different tasks, binary and regression"):
        clearsum.compare(model, rebuilt(model, task="regression", labels=()))


@pytest.mark.parametrize("task", ["binary", "multiclass", "poisson"])
def test_the_command_needs_no_outcomes_and_writes_each_row(cli, tmp_path, task):
    old, rows = model_of(task), new_rows(task, 6).assign(id=range(500))
    challenger(old).export(new := tmp_path / "new.onnx")
    rows.to_parquet(data := tmp_path / "rows.parquet")
    wanted = clearsum.compare(old, clearsum.load(new), rows, by_row=True)
    table, out = wanted.pop("by_row").to_pandas(), tmp_path / "changes.parquet"
    arguments = "compare", MODELS[task], new, "--data", data
    assert json.loads(cli(*arguments, "--json", "--by-row", out, "--keep", "ID")[1]) == wanted
    pd.testing.assert_frame_equal(pd.read_parquet(out), pd.concat([rows.id, table], axis=1))
    assert "The old model has the lower" in cli(*arguments)[1]

    rows.drop(columns=old.metadata.target).to_parquet(data)
    status, output, notes = cli(*arguments)
    assert status == 0 and "neither model is judged" in notes and "Removed: " in output
    rows.drop(columns=wanted["features_removed"]).to_parquet(data)
    status, _, error = cli(*arguments, "--by-row", tmp_path / "none.csv")
    assert status == 2 and "is not in the data" in error and not (tmp_path / "none.csv").exists()
