"""Cards beside their peers, refits beside new fits, and the cost that an edit reports.

python benchmarks/editing.py DATA_FOLDER --peers PYTHON [scorecard|tariff|refit|cost]...
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_poisson_deviance, roc_auc_score
from sklearn.model_selection import train_test_split

import clearsum
from clearsum_training import refit
from datasets import TARGET, split
from heloc import CODES, DECREASING, INCREASING
from insurance import EXPOSURE
from pages import table, write_section
from tools import fitted

PAGE, SEEDS = "editing.md", (0, 1, 2)
CREDIT_TABLES = ("german_credit", "heloc", "credit_default", "adult")


def peer(python: str, name: str, train: pd.DataFrame, test: pd.DataFrame) -> tuple[str, int, list]:
    with tempfile.TemporaryDirectory() as folder:
        train.to_parquet(Path(folder, "train.parquet"))
        test.to_parquet(Path(folder, "test.parquet"))
        command = [python, Path(__file__).with_name("card_peers.py"), name, folder]
        version, size, predictions = json.loads(subprocess.check_output(command).splitlines()[-1])
    return f"{name} {version}", size, predictions


def cells(model: clearsum.Model) -> int:
    return model.describe()["bands"] or sum(each.size for each in model.file.formula.tables)


def scorecard(data: Path, python: str) -> str:
    results = {}
    for seed in SEEDS:
        train, test = split(data, "heloc", seed)
        directions = {"increasing": INCREASING, "decreasing": DECREASING}
        model = fitted(train, positive="Bad", special={"*": CODES}, **directions)
        own = {"Clearsum, smooth": model, "Clearsum, banded": clearsum.band(model, train)}
        found = [(name, cells(each), each.explain(test).probability) for name, each in own.items()]
        for name, size, probability in [*found, peer(python, "optbinning", train, test)]:
            auc = 100 * roc_auc_score(test[TARGET] == "Bad", probability)
            results.setdefault(name, []).append((size, auc))
    rows = [
        [
            name,
            ", ".join(f"{size:,}" for size, _ in own),
            ", ".join(f"{auc:.2f}" for _, auc in own),
            f"{np.mean(own, axis=0)[1]:.2f}",
        ]
        for name, own in results.items()
    ]
    return table(["heloc, three splits", "Rows of the card", "Test AUC", "Mean"], rows)


def tariff(data: Path, python: str) -> str:
    frame = pd.read_parquet(data / "fremtpl2freq.parquet")
    train, test = train_test_split(frame, test_size=0.2, random_state=0)
    model = fitted(train, task="poisson", exposure=EXPOSURE)
    banded, rate = clearsum.band(model, train), train[TARGET].sum() / train[EXPOSURE].sum()
    found = [
        ("A constant rate", 1, rate * test[EXPOSURE]),
        ("Clearsum, smooth", cells(model), model.predict(test)),
        ("Clearsum, banded", cells(banded), banded.predict(test)),
        peer(python, "glum", train, test),
    ]
    deviances = [mean_poisson_deviance(test[TARGET], each) for _, _, each in found]
    gains = (deviances[0] - np.array(deviances)) / (deviances[0] - deviances[1])
    rows = [
        [name, f"{size:,}", f"{deviance:.5f}", f"{gain:.1%}"]
        for (name, size, _), deviance, gain in zip(found, deviances, gains, strict=True)
    ]
    return table(["fremtpl2freq", "Cells or coefficients", "Test deviance", "Gain kept"], rows)


def loss(model: clearsum.Model, rows: pd.DataFrame) -> float:
    return log_loss(rows[TARGET] == model.labels[1], model.explain(rows).probability)


def strongest(model: clearsum.Model) -> str:
    mains = [each for each in model.describe()["components"] if len(each["features"]) == 1]
    return max(mains, key=lambda each: each["importance"])["name"]


def refits(data: Path, _: str) -> str:
    rows = []
    for name in CREDIT_TABLES:
        train, test = split(data, name)
        first, second = train_test_split(train, test_size=0.5, random_state=0)
        old = fitted(first)
        later = refit(old, second), fitted(second)
        flipped = [np.mean(each.predict(test) != old.predict(test)) for each in later]
        # The strongest feature stops meaning anything, as if its source had broken.
        broken, random = strongest(old), np.random.default_rng(0)
        second, changed = (
            each.assign(**{broken: random.permutation(each[broken])}) for each in (second, test)
        )
        rows.append(
            [
                name,
                " / ".join(f"{each:.1%}" for each in flipped),
                " / ".join(f"{loss(each, test):.3f}" for each in (old, *later)),
                " / ".join(
                    f"{loss(each, changed):.3f}"
                    for each in (old, refit(old, second), fitted(second))
                ),
            ]
        )
    header = ["Table", "Flipped: refit / new fit", "Log loss: old / refit / new fit"]
    return table([*header, "The same, with one feature broken"], rows)


def cost(data: Path, _: str) -> str:
    rows = []
    for name in CREDIT_TABLES:
        train, test = split(data, name)
        model = fitted(train)
        changes = [{"drop": strongest(model), "why": "a benchmark"}]
        edited = clearsum.edit(model, changes, train)
        told = edited.describe()["history"][0]["data"]["cost"]
        rise = told["after"]["log_loss"] - told["before"]["log_loss"]
        rises = [
            loss(each, test) - loss(model, test) for each in (edited, clearsum.edit(model, changes))
        ]
        rows.append(
            [name, f"{rise:.4f} ± {told['margin']:.4f}", *(f"{each:.4f}" for each in rises)]
        )
    return table(["Table", "Reported", "On test rows", "On test rows, with no refit"], rows)


if __name__ == "__main__":
    experiments = {"scorecard": scorecard, "tariff": tariff, "refit": refits, "cost": cost}
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", required=True, help="a Python with optbinning and glum")
    parser.add_argument("chosen", nargs="*")
    arguments = parser.parse_intermixed_args()
    for name in arguments.chosen or experiments:
        write_section(PAGE, name, experiments[name](arguments.data, arguments.peers))
