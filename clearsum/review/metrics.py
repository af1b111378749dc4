"""How well scores match outcomes.

`scores` is [rows, outputs], with any offset. `parameter` is the power or the quantile. A metric
that the rows cannot give is left out.
"""

from itertools import combinations

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.tasks import LOSSES, Task
from clearsum.review.estimates import Estimate, Interval, Ranking, mean_of

# The values that each metric can have, where that is not just anything from 0 up.
BOUNDS = {"auc": (0, 1), "gini": (-1, 1), "ks": (0, 1), "coverage": (0, 1), "r2": (-np.inf, 1)}


def measure(
    task: Task, parameter: float | None, scores: Floats, target: Floats, weights: Floats
) -> dict[str, float]:
    return values_of(estimate(task, parameter, scores, target, weights))


def estimate(
    task: Task, parameter: float | None, scores: Floats, target: Floats, weights: Floats
) -> dict[str, Estimate]:
    if not len(target):
        return {}
    name, loss = estimate_loss(task, parameter, scores, target, weights)
    if task in ("binary", "multiclass"):
        return {**_auc(scores, target, weights), name: loss}
    if task == "quantile":
        return {name: loss, "coverage": mean_of(target <= scores[:, 0], weights)}
    if parameter is not None:
        ratio = mean_of(target, weights) / mean_of(np.exp(scores[:, 0]), weights)
        return {name: loss, "actual_over_expected": ratio}
    error = mean_of((scores[:, 0] - target) ** 2, weights)
    variance = mean_of((target - np.average(target, weights=weights)) ** 2, weights)
    return {name: loss, **({"r2": (error / variance).scaled(-1, 1)} if variance.value else {})}


def estimate_loss(
    task: Task, parameter: float | None, scores: Floats, target: Floats, weights: Floats
) -> tuple[str, Estimate]:
    """Return the name of the task's loss, and the loss."""
    if task == "multiclass":
        of_truth = _log_probabilities(scores)[np.arange(len(target)), target.astype(int)]
        return "log_loss", mean_of(-of_truth, weights)
    score = scores[:, 0]
    if task == "binary":
        return "log_loss", mean_of(np.logaddexp(0, score) - target * score, weights)
    if parameter is None:
        return "rmse", mean_of((score - target) ** 2, weights).root()
    if task == "quantile":
        return "pinball", mean_of((target - score) * (parameter - (target < score)), weights)
    return "deviance", mean_of(_deviance(np.exp(score), target, parameter), weights)


def loss_among(metrics: dict[str, float]) -> float:
    return next(metrics[name] for name in LOSSES if name in metrics)


def values_of(estimates: dict[str, Estimate]) -> dict[str, float]:
    return {name: each.value for name, each in estimates.items()}


def intervals_of(estimates: dict[str, Estimate]) -> dict[str, Interval | None]:
    return {name: each.interval(*BOUNDS.get(name, (0,))) for name, each in estimates.items()}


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


def _log_probabilities(scores: Floats) -> Floats:
    return np.asarray(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))


def _auc(scores: Floats, target: Floats, weights: Floats) -> dict[str, Estimate]:
    """One against one, over the classes present."""
    classes = np.unique(target).astype(int)
    if len(classes) < 2:
        return {}
    if scores.shape[1] == 1:
        return {"auc": Ranking.of(scores[:, 0], weights * target, weights * (1 - target)).area()}
    log_probabilities, areas, pulls = _log_probabilities(scores), [], np.zeros(len(target))
    for pair in combinations(classes, 2):
        rows = np.isin(target, pair)
        for each in pair:
            own, weight = target[rows] == each, weights[rows]
            area = Ranking.of(log_probabilities[rows, each], weight * own, weight * ~own).area()
            areas.append(area.value)
            pulls[rows] += area.pulls
    return {"auc": Estimate(float(np.mean(areas)), pulls / len(areas))}
