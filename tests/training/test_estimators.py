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
