"""Insurance losses, quantiles, and losses of the user's own."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import mean_tweedie_deviance

import clearsum
from clearsum import ClearsumError, InputError
from clearsum.review.metrics import measure
from clearsum_training import AdditiveClassifier, AdditiveRegressor
from clearsum_training.losses.scaled import TweedieLoss
from support import CLAIMS_OPTIONS, claims_frame, prepared, train_to


@pytest.fixture(scope="module")
def claims():
    return claims_frame(3000)


def relative_error(predicted, truth):
    return np.abs(np.log(predicted / truth)).mean()


def test_poisson_predicts_in_the_targets_units_and_balances(claims_path, claims):
    model = clearsum.load(claims_path)
    result = model.explain(claims)
    assert relative_error(result.prediction, claims.rate * claims.years) < 0.08
    assert result.prediction.sum() == pytest.approx(claims.claims.sum(), rel=1e-9)
    np.testing.assert_allclose(result.offset, np.log(claims.years))
    total = result.intercept + result.offset + result.contributions.sum(axis=1)
    np.testing.assert_allclose(total, result.score, atol=1e-12)
    np.testing.assert_allclose(
        model.predict(claims.assign(years=claims.years * 2)), 2 * result.prediction
    )


def test_scoring_needs_the_exposure(claims_path, claims):
    for rows in (claims.drop(columns="years"), claims.assign(years=0), claims.assign(years=None)):
        with pytest.raises(InputError, match="years"):
            clearsum.load(claims_path).predict(rows)


def test_for_poisson_an_offset_is_the_logarithm_of_an_exposure(claims_path, claims, tmp_path):
    logged = claims.assign(years=np.log(claims.years))
    options = CLAIMS_OPTIONS | {"exposure": None, "offset": "years"}
    predicted = train_to(tmp_path / "m.onnx", logged, **options).predict(logged)
    assert relative_error(predicted, clearsum.load(claims_path).predict(claims)) < 0.01


@pytest.mark.parametrize("task", ["gamma", "tweedie"])
def test_amounts_are_recovered_and_balance_under_weights(claims, tmp_path, task):
    random = np.random.default_rng(0)
    mean = claims.rate * 1e4
    shape = {"gamma": 2, "tweedie": 2 * random.poisson(claims.rate)}[task]
    cost = random.gamma(shape, (mean if task == "gamma" else 1e4) / 2)
    rows = claims[["age", "area", "years"]].assign(y=cost)
    predicted = train_to(tmp_path / "m.onnx", rows, task=task, weight="years").predict(rows)
    assert relative_error(predicted, mean) < 0.09
    assert predicted @ rows.years == pytest.approx(rows.y @ rows.years, rel=1e-9)


@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_the_deviance_and_its_gradient_agree_with_references(power):
    random = np.random.default_rng(0)
    target, scores = (
        random.gamma(1, size=50) * (np.arange(50) >= 10 * (power < 2)),
        random.normal(size=(50, 1)),
    )
    expected = mean_tweedie_deviance(target, np.exp(scores[:, 0]), power=power)
    assert measure("tweedie", power, scores, target, np.ones(50))["deviance"] == pytest.approx(
        expected
    )

    loss, tensor = TweedieLoss(power), torch.tensor(scores[:, :, None], requires_grad=True)
    (total := loss.value(tensor, torch.tensor(target)).sum()).backward()
    assert total.item() * 2 / 50 == pytest.approx(expected)
    torch.testing.assert_close(loss.derivatives(tensor, torch.tensor(target))[0], tensor.grad)


@pytest.mark.parametrize(
    ("column", "value", "options", "message"),
    [
        ("claims", -1, {}, "row 8.*'claims'"),
        ("years", -1, {}, "row 8.*'years'"),
        ("claims", 1, {"task": "gamma"}, "'claims'"),
        ("claims", 1, {"task": "regression"}, "exposure needs --task"),
    ],
)
def test_impossible_rows_are_named(claims, column, value, options, message):
    rows = claims.copy()
    rows.loc[7, column] = value
    with pytest.raises(ClearsumError, match=message):
        prepared(rows, **CLAIMS_OPTIONS | options)


def test_a_row_with_no_exposure_is_named(claims):
    with pytest.raises(ClearsumError, match="row 8, column 'years': an exposure must be above 0"):
        prepared(claims.assign(years=claims.years.mask(claims.index == 7, 0)), **CLAIMS_OPTIONS)


@pytest.fixture(scope="module")
def widening():
    """The mean is 0 everywhere, and the 0.9 quantile is 1.28 x."""
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, 4000)
    return pd.DataFrame({"x": x, "noise": random.normal(size=4000)}), random.normal(0, x)


def test_a_quantile_follows_the_spread(widening):
    X, y = widening
    predicted = AdditiveRegressor(task="quantile", quantile=0.9, threads=1).fit(X, y).predict(X)
    assert np.abs(predicted - 1.2816 * X.x).mean() < 0.25
    assert np.mean(y <= predicted) == pytest.approx(0.9, abs=0.015)


def test_a_loss_of_ones_own_is_what_gets_minimised(widening):
    def expectile(scores, target):
        return torch.where(target > scores, 0.9, 0.1) * (target - scores) ** 2

    X, y = widening
    fitted = AdditiveRegressor(loss=expectile, threads=1).fit(X, y)
    assert np.abs(fitted.predict(X) - 0.8616 * X.x).mean() < 0.2  # The normal's 0.9 expectile.
    assert fitted.model_.describe()["training"]["loss"] == "expectile"
    # By squared error this model is worse than a constant, but that is not what it is judged by.
    assert not fitted.model_.describe()["training"]["notes"]


@pytest.mark.parametrize(
    ("target", "loss"),
    [
        ("approved", torch.nn.BCEWithLogitsLoss(reduction="none")),
        ("grade", torch.nn.CrossEntropyLoss(reduction="none")),
    ],
)
def test_torchs_own_losses_fit_like_the_built_in_ones(frame, target, loss):
    X, y = frame[["income", "debt", "region", "owner"]], frame[target]
    own, usual = (AdditiveClassifier(loss=each, threads=1).fit(X, y) for each in (loss, None))
    assert np.abs(own.predict_proba(X) - usual.predict_proba(X)).mean() < 0.03


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda scores, target: (scores - target).square().mean(), "one value for each row"),
        (lambda scores, target: (scores.detach() - target) ** 2, "differentiable"),
        (lambda scores, target: -((scores - target) ** 2), "least for a perfect prediction"),
    ],
)
def test_an_unusable_loss_is_refused(widening, loss, message):
    with pytest.raises(ClearsumError, match=message):
        AdditiveRegressor(loss=loss).fit(*widening)
