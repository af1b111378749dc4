"""Small fits of every kind, which need only the training core."""

import gc
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum_training.engine.devices import computing_with
from clearsum_training.engine.progress import Progress
from clearsum_training.losses.likelihoods import LogisticLoss, SoftmaxLoss, SquaredLoss
from clearsum_training.losses.own import OwnLoss
from clearsum_training.losses.scaled import FunctionLoss, TweedieLoss, pinball
from clearsum_training.pipeline import FitInput
from clearsum_training.recipe import RECIPE, ByDevice
from clearsum_training.running import fit_on
from clearsum_training.specification import FitContext, FitOptions, Structure, Validation

KNOTS = tuple(np.linspace(0, 1, 17))


def quick_recipe(batch_rows=300, search_scores=10**6):
    """Few steps and rounds, alike on any device. These fits are compared, and are not judged."""
    return replace(
        RECIPE,
        engine=replace(
            RECIPE.engine,
            batch_rows=ByDevice(batch_rows, batch_rows),
            search_scores=ByDevice(search_scores, search_scores),
        ),
        gates=replace(RECIPE.gates, warm_up_steps=6, penalty_growth=1.125, settling_steps=10),
        evidence=replace(RECIPE.evidence, plan_for_mains="a", plan_for_pairs="asg"),
    )


QUICK = quick_recipe()


def planted(task, rows=800, levels=3, classes=3, monotone=False, own=None, **changes):
    """Three numbers and a category, with a step, a pair, gaps, a code and weights."""
    random = np.random.default_rng(0)
    a, b, c = random.random((3, rows))
    level = random.integers(levels, size=rows)
    score = 2 * a + (b > 0.5) + 12 * (a - 0.5) * (b - 0.5) * (not monotone) + level % 3 / 2 - 2
    score += 4 * a * b * monotone
    c[::9], c[::14] = np.nan, -9
    numbers = {"knots": KNOTS, "pair_knots": KNOTS[::4]}
    names = tuple(map(str, range(levels)))
    features = [
        NumericFeature(name="a", monotone=int(monotone), **numbers),
        NumericFeature(name="b", **numbers),
        NumericFeature(name="c", special=(-9.0,), monotone=-int(monotone), **numbers),
        CategoricalFeature(name="level", levels=names, pair_levels=3),
    ]
    noisy = score + random.logistic(size=rows) / 3
    ranks = noisy.argsort().argsort()
    target, loss, link = {
        "regression": (noisy, SquaredLoss(), "identity"),
        "binary": (noisy > 0, LogisticLoss(), "logit"),
        "multiclass": (ranks * classes // rows, SoftmaxLoss(classes), "softmax"),
        "poisson": (random.poisson(np.exp(score / 2 + 1)), TweedieLoss(1), "log"),
        "gamma": (np.exp(noisy / 2), TweedieLoss(2), "log"),
        "tweedie": (np.exp(noisy / 2) * (ranks > rows // 9), TweedieLoss(1.5), "log"),
        "quantile": (noisy, FunctionLoss(pinball(0.7), "identity", 1, RECIPE.own_loss), ""),
    }[task]
    if own is not None:
        loss = FunctionLoss(OwnLoss(own), link, loss.outputs, RECIPE.own_loss)
    values, weights = np.column_stack([a, b, c, level]), random.uniform(0.5, 1.5, rows)
    given = FitInput(features, Structure(), values, target * 1.0, weights, Validation(), loss)
    return replace(given, **changes)


def fitted(given, device, recipe=QUICK, warn=pytest.fail, progress=None, **options):
    """Unless `warn` is given, any step down to a slower path fails the test."""
    context = FitContext(FitOptions(**{"depth": 2} | options), recipe)
    with computing_with(1):
        return fit_on(device, given, context, progress or Progress(), warn)


def assert_alike(actual, expected, given, share=0.01):
    """The same components, with scores that differ by `share` of their spread at the most."""
    assert actual.draft.components == expected.draft.components
    scores, wanted = (each.draft.scores(given.values) for each in (actual, expected))
    np.testing.assert_allclose(scores, wanted, rtol=0, atol=share * wanted.std())


@contextmanager
def no_collecting():
    """What is only freed by a search for cycles then stays alive, where a test can see it."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
