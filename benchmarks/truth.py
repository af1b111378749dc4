"""Measure whether explanations are true and steady, and write the tables of docs/truth.md.

python benchmarks/truth.py DATA_FOLDER [planted|refits|directions|smooth]...

`refits` needs interpret-core 0.7.8. EBM's figures are cached; delete the cache to renew them.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from accuracy import HERE, PUBLISHED
from datasets import TARGET, split
from pages import table, write_section
from planted import SCENARIOS, draw, judge
from refits import account_of_clearsum, account_of_ebm, compare_refits
from tools import fitted

DRAWS, REFITS = 3, 3
# The targets for planted models hold from this many rows.
ENOUGH_ROWS = 3000
# Whether EBM is run too. It needs minutes for each fit of the others.
REFITTED = {
    "german_credit": True,
    "heloc": True,
    "credit_default": True,
    "churn": False,
    "adult": False,
}
# Each rises in a and b, which lie between 0 and 1. Six more features are idle.
RISING = {
    "3ab": lambda a, b: 3 * a * b,
    "√a + b³": lambda a, b: np.sqrt(a) + b**3,
    "a step in a, plus b": lambda a, b: (a > 0.6) + b,
    "2 min(a, b)": lambda a, b: 2 * np.minimum(a, b),
}
ROWS_AND_NOISE = ((200, 0.5), (3000, 0.5), (3000, 0.1))


def planted(arguments: argparse.Namespace) -> None:
    fits = []
    for scenario in SCENARIOS:
        for rows in scenario.rows:
            for seed in range(DRAWS):
                truth = draw(scenario, arguments.data, rows, seed)
                figures = judge(fitted(truth.frame, **truth.options), truth)
                fits.append({"name": scenario.name, "rows": rows, **figures})
    results = pd.DataFrame(fits)

    def cells(means: pd.Series) -> list[str]:
        curves = [f"{means.turns:.1f}", f"{means.coverage:.0%}"] if means.turns >= 0 else ["", ""]
        return [f"{means.false:.1f}", f"{means.missed:.1f}", *curves, f"{means.error:.2f}"]

    lines = [
        [name.capitalize(), f"{rows:,}", *cells(means)]
        for (name, rows), means in results.groupby(["name", "rows"], sort=False).mean().iterrows()
    ]
    overall = results[results.rows >= ENOUGH_ROWS].mean(numeric_only=True)
    lines.append(["**Mean**", f"{ENOUGH_ROWS:,} or more", *cells(overall)])
    header = ["Scenario", "Rows", "False", "Missed", "False turns", "Coverage", "Error"]
    write_section("truth.md", "planted", table(header, lines))


def refits(arguments: argparse.Namespace) -> None:
    lines = []
    for name, has_peer in REFITTED.items():
        train, test = split(arguments.data, name)
        test = test.drop(columns=TARGET)
        results = {"Clearsum": compare_refits(partial(account_of_clearsum, test), train, REFITS)}
        if has_peer:
            cached = arguments.cache / f"ebm-refits-{name}.json"
            if not cached.exists():
                cached.write_text(
                    json.dumps(compare_refits(partial(account_of_ebm, test), train, REFITS))
                )
            results["EBM"] = json.loads(cached.read_text())
        lines += [
            [
                name,
                tool,
                " to ".join(map(str, sorted({each["fewest"], each["most"]}))),
                f"{each['common']:.2f}",
                f"{each['flipped']:.1%}",
                f"{each['reasons']:.1%}",
            ]
            for tool, each in results.items()
        ]
    header = ["Set", "Tool", "Components", "In common", "Decisions flipped", "Reasons changed"]
    write_section("truth.md", "refits", table(header, lines))


def directions(_: argparse.Namespace) -> None:
    def generated(function, rows: int, noise: float, seed: int) -> pd.DataFrame:
        random = np.random.default_rng([seed, rows])
        frame = pd.DataFrame(random.random((rows, 8)), columns=list("abcdefgh"))
        return frame.assign(**{TARGET: random.normal(function(frame.a, frame.b), noise)})

    def error(function, rows: int, noise: float, **options) -> float:
        test = generated(function, 5000, 0, DRAWS)
        models = (fitted(generated(function, rows, noise, s), **options) for s in range(DRAWS))
        return np.mean([(model.predict(test) - test[TARGET]) ** 2 for model in models]) ** 0.5

    def ratio(*case) -> str:
        return f"{error(*case, increasing=['a', 'b']) / error(*case):.2f}"

    lines = [
        [name, *(ratio(function, *each) for each in ROWS_AND_NOISE)]
        for name, function in RISING.items()
    ]
    header = ["Truth", *(f"{rows:,} rows, noise {noise}" for rows, noise in ROWS_AND_NOISE)]
    write_section("truth.md", "directions", table(header, lines))


def smooth(arguments: argparse.Namespace) -> None:
    lines = []
    for name in ("magic", "adult", "churn", "spambase"):
        train, test = split(arguments.data, name)
        model, quoted = fitted(train, detail="none"), PUBLISHED[name][0]
        auc = 100 * roc_auc_score(test[TARGET] == model.labels[1], model.explain(test).score)
        lines.append([name, f"{quoted:.2f}", f"{auc:.2f}", f"{auc - quoted:+.2f}"])
    header = ["Set", "GRAND-SLAMIN, quoted", "`--detail none`", "Difference"]
    write_section("claims.md", "smooth", table(header, lines))


if __name__ == "__main__":
    measures = {each.__name__: each for each in (planted, refits, directions, smooth)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("measures", nargs="*", default=list(measures))
    parser.add_argument("--cache", type=Path, default=HERE / "cache")
    chosen = parser.parse_args()
    chosen.cache.mkdir(exist_ok=True)
    for name in chosen.measures:
        measures[name](chosen)
