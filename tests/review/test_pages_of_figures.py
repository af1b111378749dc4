"""What the report and the comparison page draw is what `evaluate` and `compare` give."""

import re

import numpy as np
import pandas as pd
import plotly.graph_objects
import pytest

import clearsum
from charts import charts_in, ends_of, table_under, trace, words_in
from clearsum.display.numerals import amount, percent
from judging import MODELS, model_of, new_rows, with_true_outcomes
from support import CLAIMS_OPTIONS, TARGETS, claims_frame, mixed_frame, trained_model

POINTS = {"base_score": 600, "base_odds": 20, "points_to_double": 40}
FLATTEN = {"flatten": "income", "from": 0.3, "why": "too few applicants"}


@pytest.fixture
def write(cli, tmp_path):
    """Run a command on models and rows, and return its page."""

    def run(command, *models, rows=None, flags=()):
        paths = [tmp_path / f"model-{place}.onnx" for place in range(len(models))]
        for model, path in zip(models, paths, strict=True):
            model.export(path)
        if rows is not None:
            rows.to_parquet(tmp_path / "rows.parquet")
            flags = ("--data", tmp_path / "rows.parquet", *flags)
        assert cli(command, *paths, *flags, "--out", tmp_path / "page.html")[0] == 0
        return (tmp_path / "page.html").read_text()

    return run


@pytest.fixture(scope="module")
def frequency():
    """It is fitted here, since the totals that it records are under test."""
    return trained_model(claims_frame(3000), **CLAIMS_OPTIONS)


def rows_for(model, task, count=600):
    random = np.random.default_rng(1)
    is_mixed = task in TARGETS
    rows = mixed_frame(count, 1) if is_mixed else new_rows(task, 1, count)
    return with_true_outcomes(model, rows, random).assign(sex=random.choice(["f", "m"], count))


def column(table, key):
    return [each[key] for each in table]


def assert_agrees(groups, *charts):
    """The groups may be in another order, and go on over several charts."""
    shown = []
    for chart in charts:
        expected, actual = trace(chart, "expected"), trace(chart, "actual")
        along = "x" if "error_x" in expected else "y"
        shown += zip(expected[along], actual[along], *ends_of(expected, along), strict=True)
    wanted = [[each[key] for key in ("expected", "actual", "low", "high")] for each in groups]
    assert np.array(sorted(shown)) == pytest.approx(np.array(sorted(wanted)))


def assert_known_to_plotly(charts):
    """Plotly's script ignores a misspelled attribute, and its Python classes refuse one."""
    for kind in {(tuple(c["layout"]), c["data"][0]["type"]): c for c in charts.values()}.values():
        plotly.graph_objects.Figure(kind)


@pytest.mark.parametrize("task", MODELS)
def test_a_reports_pictures_are_the_figures_of_evaluate(write, task):
    model = model_of(task)
    rows = rows_for(model, task)
    page = write("report", model, rows=rows, flags=["--protected", "sex"])
    charts, found = charts_in(page), clearsum.evaluate(model, rows, "sex")

    assert {each.name for each in model.metadata.components} <= {
        re.sub(r", for .*| \(\d of \d\)", "", title) for title in charts
    }
    assert "FAILS" not in words_in(page)
    metrics = column(table_under(page, "Metrics"), "On these rows")
    assert metrics == list(map(amount, found["metrics"].values()))
    assert_agrees(found["calibration"], charts["By prediction"])
    for name, groups in found["by_feature"].items():
        parts = [own for title, own in charts.items() if title.split(" (")[0] == f"By {name}"]
        assert_agrees(groups, *parts)
    for label, own in found["classes"].items():
        assert_agrees(own["calibration"], charts[f"Calibration of {label}"])
        captured = trace(charts[f"Gains for {label}"], "captured")["y"]
        assert captured == [0, *column(own["gains"], "captured")]
    if found["gains"]:
        assert trace(charts["Gains"], "captured")["y"] == [0, *column(found["gains"], "captured")]
        assert trace(charts["Lift"], "lift")["y"] == column(found["gains"], "lift")
    if found["lorenz"]:
        assert charts["Lorenz curve"]["data"][0]["y"] == column(found["lorenz"], "outcome")
    if found["cutoffs"]:
        approved = trace(charts["Approval against bad rate"], "of the approved")
        assert approved["x"] == column(found["cutoffs"], "approval_rate")
        assert approved["y"] == column(found["cutoffs"], "bad_rate")
    assert bool(found["classes"]) == (task == "multiclass")
    assert bool(found["cutoffs"]) == (task == "binary")

    groups = list(found["groups"]["sex"].values())
    assert_agrees(column(groups, "calibration"), charts["Actual against expected by sex"])
    if task != "multiclass":
        assert charts["Impact ratio by sex"]["data"][0]["x"] == column(groups, "impact_ratio")
        (lower,) = (each for each in groups if each["verdict"] != "highest")
        gaps = trace(charts.get("f against m") or charts["m against f"], "gap")["x"]
        assert sorted(gaps) == sorted(lower["gap_by_feature"].values())
        held = found["holding"]["sex"]
        ratios = charts["The ratio, with one feature held"]["data"][0]["x"]
        assert ratios == column(held, "lowest_ratio")
        assert charts["The cost of holding it"]["data"][0]["x"] == column(held, "loss_change")
    assert_known_to_plotly(charts)


def test_each_month_of_an_export_is_drawn(write):
    model = model_of("binary")
    times = pd.date_range("2026-01-01", "2026-03-31", 600, tz="UTC")
    rows = rows_for(model, "binary").assign(**{"decision:id": "x", "decision:time": times})
    charts, found = charts_in(write("report", model, rows=rows)), clearsum.evaluate(model, rows)
    months = found["months"]
    assert_agrees(column(months, "calibration"), charts["Actual against expected, by month"])
    assert trace(charts["AUC, by month"], "AUC")["y"] == [m["metrics"]["auc"] for m in months]


def test_rows_without_outcomes_still_show_drift(write):
    page = write("report", model_of("binary"), rows=mixed_frame(600).drop(columns="approved"))
    assert "only drift is shown" in words_in(page) and "By prediction" not in charts_in(page)
    assert set(column(table_under(page, "Drift"), "Drift")) == {"stable"}


def test_the_summary_warns_of_a_wrong_model_and_not_of_a_right_one(write):
    model = model_of("poisson")
    right = with_true_outcomes(model, claims_frame(3000, 1), np.random.default_rng(0))
    wrong = right.assign(claims=right.claims * np.where(right.area == "town", 2, 1))
    calm, alarmed = (words_in(write("report", model, rows=each)) for each in (right, wrong))
    assert "beyond chance" not in calm and "misses its range" not in calm
    assert re.search("differ beyond chance by [^.]*area", alarmed)


def test_a_scorecard_speaks_in_points_and_words_its_codes(write):
    policy = {"points": POINTS, "code_wording": {"months": {-9: "No record"}}}
    model = clearsum.edit(model_of("binary"), [FLATTEN, {"policy": policy, "why": "a card"}])
    page = write("report", model)
    text, chart = words_in(page), charts_in(page)["months"]
    assert "Why: too few applicants." in text and "log-odds" not in text
    assert "Code −9: No record." in text
    points = [y for each in chart["data"] if each.get("name") == "points" for y in each["y"]]
    is_high_good = model.metadata.policy.adverse == "lower"
    for_each_unit = (1 if is_high_good else -1) * 40 / np.log(2)
    assert points == pytest.approx(for_each_unit * model.table("months")["contribution"].to_numpy())


def test_a_tariff_has_its_base_rate_exposure_and_relativities(write, frequency):
    model, rows = frequency, claims_frame(3000)
    page = write("report", model, rows=rows)
    text, chart = words_in(page), charts_in(page)["age"]
    exposure, claims = amount(rows.years.sum()), amount(rows.claims.sum())
    assert f"base rate is {amount(np.exp(model.file.formula.intercept[0]))} for each" in text
    assert f"a total years of {exposure} and a total claims of {claims}" in text
    assert f"The total years is {exposure}. The total claims is {claims}, where" in text
    relativities = np.exp(model.table("age")["contribution"].to_numpy()[:-1])
    assert trace(chart, "relativity")["y"] == pytest.approx(relativities)
    by_age = rows.groupby("age").years.sum()
    assert trace(chart, "exposure")["y"] == pytest.approx(by_age.tolist(), rel=1e-3)


def test_grey_bars_count_a_codes_rows_on_the_scale_of_the_others(write):
    chart, rows = charts_in(write("report", model_of("binary")))["months"], mixed_frame(1500)
    amounts, codes = (each for each in chart["data"] if each["type"] == "bar")
    assert amounts["yaxis"] == codes["yaxis"]
    wanted = [(rows.months == -9).sum(), (rows.months == -7).sum(), 0]
    assert codes["y"] == pytest.approx(wanted, abs=0.1)
    assert sum(amounts["y"]) == pytest.approx((rows.months >= 0).sum(), abs=0.1)


@pytest.mark.parametrize("task", TARGETS)
def test_a_comparisons_pictures_are_the_figures_of_compare(write, task):
    old = model_of(task)
    new = clearsum.edit(old, [FLATTEN, {"drop": "region", "why": "not allowed"}])
    rows = rows_for(old, task)
    page = write("compare", old, new, rows=rows)
    charts, found = charts_in(page), clearsum.compare(old, new, rows)

    assert "too few applicants" in words_in(page) and "region" in charts
    points = [each for each in found["curves"]["income"] if each["kind"] == "knot"]
    for output, label in enumerate(new.labels if task == "multiclass" else [None]):
        of_class = f", for {label}" if label else ""
        for age in ("old", "new"):
            wanted = [each[age][output] for each in points]
            assert trace(charts[f"income{of_class}"], age)["y"] == pytest.approx(wanted)
        was, now = (charts[f"{age}: income & debt{of_class}"]["data"][0] for age in ("Old", "New"))
        assert was["zmax"] == now["zmax"] and was["z"] != now["z"]
    for key in ("old", "new", "actual") if found["double_lift"] else ():
        assert trace(charts["Double lift"], key)["y"] == column(found["double_lift"], key)
    sizes = [each for each in column(found["by_feature"], "size") if each]
    assert charts["The largest parts"]["data"][0]["x"] == sizes
    if task == "binary":
        rates = column(found["swaps"].values(), "bad_rate")
        assert column(table_under(page, "Swaps"), "Bad rate") == list(map(percent, rates))
        assert trace(charts["How each set turned out"], "actual")["x"] == rates
    assert_known_to_plotly(charts)


def test_a_card_is_laid_over_its_parent_with_the_rows_where_they_lie(write, frequency):
    model, rows = frequency, claims_frame(3000)
    fine, coarse = (clearsum.band(model, rows, max_bands=each) for each in (8, 3))
    bars = trace(charts_in(write("compare", model, coarse))["age"], "exposure")
    assert bars["y"] == pytest.approx(rows.groupby("age").years.sum().tolist(), rel=1e-3)
    steps = charts_in(write("compare", fine, coarse))["age"]
    assert {each["name"] for each in steps["data"]} == {"old", "new"}
