"""Fit one tool to one split, and print its figures as JSON.

Each trial is a process of its own, so that the peers can live in another environment.
"""

import argparse
import json
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from datasets import DATASETS, TARGET, split
from tools import TOOLS

WARM_UP_ROWS = 120


def score(task: str, truth: pd.Series, predicted: np.ndarray) -> dict[str, float]:
    if task == "regression":
        return {"loss": root_mean_squared_error(truth, predicted)}
    classes = np.unique(truth, return_inverse=True)[1]
    ranking = predicted[:, 1] if task == "binary" else predicted
    return {
        "loss": log_loss(classes, predicted),
        "auc": roc_auc_score(classes, ranking, multi_class="ovo"),
    }


def run_trial(folder: Path, tool: str, name: str, seed: int, tuning: bool, **options) -> dict:
    train, test = split(folder, name, seed, tuning)
    task = DATASETS[name].task
    started, wall_started = time.process_time(), time.perf_counter()
    predict, count_components = TOOLS[tool](train, task, seed, **options)
    seconds, wall_seconds = time.process_time() - started, time.perf_counter() - wall_started
    return {
        **score(task, test[TARGET], predict(test.drop(columns=TARGET))),
        "components": count_components(),
        "seconds": seconds,
        "wall_seconds": wall_seconds,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def warm_up(tool: str) -> None:
    """Take imports and compilation out of the timed fit."""
    values = np.random.default_rng(0).normal(size=(WARM_UP_ROWS, 3))
    TOOLS[tool](pd.DataFrame(values, columns=["a", "b", TARGET]), "regression", 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("name", choices=DATASETS)
    parser.add_argument("seed", type=int)
    parser.add_argument("--tuning", action="store_true", help="leave the test rows untouched")
    parser.add_argument("--options", type=json.loads, default={}, help="for Clearsum, as JSON")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up(arguments.tool)
    trial = arguments.data, arguments.tool, arguments.name, arguments.seed, arguments.tuning
    print(json.dumps(run_trial(*trial, **arguments.options)))
