"""The metrics of the closing summary."""

from itertools import combinations

import numpy as np
from sklearn.metrics import roc_auc_score

from clearsum.arrays import Floats
from clearsum.format.metadata import Task


def measure(task: Task, scores: Floats, target: Floats, weights: Floats) -> dict[str, float]:
    """`scores` is [rows, outputs]. A metric that these rows cannot give is left out."""
    if task == "regression":
        error = np.average((scores[:, 0] - target) ** 2, weights=weights)
        variance = np.average((target - np.average(target, weights=weights)) ** 2, weights=weights)
        explained = {"r2": float(1 - error / variance)} if variance > 0 else {}
        return {"rmse": float(np.sqrt(error)), **explained}

    if task == "binary":
        scores = np.column_stack([np.zeros(len(scores)), scores])
    log_probabilities = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    classes = target.astype(int)
    of_truth = log_probabilities[np.arange(len(classes)), classes]
    metrics = {"log_loss": float(-np.average(of_truth, weights=weights))}
    areas = []
    for pair in combinations(np.unique(classes), 2):  # One against one, over the classes present.
        rows = np.isin(classes, pair)
        areas += [
            roc_auc_score(
                classes[rows] == each, log_probabilities[rows, each], sample_weight=weights[rows]
            )
            for each in pair
        ]
    return {"auc": float(np.mean(areas)), **metrics} if areas else metrics
