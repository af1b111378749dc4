import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import clearsum
from clearsum import ClearsumError
from clearsum_training import AdditiveClassifier, AdditiveRegressor
from support import as_records, claims_frame

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FEATURES = ["income", "debt", "months", "region", "owner"]
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": "a weighted row is held out whole, where "
    "its copies would fall into different bags",
}


@parametrize_with_checks(
    [AdditiveClassifier(threads=1), AdditiveRegressor(threads=1)],
    expected_failed_checks=lambda _: EXCEPTIONS,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("target", ["approved", "grade"])
def test_a_classifier_predicts_what_its_file_does(frame, tmp_path, target):
    X = frame[FEATURES]
    fitted = AdditiveClassifier(special={"months": [-9, -7]}, threads=1).fit(X, frame[target])
    fitted.export(tmp_path / "m.onnx")
    result = clearsum.load(tmp_path / "m.onnx").explain(X)
    assert fitted.predict(X).tolist() == result.prediction.tolist()
    probabilities = dict(zip(fitted.classes_, fitted.predict_proba(X).T, strict=True))
    labels = result.labels if target == "grade" else result.labels[1:]
    np.testing.assert_array_equal(
        np.squeeze([probabilities[each] for each in labels]).T, result.probability
    )
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(
        copy.explain(X[FEATURES[::-1]]).contributions, result.contributions
    )


def test_pandas_polars_and_numpy_give_one_model(frame):
    X, y = frame[FEATURES][:400], frame.amount[:400]
    predictions = [
        AdditiveRegressor(monotone={2: 1}, threads=1).fit(each, y).predict(each)
        for each in (X, pl.DataFrame(as_records(X)), X.to_numpy())
    ]
    np.testing.assert_array_equal(predictions, [predictions[0]] * 3)


def test_a_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), AdditiveRegressor(threads=1))
    search = GridSearchCV(pipeline, {"additiveregressor__max_components": [1, 6]}, cv=2)
    search.fit(*load_diabetes(return_X_y=True))
    assert search.best_params_ == {"additiveregressor__max_components": 6}
    assert search.best_score_ > 0.4


def test_the_exposure_follows_the_rows_through_cross_validation():
    rows = claims_frame(1500)
    estimator = AdditiveRegressor(task="poisson", exposure="years", threads=1)
    X = rows[["age", "area", "years"]]
    assert cross_val_score(estimator, X, rows.claims, cv=2).min() > 0.3


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotone": {"incme": 1}}, "did you mean 'income'"),
        ({"monotone": {"income": 2}}, "1, -1 or 0"),
        ({"monotone": [0, 0, 0, 1, 0]}, "'region' is a category, so it needs an order"),
        ({"options": {"bag": 2}}, "did you mean 'bags'"),
        ({"options": {"seed": 2}}, "a parameter or fit settles it"),
    ],
)
def test_bad_parameters_are_named(frame, parameters, message):
    with pytest.raises(ClearsumError, match=message):
        AdditiveClassifier(**parameters).fit(frame[FEATURES], frame.approved)


def test_a_column_that_is_left_out_gives_a_warning(frame):
    with pytest.warns(UserWarning, match="left out 'branch'"):
        AdditiveRegressor(threads=1).fit(frame[FEATURES][:99].assign(branch=1), frame.amount[:99])


def test_pandas_categories_of_any_kind_are_categories(frame):
    X = pd.DataFrame(
        {"code": pd.Categorical(frame.months % 3 * 7), "band": pd.cut(frame.income, 3)}
    )
    fitted = AdditiveRegressor(options={"keep": list(X)}, threads=1).fit(
        X[:200], frame.amount[:200]
    )
    assert [each["kind"] for each in fitted.model_.describe()["features"]] == ["categorical"] * 2
    assert len(fitted.predict(X.assign(unused=pd.arrays.SparseArray(frame.debt)))) == len(X)


@pytest.fixture(scope="module")
def numbered():
    """Columns whose labels are not their places, of which only the one labelled 0 matters."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=[2, 0, 1])
    return X, AdditiveRegressor(monotone={0: 1}, threads=1).fit(X, X[0])


def test_labels_that_are_numbers_are_matched_too(numbered):
    X, fitted = numbered
    assert fitted.score(X, X[0]) > 0.9
    for other in (X[[0, 1, 2]], X.assign(extra=1), X.to_numpy(), dict(X[[1, 2, 0]].items())):
        np.testing.assert_array_equal(fitted.predict(other), fitted.predict(X))
    with pytest.raises(ClearsumError, match="'2': is not in the data"):
        fitted.explain(X.set_axis([0, 1, 3], axis=1))


def test_labels_that_fit_never_saw_are_not_guessed_at(numbered):
    X, _ = numbered
    fitted = AdditiveRegressor(threads=1).fit(X.to_numpy(), X[0])
    named = X.set_axis(["x0", "x1", "x2"], axis=1)
    for other in (pd.DataFrame(X.to_numpy()), named[["x2", "x0", "x1"]]):
        np.testing.assert_array_equal(fitted.predict(other), fitted.predict(X.to_numpy()))
    with pytest.raises(ClearsumError, match="by label or by place"):
        fitted.predict(X)


def test_a_dict_of_columns_and_a_series_of_directions_go_by_name(numbered):
    X = numbered[0].set_axis(list("abc"), axis=1)
    directions, keep = pd.Series({"c": 0, "b": 1, "a": -1}), {"keep": list("abc")}
    estimator = AdditiveRegressor(monotone=directions, special={"*": [-9]}, options=keep, threads=1)
    fitted = estimator.fit(dict(X.items()), X.b - X.a)
    features = fitted.model_.describe()["features"]
    assert [(each["name"], each["monotone"], each["special"]) for each in features] == [
        (name, directions[name], [-9]) for name in "abc"
    ]
    np.testing.assert_array_equal(fitted.predict(X[list("cab")]), fitted.predict(X.to_numpy()))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotone": [1, -1]}, "one entry for each of the 3 columns"),
        ({"monotone": np.zeros(4)}, "one entry for each of the 3 columns"),
        ({"monotone": pd.Series([1, -1])}, "one entry for each of the 3 columns"),
        ({"categorical": [True, False]}, "one entry for each of the 3 columns"),
        ({"monotone": {0: 1, "x1": -1}}, "names one column twice"),
        ({"monotone": {3: 1}}, "no column has the label 3"),
    ],
)
def test_parameters_that_do_not_fit_the_columns_are_refused(numbered, parameters, message):
    X, _ = numbered
    with pytest.raises(ClearsumError, match=message):
        AdditiveRegressor(**parameters).fit(X, X[0])


@pytest.mark.parametrize("rows", [10, 200])
def test_one_overwhelming_weight_is_refused(frame, rows):
    weights = [1e50] + [1] * (rows - 1)
    with pytest.raises(ClearsumError, match="weights are so uneven"):
        AdditiveRegressor().fit(frame[FEATURES][:rows], frame.amount[:rows], weights)


def test_a_class_may_be_spelled_like_a_missing_value(numbered):
    X, _ = numbered
    y = np.where(X[0] > 0, "NA", "US")
    assert AdditiveClassifier(threads=1).fit(X, y).score(X, y) > 0.9


def test_a_target_whose_index_is_in_another_order_gives_a_warning(numbered):
    X, _ = numbered
    with pytest.warns(UserWarning, match="y has the index of X in another order"):
        AdditiveRegressor(threads=1).fit(X, X[0][::-1])


def test_a_target_and_weights_may_carry_units(numbered):
    X, _ = numbered
    y, weights = (X[0] * 9000).round(), np.arange(200) % 3 + 1
    plain = AdditiveRegressor(threads=1).fit(X, y, weights)
    dressed = AdditiveRegressor(threads=1).fit(
        X, y.map("${:,.0f}".format), [f"{each} €" for each in weights]
    )
    np.testing.assert_array_equal(dressed.predict(X), plain.predict(X))
