"""An evaluation's figures agree with scikit-learn's, SciPy's and pandas'."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.calibration import calibration_curve
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score, roc_curve

import clearsum
from clearsum.review.groups import by_rank
from judging import MODELS, model_of, new_rows, with_true_outcomes
from references import reference_metrics


def judged(model, rows, weights):
    """Return the reference metrics, and for each row the terms of actual against expected."""
    metadata, result = model.metadata, model.explain(rows)
    target, predicted = rows[metadata.target], result.prediction
    if model.labels:
        target, predicted = target.map(list(model.labels).index), result.probability
    target = target.to_numpy()
    metrics = reference_metrics(metadata.task, metadata.task_parameter, target, predicted, weights)

    actual, expected, ranked = target, predicted, predicted
    if metadata.task == "multiclass":
        actual = result.prediction == rows[metadata.target]
        expected = ranked = predicted.max(axis=1)
    elif metadata.task == "quantile":
        actual, expected = target <= predicted, metadata.task_parameter
    elif any(each.kind == "exposure" for each in metadata.offsets):
        expected = ranked = model.predict(rows.assign(years=1.0))
        actual, weights = target / rows.years, weights * rows.years
        metrics["rate_deviance"] = mean_tweedie_deviance(
            actual, expected, power=metadata.task_parameter, sample_weight=weights
        )
    terms = {"actual": actual, "expected": expected, "weight": weights, "ranked": ranked}
    terms = pd.DataFrame(terms, dtype=float)

    if model.labels:
        metrics["gini"] = 2 * metrics["auc"] - 1
    elif (target >= 0).all():
        outcomes = target if metadata.task == "quantile" else terms.actual
        metrics["gini"] = 1 - 2 * np.trapezoid(*lorenz(terms.assign(actual=outcomes))[::-1])
    if metadata.task == "binary":
        false, true, _ = roc_curve(target, predicted, sample_weight=weights)
        metrics["ks"] = np.abs(true - false).max()
    return metrics, terms


def lorenz(terms):
    sums = terms.assign(total=terms.actual * terms.weight).groupby("ranked").sum()
    return [np.append(0, each.cumsum() / each.sum()) for each in (sums.weight, sums.total)]


def summarise(group):
    means = np.average(group[["actual", "expected"]], axis=0, weights=group.weight)
    return [len(group), group.weight.sum(), *means]


def by_tenth(terms):
    shares = np.arange(1, 10) / 10 - 1e-13
    edges = np.quantile(terms.ranked, shares, weights=terms.weight, method="inverted_cdf")
    return np.array(
        [summarise(own) for _, own in terms.groupby(np.searchsorted(edges, terms.ranked))]
    )


def figures(groups):
    return pd.DataFrame(groups)[["rows", "weight", "actual", "expected"]].to_numpy()


@pytest.mark.parametrize("task", MODELS)
@pytest.mark.parametrize(("seed", "weighted"), [(11, False), (12, True), (13, True)])
def test_an_evaluation_equals_the_references(task, seed, weighted):
    model, rows = model_of(task, weighted), new_rows(task, seed)
    metrics, terms = judged(model, rows, rows.weight.to_numpy() if weighted else np.ones(len(rows)))
    found = clearsum.evaluate(model, rows)

    assert found["rows"] == found["outcomes"] == len(rows)
    assert found["metrics"] == pytest.approx(metrics, rel=1e-9)
    assert all(low <= metrics[name] <= high for name, (low, high) in found["intervals"].items())
    np.testing.assert_allclose(figures(found["calibration"]), by_tenth(terms), rtol=1e-9)
    for feature, bins in zip(
        model.metadata.features, model.metadata.baseline.features, strict=True
    ):
        column, groups = rows[feature.name], found["by_feature"][feature.name]
        assert figures(groups)[:, 1].sum() == pytest.approx(terms.weight.sum())
        if feature.kind != "categorical":
            places = bins.locate(column.to_numpy(float))
            wanted = [summarise(own) for _, own in terms.groupby(places)]
            np.testing.assert_allclose(figures(groups), wanted, rtol=1e-9)
        elif feature.name != "trade":  # Its rare levels share a group, which no label describes.
            wanted = [
                summarise(terms[column.fillna("(missing)") == each["group"]]) for each in groups
            ]
            np.testing.assert_allclose(figures(groups), wanted, rtol=1e-9)


def test_calibration_and_ks_are_those_of_scikit_learn_and_scipy():
    model, rows = model_of("binary"), new_rows("binary", 14)
    found, probability = clearsum.evaluate(model, rows), model.explain(rows).probability
    is_yes = rows.approved == "yes"
    curve = calibration_curve(is_yes, probability, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(figures(found["calibration"])[:, 2:].T, curve, rtol=1e-9)
    distance = ks_2samp(probability[is_yes], probability[~is_yes]).statistic
    assert found["metrics"]["ks"] == pytest.approx(distance)


def test_a_groups_name_says_which_rows_it_has():
    model, rows = model_of("binary"), new_rows("binary", 14)
    found = clearsum.evaluate(model, rows)["by_feature"]
    *ranges, no_record, never = found["months"]
    assert (no_record["group"], never["group"]) == ("code -9", "code -7")
    assert no_record["rows"] == (rows.months == -9).sum()
    for each in ranges:
        assert each["rows"] == rows.months.between(*map(int, each["group"].split(" to "))).sum()
    assert [each["group"] for each in found["owner"]] == ["false", "true"]


@pytest.mark.parametrize("adverse", ["higher", "lower"])
def test_each_cutoff_does_what_an_edit_to_it_would(adverse):
    model, rows = model_of("binary"), new_rows("binary", 15)
    model.metadata.__dict__["policy"] = model.metadata.policy.model_copy(
        update={"adverse": adverse}
    )
    bad = model.labels[adverse == "higher"]
    table = clearsum.evaluate(model, rows)["cutoffs"]
    assert [each["cutoff"] for each in table if each["is_current"]] == [0.5]
    rates = [each["approval_rate"] for each in table]
    assert rates == sorted(rates) and np.diff([0, *rates, 1]).max() < 0.03
    for each in table[5:-5:20]:
        edited = clearsum.edit(model, [{"policy": {"cutoff": each["cutoff"]}, "why": "test"}])
        approved, is_bad = edited.predict(rows) != bad, rows.approved == bad
        assert each["approval_rate"] == pytest.approx(approved.mean())
        assert each["bad_rate"] == pytest.approx(is_bad[approved].mean())
        assert each["declined_bad_rate"] == pytest.approx(is_bad[~approved].mean())


def test_a_cutoffs_points_are_the_fewest_that_it_approves():
    rows, change = new_rows("binary", 15), {"policy": {"points": {}}, "why": "test"}
    model = clearsum.edit(model_of("binary"), [change])
    policy = model.metadata.policy
    for each in clearsum.evaluate(model, rows)["cutoffs"]:
        enough, too_few = (expit(policy.score_at(each["points"] - less)) for less in (0, 1))
        assert min(enough, too_few) <= each["cutoff"] <= max(enough, too_few)


def test_a_value_that_most_rows_share_hides_no_others():
    values = np.array([1.0] * 5 + [2.0] * 90 + [3.0] * 5)
    assert by_rank(values, np.ones(100)).names == ["1", "2", "3"]


def test_rows_of_an_export_that_lack_an_input_never_pass_in_silence(cli, tmp_path):
    """Only a model's own inputs count, so the rows that lack another model's stay."""
    rows = new_rows("binary", 16)
    rows["decision:id"], rows["decision:unread"] = "x", ['["other"]'] * 400 + ['["debt"]'] * 100
    rows.loc[400:, "debt"] = None
    found, wanted = (clearsum.evaluate(model_of("binary"), each) for each in (rows, rows[:400]))
    assert found["metrics"] == wanted["metrics"]
    assert "left out 100 of the decisions, which were logged without 'debt'" in found["notes"]
    for count in (400, 500):
        rows[:count].to_parquet(data := tmp_path / f"{count}.parquet", row_group_size=50)
        scored = cli("score", MODELS["binary"], data, "--out", tmp_path / f"{count}.csv")
        planned = cli("train", data, "--target=approved", "--dry-run", "--out", tmp_path / "m.onnx")
        for status, output, notes in (scored, planned):
            assert (status, (output + notes).count("were logged without")) == (0, count == 500)


def test_gains_start_with_the_most_adverse():
    model, rows = model_of("binary"), new_rows("binary", 16).drop_duplicates("income")[:300]
    result = model.explain(rows)
    is_bad = (rows.approved == result.reasons_for.split(" = ")[1]).to_numpy()
    in_order = is_bad[np.argsort(-model.metadata.policy.adverse_sign * result.score)]
    gains = pd.DataFrame(clearsum.evaluate(model, rows)["gains"])
    np.testing.assert_allclose(gains.share, np.arange(1, 11) / 10)
    np.testing.assert_allclose(gains.captured, in_order.cumsum()[29::30] / is_bad.sum())
    np.testing.assert_allclose(gains.lift, in_order.reshape(10, -1).mean(axis=1) / is_bad.mean())


def test_the_lorenz_curve_and_lift_are_weighted_by_exposure():
    model, rows = model_of("poisson"), new_rows("poisson", 17)
    found, terms = clearsum.evaluate(model, rows), judged(model, rows, np.ones(len(rows)))[1]
    curve, tenths = pd.DataFrame(found["lorenz"]), by_tenth(terms)[::-1]
    np.testing.assert_allclose(curve.outcome, np.interp(curve.share, *lorenz(terms)), atol=1e-12)
    lift = tenths[:, 2] / (rows.claims.sum() / rows.years.sum())
    np.testing.assert_allclose([each["lift"] for each in found["gains"]], lift)


def test_each_class_is_judged_against_the_rest():
    model, rows = model_of("multiclass"), new_rows("multiclass", 18)
    found, probability = clearsum.evaluate(model, rows)["classes"], model.explain(rows).probability
    for label, own in zip(model.labels, probability.T, strict=True):
        is_own = rows.grade == label
        assert found[label]["metrics"]["auc"] == pytest.approx(roc_auc_score(is_own, own))
        curve = calibration_curve(is_own, own, n_bins=10, strategy="quantile")
        np.testing.assert_allclose(figures(found[label]["calibration"])[:, 2:].T, curve, atol=1e-9)


@pytest.mark.parametrize("task", MODELS)
def test_a_correct_model_is_within_its_range_95_times_in_100(task):
    model, rows, random = model_of(task), new_rows(task, 19), np.random.default_rng(0)
    if task == "poisson":  # A claim or two in each group, where a normal range would fail.
        rows = rows.assign(years=rows.years / 20)
    inside = []
    for _ in range(25):
        found = clearsum.evaluate(model, with_true_outcomes(model, rows, random))
        for groups in (found["calibration"], *found["by_feature"].values()):
            inside += [each["low"] <= each["actual"] <= each["high"] for each in groups]
    assert 0.93 <= np.mean(inside) <= 0.99


def test_a_wrong_model_is_outside_its_range():
    model, rows = model_of("poisson"), new_rows("poisson", 20, 3000)
    groups = clearsum.evaluate(model, rows.assign(years=rows.years * 2))["calibration"]
    assert all(each["actual"] < each["low"] for each in groups)


def test_rows_that_average_many_claims_are_known_to_be_less_noisy():
    model, random = model_of("gamma", weighted=True), np.random.default_rng(1)
    rows = new_rows("gamma", 21).assign(weight=random.choice([1, 100], 500, p=[0.8, 0.2]))
    mean, widths = model.predict(rows), []
    for shape in (2 * rows.weight, 2):
        drawn = rows.assign(**{model.metadata.target: random.gamma(shape, mean / shape)})
        groups = pd.DataFrame(clearsum.evaluate(model, drawn)["calibration"])
        assert groups.actual.between(groups.low, groups.high).mean() >= 0.8
        widths.append(((groups.high - groups.low) / groups.expected).mean())
    assert widths[0] < widths[1] / 5


@pytest.mark.parametrize("task", MODELS)
def test_the_command_prints_what_python_returns(cli, tmp_path, task):
    rows = new_rows(task, 22).assign(sex=["f", "m"] * 250)
    rows.to_parquet(data := tmp_path / "rows.parquet")
    found = clearsum.evaluate(model_of(task), rows, "sex")
    status, output, _ = cli("evaluate", MODELS[task], data, "--protected", "sex", "--json")
    assert (status, json.loads(output)) == (0, found)
    status, output, _ = cli("evaluate", MODELS[task], data, "--protected", "sex")
    assert status == 0 and len(output.splitlines()) < 70
    assert all(f"{value:.4g}" in output for value in found["metrics"].values() if abs(value) < 1e3)


def test_a_file_in_many_parts_gives_the_same_figures(cli, tmp_path, monkeypatch):
    rows = new_rows("binary", 23).assign(age=np.arange(500) % 60, sex=["f", "m"] * 250)
    whole = clearsum.evaluate(model_of("binary"), rows, ["age", "sex"])
    monkeypatch.setattr("clearsum.review.scored.CONTRIBUTIONS_AT_ONCE", 500)
    monkeypatch.setattr("clearsum.review.scored.BYTES_IN_MEMORY", 100)
    rows[:200].to_parquet(tmp_path / "a.parquet")
    shouted = rows[200:].assign(approved=rows.approved.str.upper()).rename(columns=str.upper)
    shouted.iloc[:, ::-1].to_csv(tmp_path / "b.csv", sep=";", decimal=",", index=False)
    protected = "--protected", "age", "--protected", "sex"
    in_parts = json.loads(cli("evaluate", MODELS["binary"], tmp_path, *protected, "--json")[1])
    for key in ("metrics", "calibration", "by_feature", "cutoffs", "holding", "drift"):
        assert in_parts[key] == whole[key]
    for column, name in (("sex", "f"), ("age", "0 to 11")):
        gaps = (each["groups"][column][name]["gap_by_feature"] for each in (in_parts, whole))
        assert next(gaps) == pytest.approx(next(gaps))


@pytest.mark.parametrize(
    ("change", "protected", "message"),
    [
        (lambda rows: rows.drop(columns="approved"), (), "column 'approved': is not in the data"),
        (lambda rows: rows.drop(columns="debt"), "sex", "(?s)'debt': is not in.*'sex': is not in"),
        (lambda rows: rows.replace({"approved": {"No": "nope"}}), (), "'nope' is not one of the"),
        (lambda rows: rows.assign(approved=None), (), "no outcome in the column 'approved'"),
        (lambda rows: rows[:0], (), "the data has no rows"),
        (
            lambda rows: rows.assign(name=rows.weight.astype(str) + "x"),
            "name",
            "100 groups at most",
        ),
        (lambda rows: rows.assign(age=["old", *map(str, range(499))]), "age", "row 1.*'old'"),
    ],
)
def test_bad_input_names_its_cause(change, protected, message):
    with pytest.raises(clearsum.ClearsumError, match=message):
        clearsum.evaluate(model_of("binary"), change(new_rows("binary", 24)), protected)


def test_inputs_that_the_model_cannot_use_are_named():
    rows = new_rows("binary", 24)
    assert clearsum.evaluate(model_of("binary"), rows)["notes"] == []
    rows.loc[:2, "region"], rows.loc[:1, "months"] = "north.", None
    assert clearsum.evaluate(model_of("binary"), rows.assign(debt=None))["notes"] == [
        "'debt' is missing in every row",
        "'months' is missing in 2 of the rows, and never was in training",
        "'region' has a level that training never saw in 3 of the rows",
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("task", MODELS)
@pytest.mark.parametrize("count", [1, 2, 40])
def test_a_few_rows_of_one_outcome_give_what_figures_they_can(cli, tmp_path, task, count):
    model, rows = model_of(task), new_rows(task, 25)[:count]
    target = model.metadata.target
    rows.assign(**{target: rows[target][0]}, sex="f").to_csv(
        data := tmp_path / "a.csv", index=False
    )
    assert cli("evaluate", MODELS[task], data, "--protected", "sex")[0] == 0
    status, output, notes = cli("evaluate", MODELS[task], data, "--protected", "sex", "--json")
    assert status == 0 and "auc" not in json.loads(output)["metrics"]
    assert ("intervals need 30" in notes) == (count < 30)


def test_an_export_is_followed_by_month_and_says_who_has_no_outcome(cli, tmp_path):
    model, random = model_of("binary"), np.random.default_rng(2)
    rows = with_true_outcomes(model, new_rows("binary", 26, 900), random)
    prediction = model.predict(rows)
    declined = prediction == model.metadata.reasons_for.split(" = ")[1]
    times = pd.date_range("2026-01-01", "2026-03-31", 900, tz="UTC")
    rows["approved"] = rows.approved.mask(declined | (times.month == 3))
    rows = rows.assign(
        **{"decision:id": "x", "decision:time": times, "decision:prediction": prediction}
    )
    found = clearsum.evaluate(model, rows)

    assert f"declined applicants have no outcome ({declined.sum()} of" in found["notes"][0]
    assert [each["month"] for each in found["months"]] == ["2026-01", "2026-02", "2026-03"]
    for number, month in enumerate(found["months"], start=1):
        own = rows[times.month == number]
        counts = len(own), declined[own.index].sum(), own.approved.count()
        assert (month["decisions"], month["declined"], month["outcomes"]) == counts
        wanted = (
            clearsum.evaluate(model, own.dropna(subset="approved"))["metrics"] if counts[2] else {}
        )
        assert month["metrics"] == pytest.approx(wanted)
    (current,) = (each for each in found["cutoffs"] if each["is_current"])
    assert current["approval_rate"] == pytest.approx(1 - declined.mean())
    assert current["declined_bad_rate"] is None and current["bad_rate"] > 0
    assert found["cutoffs"][-5]["bad_rate"] is None

    rows.to_csv(data := tmp_path / "export.csv", index=False)
    assert json.loads(cli("evaluate", MODELS["binary"], data, "--json")[1]) == found
    assert "2026-03" in cli("evaluate", MODELS["binary"], data)[1]
    with pytest.raises(clearsum.InputError, match="'01/02/2026' is not a time"):
        clearsum.evaluate(model, rows.assign(**{"decision:time": "01/02/2026"}))
