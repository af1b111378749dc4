"""Follow docs/tutorial.md in a real shell, and check what it says about the results."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest

import clearsum
from tutorials import follow, shown_on

REAL_FEATURES = {
    "income",
    "debt_ratio",
    "utilisation",
    "months_since_late",
    "purpose",
    "has_savings",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return follow("tutorial.md", *map(tmp_path_factory.mktemp, ("tutorial", "shell")))


@pytest.fixture(scope="module")
def model(run):
    return clearsum.load(run.folder / "retired.onnx")


@pytest.mark.parametrize("shown", shown_on("tutorial.md"), ids=str)
def test_the_commands_print_what_the_page_shows(run, shown):
    run.check(shown)


def test_the_fit_finds_the_planted_components_and_no_noise(run, model):
    described = model.describe()
    names = {each["name"] for each in described["components"]}
    assert names == REAL_FEATURES | {"debt_ratio & utilisation"}
    assert f"Model id: {model.id}" in run.output_of("clearsum inspect")


def test_the_report_has_what_the_page_points_to(run, model):
    headings = re.findall(r"<h2[^>]*>(.*?)</h2>", (run.folder / "credit.html").read_text())
    assert {"Components", "On recent.csv"} <= set(headings)
    rows = pd.read_csv(run.folder / "recent.csv")[:4].assign(months_since_late=[-9, -7, 1, 84])
    result = model.explain(rows)
    no_record, never, soon, long_ago = result.contributions[
        :, result.components.index("months_since_late")
    ]
    assert no_record > 0 > never
    assert soon > long_ago


def test_the_scored_file_adds_up(run, model):
    scores, rows = (pd.read_csv(run.folder / name) for name in ("scores.csv", "recent.csv"))
    assert scores.outcome.equals(rows.outcome)
    total = scores.intercept + scores.filter(like="contribution:").sum(axis=1)
    np.testing.assert_allclose(total, scores.score, atol=1e-12)
    assert scores.prediction.eq("default").equals(scores.probability > 0.3)
    flagged = scores["flags"].notna()
    assert 0.4 < flagged.mean() < 0.6
    assert rows.months_since_late[flagged].eq(-7).mean() > 0.5
    assert model.id in (run.folder / "scores.csv.receipt.json").read_text()


def test_the_reasons_point_the_right_way(run):
    scores, rows = (pd.read_csv(run.folder / name) for name in ("scores.csv", "recent.csv"))

    def given(text):
        return scores.filter(like="reason:").eq(text).any(axis=1)

    assert rows.income[given("Income is low")].median() < 0.8 * rows.income.median()
    assert set(rows.has_savings[given("No savings")]) == {False}
    assert set(rows.months_since_late[given("No bureau record")]) == {-9}
    assert rows.months_since_late[given("Too little time since a late payment")].min() >= 1
    assert set(rows.income[given("Income not stated")].isna()) == {True}


def test_the_reply_reads_as_the_page_says(run):
    (result,) = run.json("reply.json")["results"]
    score, contributions = result["score"], result["contributions"]
    assert result["intercept"] + sum(contributions.values()) == pytest.approx(score)
    assert result["probability"] == pytest.approx(1 / (1 + math.exp(-score)))
    assert result["probability"] > 0.3
    assert result["prediction"] == "default"
    assert result["points"] == round(600 + 40 * math.log2(math.exp(-score) / 20))
    assert result["points"] == result["base_points"] + sum(result["component_points"].values())
    for feature, attribution in result["attributions"].items():
        pairs = sum(value for name, value in contributions.items() if feature in name.split(" & "))
        assert attribution == pytest.approx((contributions[feature] + pairs) / 2)
    reasons = {each["feature"]: each["text"] for each in result["reasons"]}
    strongest = sorted(result["attributions"], key=result["attributions"].get, reverse=True)
    assert list(reasons) == strongest[:4]
    assert reasons["months_since_late"] == "No bureau record"
    assert contributions["has_savings"] < 0


def test_both_look_ups_give_the_decision_of_the_reply(run, model):
    (result,), logged = run.json("reply.json")["results"], run.json("logged.json")
    assert json.loads(run.output_of("clearsum audit show")) == logged
    for field in ("decision_id", "score", "contributions", "reasons"):
        assert logged[field] == result[field]
    assert logged["model"]["id"] == model.id
    assert set(logged["received"]) == set(logged["interpreted"]) == REAL_FEATURES
