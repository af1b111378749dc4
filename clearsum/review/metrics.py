"""How well scores match outcomes."""

from itertools import combinations

import numpy as np

from clearsum.arrays import Bools, Floats
from clearsum.core.tasks import LOSSES, Task


def measure(
    task: Task, parameter: float | None, scores: Floats, target: Floats, weights: Floats
) -> dict[str, float]:
    """`scores` is [rows, outputs], with any offset. `parameter` is the power or the quantile.

    A metric that these rows cannot give is left out.
    """

    def mean(values: Floats | Bools) -> float:
        return float(np.average(values, weights=weights))

    if not len(target):
        return {}
    if task in ("binary", "multiclass"):
        return _of_classes(scores, target, weights)
    score = scores[:, 0]
    if parameter is None:
        error, variance = mean((score - target) ** 2), mean((target - mean(target)) ** 2)
        return {"rmse": error**0.5, **({"r2": 1 - error / variance} if variance > 0 else {})}
    if task == "quantile":
        pinball = (target - score) * (parameter - (target < score))
        return {"pinball": mean(pinball), "coverage": mean(target <= score)}
    return {
        "deviance": mean(_deviance(np.exp(score), target, parameter)),
        "actual_over_expected": mean(target) / mean(np.exp(score)),
    }


def loss_among(metrics: dict[str, float]) -> float:
    return next(metrics[name] for name in LOSSES if name in metrics)


def _deviance(expected: Floats, target: Floats, power: float) -> Floats:
    ratio = target / expected
    logarithm = np.log(np.where(target > 0, ratio, 1))
    if power == 1:
        half = target * logarithm - target + expected
    elif power == 2:
        half = ratio - logarithm - 1
    else:
        low, high = 1 - power, 2 - power
        half = expected**high * (ratio**high / (low * high) - ratio / low + 1 / high)
    return np.asarray(2 * half)


def _of_classes(scores: Floats, target: Floats, weights: Floats) -> dict[str, float]:
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    log_probabilities = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    classes = target.astype(int)
    of_truth = log_probabilities[np.arange(len(classes)), classes]
    metrics = {"log_loss": float(-np.average(of_truth, weights=weights))}
    areas = []
    for pair in combinations(np.unique(classes), 2):  # One against one, over the classes present.
        rows = np.isin(classes, pair)
        areas += [
            _auc(classes[rows] == each, log_probabilities[rows, each], weights[rows])
            for each in pair
        ]
    return {"auc": float(np.mean(areas)), **metrics} if areas else metrics


def _auc(is_positive: Bools, scores: Floats, weights: Floats) -> float:
    ranks = np.unique(scores, return_inverse=True)[1]
    positive, negative = (
        np.bincount(ranks, weights * side) for side in (is_positive, ~is_positive)
    )
    below = negative.cumsum() - negative / 2
    return float((positive / positive.sum()) @ (below / negative.sum()))
