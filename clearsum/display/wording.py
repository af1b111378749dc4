"""The words for a model's metrics, for the command line and the pages alike."""

from collections.abc import Mapping
from typing import Any

from clearsum.core.tasks import LOSSES
from clearsum.display.numerals import amount

TITLES = {
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "r2": "R²",
    "deviance": "mean deviance",
    "rate_deviance": "deviance weighted by exposure",
    "actual_over_expected": "actual over expected",
    "pinball": "pinball loss",
    "coverage": "share at or below the prediction",
}

SWAP_TITLES = {
    "swap_in": "Swap in: now approved",
    "swap_out": "Swap out: now declined",
    "both_favourable": "Approved by both",
    "both_adverse": "Declined by both",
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
    metrics = training["held_out"].items()
    figures = ", ".join(f"{TITLES[key]} {amount(value, 5)}" for key, value in metrics)
    return f"{figures} (on {HELD_OUT_ROWS[training['validation']].format(**training)})"


def describe_winner(intervals: Mapping[str, tuple[float, float] | None]) -> str:
    """`intervals` has that of each metric's change, from an old model to a new one."""
    loss = next(name for name in LOSSES if name in intervals)
    low, high = intervals[loss] or (0, 0)
    if low <= 0 <= high:
        return f"These rows do not show that either model has the lower {TITLES[loss]}."
    return f"The {'new' if high < 0 else 'old'} model has the lower {TITLES[loss]}, beyond chance."
