"""A small monotone credit model on FICO's HELOC data, checked through its ONNX file.

python benchmarks/heloc.py DATA_FOLDER
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from datasets import TARGET, split
from pages import table, write_section
from tools import train_clearsum

# From FICO's data dictionary, for the probability of Bad.
CODES = [-9, -8, -7]
DECREASING = [
    "ExternalRiskEstimate", "MSinceOldestTradeOpen", "MSinceMostRecentTradeOpen", "AverageMInFile",
    "NumSatisfactoryTrades", "PercentTradesNeverDelq", "MSinceMostRecentDelq",
    "MSinceMostRecentInqexcl7days",
]  # fmt: skip
INCREASING = [
    "NumTrades60Ever2DerogPubRec", "NumTrades90Ever2DerogPubRec", "NumTradesOpeninLast12M",
    "NumInqLast6M", "NumInqLast6Mexcl7days", "NetFractionRevolvingBurden",
    "NetFractionInstallBurden", "NumBank2NatlTradesWHighUtilization",
]  # fmt: skip
SWEPT_ROWS, SWEEP_STEPS = 500, 200


def largest_violation(model, rows: pd.DataFrame, name: str, direction: int) -> float:
    sweep = np.linspace(0, rows[name].max() * 1.2, SWEEP_STEPS)
    swept = rows.loc[rows.index.repeat(SWEEP_STEPS)].assign(**{name: np.tile(sweep, len(rows))})
    gains = direction * np.diff(model.explain(swept).score.reshape(len(rows), -1))
    return max(0.0, -gains.min())


def code_gaps(test: pd.DataFrame, bad: pd.Series, probability: np.ndarray) -> pd.DataFrame:
    """Compare prediction and outcome for each feature's code that 100 or more rows hold."""
    gaps = []
    for name in test.columns.drop(TARGET):
        for code in CODES:
            if (rows := test[name] == code).sum() >= 100:
                gap = abs(probability[rows].mean() - bad[rows].mean())
                gaps.append({"points": 100 * gap, "errors": gap / bad[rows].sem()})
    return pd.DataFrame(gaps)


if __name__ == "__main__":
    train, test = split(Path(sys.argv[1]), "heloc")
    options = {"positive": "Bad", "increasing": INCREASING, "decreasing": DECREASING}
    special = dict.fromkeys(train.columns.drop(TARGET), CODES)
    with tempfile.TemporaryDirectory() as folder:
        model = train_clearsum(train, Path(folder), **options, special=special, max_components=20)
    bad, result = test[TARGET] == "Bad", model.explain(test)
    directions = dict.fromkeys(INCREASING, 1) | dict.fromkeys(DECREASING, -1)
    worst = max(largest_violation(model, test[:SWEPT_ROWS], *each) for each in directions.items())
    gaps = code_gaps(test, bad, result.probability)
    outside = gaps[(gaps.points > 5) & (gaps.errors > 2)]
    misses = [
        f"; one is off by {points:.1f} points, {errors:.2f} errors"
        for points, errors in outside.values
    ]
    rows = [
        ["Components", str(len(result.components))],
        ["Test AUC", f"{100 * roc_auc_score(bad, result.probability):.2f}"],
        ["Largest move against a direction", f"{worst:.1g}"],
        [
            "Codes predicted within five points or two standard errors",
            f"{len(gaps) - len(outside)} of {len(gaps)}{''.join(misses)}",
        ],
    ]
    write_section("monotonicity.md", "heloc", table(["Measure", "Result"], rows))
