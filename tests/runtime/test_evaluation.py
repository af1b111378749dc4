"""The report's figures agree with scikit-learn's and pandas', from the rows to the printed page."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve

import clearsum
from clearsum.cells.frame import as_frame
from clearsum.display.wording import TITLES
from clearsum.review.evaluation import evaluate
from references import reference_metrics
from release.surface import training_frame
from support import ROOT, claims_frame

MODELS = {
    "binary": "example_models/mixed/binary.onnx",
    "multiclass": "example_models/mixed/multiclass.onnx",
    "regression": "example_models/mixed/regression.onnx",
    "poisson": "example_models/claims.onnx",
    **{task: f"fixtures/release-0.1.0/{task}.onnx" for task in ("gamma", "tweedie", "quantile")},
}


def new_rows(task, seed):
    """Rows that the model never saw. A fifth of them are there twice, which gives ties."""
    rows = (claims_frame if task == "poisson" else training_frame)(500, seed)
    rows = pd.concat([rows, rows[:125]], ignore_index=True)
    return rows.assign(weight=np.random.default_rng(seed).lognormal(size=len(rows)))


def judged(model, rows, weights):
    """Return the reference metrics, and for each row the terms of actual against expected."""
    metadata, result = model.metadata, model.explain(rows)
    target, predicted = rows[metadata.target], result.prediction
    if model.labels:
        target, predicted = target.map(list(model.labels).index), result.probability
    target = target.to_numpy()
    metrics = reference_metrics(metadata.task, metadata.task_parameter, target, predicted, weights)

    actual, expected = target, predicted
    if metadata.task == "multiclass":
        actual, expected = result.prediction == rows[metadata.target], predicted.max(axis=1)
    elif metadata.task == "quantile":
        actual, expected = target <= predicted, metadata.task_parameter
    elif metadata.task in ("poisson", "tweedie"):  # These two have an exposure.
        # Equal rates differ in their last bit after the division, and a decile's edge can fall
        # between them. So divide by the very number that the score was multiplied by.
        years = np.exp(result.offset)
        np.testing.assert_allclose(years, rows.years, rtol=1e-14)
        actual, expected, weights = target / years, predicted / years, weights * years
    terms = pd.DataFrame({"actual": actual, "expected": expected, "weight": weights}, dtype=float)
    return metrics, terms.assign(ranked=predicted if metadata.task == "quantile" else expected)


def summarise(group):
    actual, expected = np.average(group[["actual", "expected"]], axis=0, weights=group.weight)
    error = np.linalg.norm(group.weight * (group.actual - group.expected)) / group.weight.sum()
    return [group.weight.sum(), actual, expected, error]


def by_decile(terms):
    deciles = terms.groupby(pd.qcut(terms.ranked, 10, duplicates="drop"), observed=True)
    return np.array([summarise(group) for _, group in deciles])


def figures(comparison):
    return np.column_stack(
        [comparison.weight, comparison.actual, comparison.expected, comparison.standard_error]
    )


def rows_in(group, column, feature):
    """Find the rows of one group of a comparison by its label alone."""
    if group == "(missing)":
        return column.isna()
    if not isinstance(group, str):
        return column.astype(float).between(*group) & ~column.isin(feature.special)
    return column == (float(group.removeprefix("code ")) if group.startswith("code ") else group)


@pytest.mark.parametrize("task", MODELS)
@pytest.mark.parametrize(("seed", "weighted"), [(11, False), (12, True), (13, True)])
def test_an_evaluation_equals_the_references(task, seed, weighted):
    model, rows = clearsum.load(ROOT / "tests" / MODELS[task]), new_rows(task, seed)
    if weighted:
        model.metadata.training.options["weight"] = "weight"  # As if it had been trained with it.
    metrics, terms = judged(model, rows, rows.weight.to_numpy() if weighted else np.ones(len(rows)))
    accuracy = evaluate(model, as_frame(rows)).accuracy

    assert accuracy.rows == len(rows)
    assert accuracy.metrics == pytest.approx(metrics, rel=1e-9)
    np.testing.assert_allclose(figures(accuracy.calibration), by_decile(terms), rtol=1e-9)
    for feature, comparison in zip(model.metadata.features, accuracy.by_feature, strict=True):
        assert comparison.weight.sum() == pytest.approx(terms.weight.sum())
        if feature.name != "trade":  # Its rare levels share a group, which no label describes.
            groups = [rows_in(each, rows[feature.name], feature) for each in comparison.groups]
            wanted = [summarise(terms[each]) for each in groups]
            np.testing.assert_allclose(figures(comparison), wanted, rtol=1e-9)


def test_calibration_is_scikit_learns_curve():
    model, rows = clearsum.load(ROOT / "tests" / MODELS["binary"]), new_rows("binary", 14)
    calibration = evaluate(model, as_frame(rows)).accuracy.calibration
    probability = model.explain(rows).probability
    curve = calibration_curve(rows.approved == "yes", probability, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([calibration.actual, calibration.expected], curve, rtol=1e-9)


def plotted_heights(page, caption):
    """Return the heights of a chart's markers: all the actual ones, then all the expected."""
    picture = re.search(rf"<figcaption>{caption}</figcaption>(<svg.*?</svg>)", page, re.S)[1]
    markers = ElementTree.fromstring(picture).findall(".//{*}g[@clip-path]/{*}use")
    return np.array([-float(each.get("y")) for each in markers])


@pytest.mark.parametrize("task", MODELS)
def test_the_report_prints_and_draws_the_same_figures(cli, tmp_path, task):
    path, rows = ROOT / "tests" / MODELS[task], new_rows(task, 15)
    rows.to_parquet(data := tmp_path / "rows.parquet")
    assert cli("report", path, "--data", data, "--out", tmp_path / "report.html")[0] == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    metrics, terms = judged(clearsum.load(path), rows, np.ones(len(rows)))

    section = page.partition("<h3>Metrics</h3>")[2].partition("</table>")[0]
    printed = dict(re.findall(r"<th>(.*?)</th><td[^>]*>(.*?)</td>", section))
    assert printed == {TITLES[key]: f"{value:,.5g}" for key, value in metrics.items()}
    assert f"Rows: {len(rows)}." in page

    # One upright scale must put every marker of both series where the reference has it.
    heights, wanted = plotted_heights(page, "Calibration"), by_decile(terms)[:, 1:3].T.ravel()
    slope, zero = np.polyfit(wanted, heights, 1)
    assert slope > 0
    np.testing.assert_allclose(heights, zero + slope * wanted, atol=1e-3)
