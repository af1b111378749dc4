"""A fit that starts from an offset finds what the offset misses, and nothing else."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import log_loss

from clearsum import ClearsumError, Model
from clearsum.cells.frame import as_frame
from clearsum_training import AdditiveClassifier
from clearsum_training.engine.batches import Batches
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.positions import locate_rows
from clearsum_training.engine.sample import deal_rows
from clearsum_training.losses.likelihoods import LogisticLoss
from clearsum_training.options import make_options
from clearsum_training.prepare.dataset import prepare
from clearsum_training.training import _absorb_offsets, train
from support import component_names, fit_context, prepared, trained_model, uniform_frame


def planted(task, rows=3000, seed=0):
    """Return rows whose offset holds all but `rest`, then `rest`, and the options to fit them.

    The offset is far from centred, and has a pair and a part that no feature could stand in for.
    """
    random = np.random.default_rng(seed)
    frame = uniform_frame(random, rows, "abc")
    known = 2 * frame.a + 6 * (frame.a - 0.5) * (frame.c - 0.5) + random.normal(0, 0.7, rows) - 1.5
    rest = np.sin(5 * frame.b)
    score, options = known + rest, {"task": task, "offset": "tariff"}
    if task in ("poisson", "gamma"):
        frame["years"], options["exposure"] = random.uniform(0.5, 3, rows), "years"
    if task == "binary":
        frame["y"] = random.random(rows) < expit(score)
    elif task == "poisson":
        frame["y"] = random.poisson(np.exp(score) * frame.years)
    elif task == "gamma":
        frame["y"] = random.gamma(2 * frame.years, np.exp(score) / 2)
    else:
        frame["y"] = score + random.normal(0, 0.5, rows)
    return frame.assign(tariff=known), rest, options


def sizeable(model):
    """With so few features the bar is low, and a tiny component passes it now and then."""
    return [each.name for each in model.metadata.components if each.importance > 0.03]


def found_by(model, frame):
    result = model.explain(frame)
    return result.score - result.offset


@pytest.mark.parametrize("task", ["binary", "regression", "quantile", "poisson", "gamma"])
def test_an_offset_that_holds_the_truth_leaves_nothing_to_find(task):
    frame, rest, options = planted(task)
    frame["tariff"] += rest
    model = trained_model(frame, **options)
    assert sizeable(model) == []
    assert np.abs(found_by(model, frame)).max() < 0.1
    assert "the offset 'tariff' plus a constant" in model.metadata.training.notes[-1]


@pytest.mark.parametrize("task", ["binary", "regression", "poisson"])
def test_what_the_offset_misses_is_found(task, device):
    frame, rest, options = planted(task)
    model = trained_model(frame, device=device.type, **options)
    assert sizeable(model) == ["b"]
    assert np.abs(found_by(model, frame) - rest).mean() < (0.12 if task == "binary" else 0.06)
    assert model.explain(frame).mean.sum() == pytest.approx(frame.y.sum(), rel=1e-3)


def test_a_pair_that_only_shows_beside_the_offset_is_found_and_measured(device):
    """The outcomes have no pair in them, so a stage that ignored the offset would drop it."""
    random = np.random.default_rng(0)
    frame = uniform_frame(random, 5000, "abc")
    frame["y"] = random.random(len(frame)) < 0.3
    frame["old"] = 12 * (frame.a - 0.5) * (frame.b - 0.5) + 20
    rows, others = frame[:4000], frame[4000:]
    options = make_options({"target": "y", "offset": "old", "threads": 1, "device": device.type})
    model = Model(train(prepare(as_frame(rows), options, as_frame(others))), "model")
    assert component_names(model) == ["a", "b", "a & b"]
    probability = model.explain(others).probability
    assert np.abs(probability - 0.3).mean() < 0.03
    held_out = model.metadata.training.held_out["log_loss"]
    assert held_out == pytest.approx(log_loss(others.y, probability))


def test_each_batch_and_the_intercept_see_their_rows_offsets(device):
    data = prepared(planted("binary", 90)[0], offset="tariff")
    rows = data.training
    positions, _ = locate_rows(data.features, rows.values, rows.weights, device)
    given = rows.target, rows.weights, LogisticLoss(), data.validation, fit_context(), rows.offsets
    sample = deal_rows(positions, *given)[0].subset(np.arange(10, 70))
    expected = torch.sigmoid(sample.intercept()[0] + sample.offsets).sum()
    assert expected.item() == pytest.approx(sample.target.sum().item(), rel=1e-5)

    batches = Batches(sample, Layout(data.features, [(0,)]).index(sample.positions), 20)
    for first in (0, 20, 40):
        batches.advance()
        scores = torch.zeros(20, 1, sample.bags, device=device, requires_grad=True)
        batches.objective(scores).backward()
        errors = (torch.sigmoid(sample.offsets) - sample.target)[first : first + 20, None, None]
        torch.testing.assert_close(scores.grad, errors * batches.weights / batches.weights.sum(0))


def test_an_exposure_weighs_its_row_and_an_offset_does_not():
    frame, _, options = planted("gamma", 100)
    target, weights, _ = _absorb_offsets(prepared(frame, **options))
    np.testing.assert_allclose(weights, frame.years)
    np.testing.assert_allclose(target, frame.y / frame.years / np.exp(frame.tariff))


def test_a_classifier_takes_an_offset():
    frame, rest, _ = planted("binary", 1500)
    X, y = frame.drop(columns="y"), np.where(frame.y, "yes", "no")
    estimator = AdditiveClassifier(offset="tariff", threads=1).fit(X, y)
    assert np.abs(estimator.decision_function(X) - frame.tariff - rest).mean() < 0.2


def test_an_amount_may_be_large_and_log_odds_may_not():
    frame = planted("regression", 100)[0].assign(tariff=lambda rows: rows.tariff + 5e6)
    np.testing.assert_array_equal(prepared(frame, offset="tariff").training.offsets, frame.tariff)
    with pytest.raises(ClearsumError, match="row 1, column 'tariff': an offset is log-odds"):
        prepared(frame.assign(y=frame.y > 0), offset="tariff")


def test_probabilities_in_place_of_log_odds_get_a_note():
    frame = planted("binary", 100)[0]
    assert not prepared(frame, offset="tariff").notes
    (note,) = prepared(frame.assign(tariff=expit(frame.tariff)), offset="tariff").notes
    assert "is read as log-odds" in note


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": lambda rows: pd.qcut(rows.a, 3, list("pqr")).astype(str)}, {}, "takes no offset"),
        ({}, {"points": {}}, "a model with an offset cannot have points"),
        ({"y": lambda rows: rows.tariff}, {}, "nothing is left to fit"),
        ({"tariff": lambda rows: rows.tariff.mask(rows.index == 7)}, {}, "row 8.*not missing"),
        ({"y": 1}, {"task": "poisson", "exposure": "tariff"}, "both exposure and offset"),
    ],
)
def test_what_cannot_start_from_an_offset_is_refused(change, options, message):
    with pytest.raises(ClearsumError, match=message):
        prepared(planted("binary", 100)[0].assign(**change), offset="tariff", **options)
