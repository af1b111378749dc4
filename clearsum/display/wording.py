"""The words for a model's metrics, for the command line and the pages alike."""

from collections.abc import Mapping
from typing import Any

TITLES = {
    "auc": "AUC",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "r2": "R²",
    "deviance": "mean deviance",
    "actual_over_expected": "actual over expected",
    "pinball": "pinball loss",
    "coverage": "share at or below the prediction",
}

HELD_OUT_ROWS = {
    "random": "{held_out_rows:,} of {rows:,} rows, by a fit that never saw them",
    "group": "{held_out_rows:,} of {rows:,} rows, in whole groups, by a fit that never saw them",
    "time": "the latest {held_out_rows:,} of {rows:,} rows, by a fit that never saw them",
    "file": "the {held_out_rows:,} rows of the validation data",
    "fresh": "{held_out_rows:,} rows that are not the training file",
    "withdrawn": "{held_out_rows:,} of the {rows:,} training rows, taken back out of the fit",
}


def describe_held_out(training: Mapping[str, Any]) -> str:
    """`training` is that part of `Model.describe`."""
    if not training["held_out"]:
        return "not known, since the tables were changed with no data to measure them on"
    figures = ", ".join(f"{TITLES[key]} {value:.5g}" for key, value in training["held_out"].items())
    return f"{figures} (on {HELD_OUT_ROWS[training['validation']].format(**training)})"
