"""Clearsum's metrics, as scikit-learn works them out."""

from itertools import permutations

import numpy as np
from sklearn import metrics


def reference_metrics(task, parameter, target, predicted, weights):
    """`predicted` is on the target's scale. For classes, it holds their probabilities."""
    both, weighted = (target, predicted), {"sample_weight": weights}
    if task in ("binary", "multiclass"):
        return {"auc": _auc(*both, weights), "log_loss": metrics.log_loss(*both, **weighted)}
    if task == "regression":
        return {
            "rmse": metrics.root_mean_squared_error(*both, **weighted),
            "r2": metrics.r2_score(*both, **weighted),
        }
    if task == "quantile":
        return {
            "pinball": metrics.mean_pinball_loss(*both, alpha=parameter, **weighted),
            "coverage": weights[target <= predicted].sum() / weights.sum(),
        }
    return {
        "deviance": metrics.mean_tweedie_deviance(*both, power=parameter, **weighted),
        "actual_over_expected": (weights @ target) / (weights @ predicted),
    }


def _auc(target, probabilities, weights):
    if probabilities.ndim == 1:
        return metrics.roc_auc_score(target, probabilities, sample_weight=weights)
    if (weights == 1).all():
        return metrics.roc_auc_score(target, probabilities, multi_class="ovo")
    # scikit-learn's one-against-one takes no weights, so average its AUC of each pair of classes.
    classes, areas = range(probabilities.shape[1]), []
    for own, other in permutations(classes, 2):
        rows = np.isin(target, [own, other])
        areas.append(_auc(target[rows] == own, probabilities[rows, own], weights[rows]))
    return np.mean(areas)
