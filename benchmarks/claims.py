"""Test GRAND-SLAMIN's other claims, and draw the results.

python benchmarks/claims.py DATA_FOLDER [backpropagation|hierarchy|stability|rates]...
"""

import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from clearsum_training.recipe import RECIPE
from clearsum_training.selection.gated_fit import GatedFit
from datasets import TARGET, split
from pages import table, write_section
from plots import panels, save
from tools import fitted

HIERARCHIES = ("none", "weak", "strong")
# From the authors' slides: each of these tools' test AUC, and the features that it used.
QUOTED_TOOLS = ("NODE-GA²M", "GAMI-Net", "SIAN")
QUOTED = {
    "magic": ((94.27, 10), (91.72, 10), (93.02, 10)),
    "adult": ((91.75, 14), (91.01, 14), (90.67, 14)),
    "churn": ((89.62, 19), (90.05, 18), (92.98, 19)),
    "spambase": ((98.78, 57), (98.67, 52), (98.28, 55)),
    "madelon": ((60.07, 500), (88.14, 61), (83.18, 490)),
}


def auc(model, test: pd.DataFrame) -> float:
    return 100 * roc_auc_score(test[TARGET] == model.labels[1], model.explain(test).score)


def backpropagation(data: Path) -> None:
    """madelon is one batch, so each step of the gated model is an epoch.

    The default penalty is too low to close many gates, so this gives one.
    """
    train, test = split(data, "madelon")
    figure, axes = panels(1, 2)
    rows, step = [], GatedFit.step
    for name, pruned_at_once in (("sparse", RECIPE.gates.pruned_at_once), ("dense", 2)):
        epochs = []

        def timed(model, penalty, epochs=epochs):
            started = time.process_time()
            step(model, penalty)
            epochs.append((len(model.layout.components), time.process_time() - started))

        recipe = replace(RECIPE, gates=replace(RECIPE.gates, pruned_at_once=pruned_at_once))
        with mock.patch.object(GatedFit, "step", timed):
            model = fitted(train, hierarchy="weak", penalty=0.002, recipe=recipe)
        active, seconds = np.array(epochs).T
        axes[0].plot(active, label=name)
        axes[1].plot(np.arange(1, len(seconds)), seconds[1:], lw=1)
        rows.append(
            [
                name,
                f"{seconds[1:].sum():.1f} s",
                f"{1000 * np.median(seconds[-10:]):.1f} ms",
                f"{auc(model, test):.2f}",
            ]
        )
    axes[0].set(xlabel="epoch", ylabel="components in the computation", ylim=0)
    axes[1].set(xlabel="epoch", ylabel="CPU seconds", ylim=0)
    axes[0].legend()
    save(figure, "backpropagation")
    write_section(
        "claims.md",
        "backpropagation",
        table(["Backpropagation", "All epochs", "A late epoch", "Test AUC"], rows),
    )


def hierarchy(data: Path) -> None:
    figure, axes = panels(1, 3)
    found = np.zeros((3, len(QUOTED), len(HIERARCHIES)))
    for row, name in enumerate(QUOTED):
        train, test = split(data, name)
        for column, each in enumerate(HIERARCHIES):
            model = fitted(train, hierarchy=each)
            found[:, row, column] = (
                auc(model, test),
                len(model.features),
                len(model.describe()["components"]),
            )
    for axis, values, title in zip(
        axes, found, ("test AUC", "features", "components"), strict=True
    ):
        for column, each in enumerate(HIERARCHIES):
            axis.plot(
                values[:, column],
                np.arange(len(QUOTED)) + 0.15 * (column - 1),
                "os^"[column],
                ms=4,
                label=each,
            )
        axis.set(title=title, yticks=range(len(QUOTED)), yticklabels=list(QUOTED))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    save(figure, "hierarchy")
    write_hierarchy_tables(*found)


def write_hierarchy_tables(aucs: np.ndarray, features: np.ndarray, components: np.ndarray) -> None:
    """Each argument is [sets, hierarchies]."""
    quoted_aucs, quoted_features = np.moveaxis(np.array(list(QUOTED.values())), 2, 0)
    ours = ["Set", *map(str.capitalize, HIERARCHIES)]
    with_quoted = [*ours, *(f"{tool}, quoted" for tool in QUOTED_TOOLS)]
    for section, header, values, digits in (
        ("hierarchy-auc", with_quoted, np.hstack([aucs, quoted_aucs]), 2),
        ("hierarchy-features", with_quoted, np.hstack([features, quoted_features]), 0),
        ("hierarchy-components", ours, components, 0),
    ):
        rows = [
            [name, *(f"{each:.{digits}f}" for each in row)]
            for name, row in zip(QUOTED, values, strict=True)
        ]
        write_section("claims.md", section, table(header, rows))


def stability(data: Path, seeds: int = 5, shown: str = "hr") -> None:
    train = split(data, "bike_sharing")[0][:4000]
    features = list(train.columns.drop(TARGET))
    figure, axes = panels(1, 3, sharey=True)
    rows, order = [], np.argsort(train[shown].to_numpy())
    for axis, each in zip(axes, HIERARCHIES, strict=True):
        effects = np.zeros((seeds, len(features), len(train)))
        for seed in range(seeds):
            result = fitted(train, hierarchy=each, seed=seed, max_components=15).explain(train)
            for name, column in zip(result.components, result.contributions.T, strict=True):
                if name in features:
                    effects[seed, features.index(name)] = column
            axis.plot(
                train[shown].to_numpy()[order], effects[seed, features.index(shown), order], lw=1
            )
        axis.set(title=each, xlabel=shown)
        rows.append([each, f"{np.sqrt(effects.var(axis=0, ddof=1).mean()):.2f}"])
    axes[0].set(ylabel="main effect, rentals")
    save(figure, "stability")
    write_section(
        "claims.md", "stability", table(["Hierarchy", "Spread of main effects, rentals"], rows)
    )


def planted(rows: int, seed: int, pairs: bool) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (8, rows))
    truth = np.sin(3 * x[0]) + 2 * np.abs(x[1]) + x[2] ** 3
    truth += pairs * (np.sin(3 * x[0] * x[1]) + 2 * np.maximum(x[1], x[2]))
    return pd.DataFrame(x.T).add_prefix("x").assign(
        **{TARGET: truth + random.normal(size=rows)}
    ), truth


def rates(_: Path, sizes: tuple[int, ...] = (250, 1000, 4000, 16000, 64000)) -> None:
    figure, axis = panels(1, 1)
    rows = []
    for name, pairs, quoted in (
        ("main effects", False, "−0.67"),
        ("with pairs", True, "−0.42 to −0.5"),
    ):
        test, truth = planted(20_000, 99, pairs)
        errors = [
            np.mean(
                [
                    (fitted(planted(size, seed, pairs)[0]).predict(test) - truth) ** 2
                    for seed in range(2)
                ]
            )
            for size in sizes
        ]
        axis.loglog(sizes, errors, "o-", label=name)
        slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
        rows.append([name, f"{slope:.2f}".replace("-", "−"), quoted])
    axis.set(xlabel="rows", ylabel="squared error against the truth")
    axis.legend()
    save(figure, "rates")
    write_section(
        "claims.md", "rates", table(["Planted model", "Fitted slope", "The slides' bound"], rows)
    )


if __name__ == "__main__":
    experiments = {each.__name__: each for each in (backpropagation, hierarchy, stability, rates)}
    for chosen in sys.argv[2:] or experiments:
        experiments[chosen](Path(sys.argv[1]))
