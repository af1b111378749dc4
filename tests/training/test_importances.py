"""`feature_importances_`, and the index that an estimator's explanation keeps."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel

from clearsum_training import AdditiveRegressor
from support import uniform_frame


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    X = uniform_frame(random, 600, ["noise", " a", "b", "start"]).set_axis(range(1200, 0, -2))
    a, b = X[" a"] - 0.5, X.b - 0.5
    return X, 4 * a + b + 8 * a * b + X.start + random.normal(0, 0.1, len(X))


@pytest.mark.parametrize("is_named", [True, False])
def test_each_column_gets_its_share_of_the_contributions(rows, is_named):
    X, y = rows if is_named else (rows[0].to_numpy(), rows[1])
    estimator = AdditiveRegressor(offset="start" if is_named else "x3", threads=1).fit(X, y)
    result = estimator.explain(X)
    a, b, pair = np.abs(result.contributions).mean(axis=0)
    expected = np.array([0, a + pair / 2, b + pair / 2, 0]) / (a + b + pair)
    np.testing.assert_allclose(estimator.feature_importances_, expected)
    chosen = SelectFromModel(estimator, threshold=0.01, prefit=True).get_support()
    assert chosen.tolist() == [False, True, True, False]
    assert list(result.to_pandas().index) == list(y.index if is_named else range(len(y)))


@pytest.mark.filterwarnings("ignore:no component has evidence")
def test_a_constant_model_has_zeros_and_an_unfitted_one_has_none(rows):
    estimator = AdditiveRegressor(threads=1)
    assert not hasattr(estimator, "feature_importances_")
    with pytest.raises(NotFittedError):
        _ = estimator.feature_importances_
    assert estimator.fit(rows[0][["noise"]], rows[1]).feature_importances_.tolist() == [0]
