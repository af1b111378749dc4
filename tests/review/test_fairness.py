"""Groups' figures agree with fairlearn's, and a held feature does what dropping it does."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from sklearn.metrics import zero_one_loss

import clearsum
from clearsum.review.metrics import loss_among
from judging import model_of, new_rows
from support import ROOT


def with_groups(task, seed=0, count=1500):
    """The column `sex` is no feature, but goes with one."""
    rows, random = new_rows(task, seed, count), np.random.default_rng(seed)
    lean = (
        rows.age / 20 - 2.5 if task == "poisson" else rows.income.rank(pct=True).fillna(0) * 4 - 2
    )
    sex = np.where(random.logistic(lean) > 0, "female", "male")
    return rows.assign(sex=np.where(random.random(count) < 0.1, "other", sex))


@pytest.mark.parametrize("weighted", [False, True])
def test_the_figures_are_fairlearns(weighted):
    model, rows = model_of("binary", weighted), with_groups("binary")
    good = model.labels[model.metadata.policy.adverse == "lower"]
    both = (rows.approved == good) * 1, (model.predict(rows) == good) * 1
    weights = {"sample_weight": rows.weight if weighted else np.ones(len(rows))}
    functions = {
        "favourable": metrics.selection_rate,
        "wrongly_favourable": metrics.false_positive_rate,
        "wrongly_adverse": metrics.false_negative_rate,
        "error_rate": zero_one_loss,
    }
    wanted = metrics.MetricFrame(
        metrics=functions,
        y_true=both[0],
        y_pred=both[1],
        sensitive_features=rows.sex,
        sample_params=dict.fromkeys(functions, weights),
    ).by_group
    found = pd.DataFrame(clearsum.evaluate(model, rows, "sex")["groups"]["sex"]).T
    np.testing.assert_allclose(found[wanted.columns].astype(float), wanted)
    lowest = metrics.demographic_parity_ratio(*both, sensitive_features=rows.sex, **weights)
    assert found.impact_ratio.min() == pytest.approx(lowest)
    assert list(found.rows) == list(rows.groupby("sex").size())


@pytest.mark.parametrize("task", ["binary", "regression", "poisson", "tweedie", "gamma"])
def test_the_gap_in_mean_score_is_split_exactly(task):
    model, rows = model_of(task), with_groups(task)
    groups = clearsum.evaluate(model, rows, "sex")["groups"]["sex"]
    result = model.explain(rows.assign(years=1.0))
    weights = rows.years if task in ("poisson", "tweedie") else 1
    terms = pd.DataFrame(result.attributions, columns=result.features).assign(
        score=result.score, one=1
    )
    if task == "gamma":
        terms["(offset)"] = result.offset
    sums = terms.mul(weights, axis=0).groupby(rows.sex).sum()
    means = sums.div(sums.pop("one"), axis=0)
    (highest,) = (name for name, each in groups.items() if each["verdict"] == "highest")
    for name, group in groups.items():
        gaps = means.loc[name] - means.loc[highest]
        assert group["score_gap"] == pytest.approx(gaps.pop("score"), abs=1e-12)
        assert group["gap_by_feature"] == pytest.approx(gaps.to_dict(), abs=1e-12)
        assert sum(group["gap_by_feature"].values()) == pytest.approx(group["score_gap"], abs=1e-12)


@pytest.mark.parametrize("task", ["binary", "regression", "poisson"])
def test_holding_a_feature_is_one_edit_away(task):
    model, rows = model_of(task), with_groups(task, 1)
    before = clearsum.evaluate(model, rows, "sex")
    holdings = before["holding"]["sex"]
    assert {each["feature"] for each in holdings} == set(model.features)
    assert holdings[0]["feature"] == ("age" if task == "poisson" else "income")
    for each in holdings:
        changes = [{"drop": each["feature"], "why": "test"}]
        after = clearsum.evaluate(clearsum.edit(model, changes), rows, "sex")
        ratios = {name: group["impact_ratio"] for name, group in after["groups"]["sex"].items()}
        assert each["impact_ratios"] == pytest.approx(ratios)
        rise = loss_among(after["metrics"]) - loss_among(before["metrics"])
        assert each["loss_change"] == pytest.approx(rise)
        if task == "binary":
            changes.append({"policy": {"cutoff": each["matched_cutoff"]}, "why": "test"})
            matched = clearsum.edit(model, changes)
            groups = clearsum.evaluate(matched, rows, "sex")["groups"]["sex"].values()
            assert each["matched_ratio"] == pytest.approx(
                min(own["impact_ratio"] for own in groups)
            )
            shares = [np.mean(own.predict(rows) == "yes") for own in (model, matched)]
            assert shares[1] == pytest.approx(shares[0], abs=0.01)


def test_a_joint_lattice_is_held_whole():
    model = clearsum.load(ROOT / "tests/example_models/joint.onnx")
    random = np.random.default_rng(0)
    columns = [*model.features, model.metadata.target, "age"]
    rows = pd.DataFrame(random.random((400, len(columns))), columns=columns)
    found = clearsum.evaluate(model, rows, "age")
    assert {each["feature"] for each in found["holding"]["age"]} == set(
        model.explain(rows).features
    )


def test_small_groups_and_those_who_gave_no_answer_set_no_bar():
    model, rows = model_of("binary"), with_groups("binary", 2)
    good = model.labels[model.metadata.policy.adverse == "lower"]
    favoured = np.flatnonzero(model.predict(rows) == good)
    rows.loc[favoured[:49], "sex"], rows.loc[favoured[49:110], "sex"] = "few", None
    groups = clearsum.evaluate(model, rows, "sex")["groups"]["sex"]
    few = groups["few"]
    assert (few["favourable"], few["impact_ratio"], few["verdict"]) == (1, None, None)
    assert groups["(missing)"]["impact_ratio"] > 1
    assert max(groups[name]["impact_ratio"] for name in ("female", "male", "other")) == 1


def test_a_verdict_says_how_clear_and_how_large_a_gap_is():
    model, rows = model_of("binary"), new_rows("binary", 6, 3000)
    good = model.labels[model.metadata.policy.adverse == "lower"]
    is_favoured = model.predict(rows) == good
    planted = {
        "highest": (200, 200),
        "no clear gap": (48, 52),
        "gap": (255, 345),
        "large gap": (30, 70),
    }
    parts = [
        own[:count].assign(group=name)
        for name, counts in planted.items()
        for own, count in zip((rows[is_favoured], rows[~is_favoured]), counts, strict=True)
    ]
    groups = clearsum.evaluate(model, pd.concat(parts * 4), "group")["groups"]["group"]
    assert [each["verdict"] for each in groups.values()] == list(groups)


def test_groups_that_are_treated_alike_seldom_get_a_gap():
    model, rows, random = model_of("binary"), new_rows("binary", 3, 1000), np.random.default_rng(0)
    columns = {f"chance {each}": random.integers(0, 6, len(rows)) for each in range(100)}
    found = clearsum.evaluate(model, rows.join(pd.DataFrame(columns)), list(columns))["groups"]
    verdicts = [{each["verdict"] for each in groups.values()} for groups in found.values()]
    assert sum(bool(each & {"gap", "large gap"}) for each in verdicts) <= 8


def test_numbers_go_in_bands_and_spellings_are_one_group():
    rows = new_rows("binary", 4).assign(
        age=np.arange(500) % 50 + 20,
        code=[1, 2] * 250,
        sex=["Male", "Male", "MALE ", "female", ""] * 100,
    )
    found = clearsum.evaluate(model_of("binary"), rows, ["AGE", "code", "sex", "months"])["groups"]
    sizes = {
        column: {name: each["rows"] for name, each in own.items()} for column, own in found.items()
    }
    assert sizes["AGE"] == {f"{first} to {first + 9}": 100 for first in range(20, 70, 10)}
    assert sizes["code"] == {"1": 250, "2": 250}
    assert sizes["sex"] == {"female": 100, "Male": 300, "(missing)": 100}
    assert sizes["months"]["code -9"] == (rows.months == -9).sum()


def test_codes_that_training_was_told_of_stay_out_of_the_bands():
    model, rows = model_of("binary"), new_rows("binary", 4).assign(age=[-9, *range(20, 69)] * 10)
    model.metadata.training.options["special"] = {"*": ["-9"]}
    names = list(clearsum.evaluate(model, rows, "age")["groups"]["age"])
    assert (names[0], names[-1]) == ("20 to 29", "code -9")


def test_those_with_no_outcome_still_count_in_the_impact_ratio():
    model, rows = model_of("binary"), with_groups("binary", 5)
    partial = rows.assign(approved=rows.approved.where(model.predict(rows) == "yes"))
    whole, found = (
        clearsum.evaluate(model, each, "sex")["groups"]["sex"] for each in (rows, partial)
    )
    for name, group in found.items():
        assert group["impact_ratio"] == whole[name]["impact_ratio"]
        assert group["outcomes"] == partial.approved[rows.sex == name].count() < group["rows"]


def test_many_classes_have_error_rates_and_no_favourable_one():
    model, rows = model_of("multiclass"), with_groups("multiclass")
    wrong = (model.predict(rows) != rows.grade).groupby(rows.sex).mean()
    for name, group in clearsum.evaluate(model, rows, "sex")["groups"]["sex"].items():
        assert (group["error_rate"], group["impact_ratio"]) == (pytest.approx(wrong[name]), None)


def test_codes_and_dates_are_not_taken_for_amounts_or_levels():
    born = pd.date_range("1950-01-01", periods=500, freq="30D").strftime("%Y-%m-%d")
    rows = new_rows("binary", 4).assign(
        district=[f"{each % 25:02}" for each in range(500)],
        ethnicity=np.arange(500) % 18 + 1,
        born=born,
        one=["a"] * 490 + ["b"] * 10,
    )
    found = clearsum.evaluate(model_of("binary"), rows, ["district", "ethnicity", "born", "one"])
    assert len(found["groups"]["district"]) == 25
    assert list(found["groups"]["ethnicity"]) == [str(each) for each in range(1, 19)]
    bands = [f"{born[first]} to {born[first + 99]}" for first in range(0, 500, 100)]
    assert list(found["groups"]["born"]) == bands
    assert any(each.startswith("'one' does not have two groups") for each in found["notes"])


def test_a_held_score_with_too_few_values_to_approve_as_many_has_no_matched_ratio():
    model, rows = model_of("binary"), with_groups("binary", 1)
    others = [each for each in model.features if each not in ("income", "debt")]
    model = clearsum.edit(model, [{"drop": each, "why": "test"} for each in others])
    *_, last = clearsum.evaluate(model, rows.assign(debt=0.0), "sex")["holding"]["sex"]
    assert (last["feature"], last["lowest_ratio"] in (1, None)) == ("income", True)
    assert last["matched_ratio"] is last["matched_cutoff"] is None
