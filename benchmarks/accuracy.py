"""Fit Clearsum and its peers to the same splits, and write the tables and the plot of the docs.

python benchmarks/accuracy.py DATA_FOLDER --peers PYTHON_WITH_THE_PEERS

The peers' environment needs interpret-core==0.7.8, t-boost==0.9.1, lightgbm, pandas, pyarrow and
scikit-learn. Their results are cached; delete the cache on another machine, as times will differ.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from datasets import DATASETS
from pages import table, write_section
from plots import panels, save

HERE = Path(__file__).parent
PEERS = ("ebm", "t-boost", "lightgbm")
TITLES = {"clearsum": "Clearsum", "ebm": "EBM", "t-boost": "t-boost", "lightgbm": "LightGBM"}
# Each would take from 20 minutes to many hours.
NOT_RUN = {("ebm", name) for name in ("madelon", "satimage", "optdigits")}
# A peer that needs longer than this is compared on the first split alone.
SLOW_SECONDS = 120
LARGE_ROWS = 10_000
# EBM does so badly on this set that it alone can decide a mean, so the summary leaves it out.
FLATTERING = "ames"
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1")
# GRAND-SLAMIN's published test AUC, and the hierarchy that it names.
PUBLISHED = {
    "magic": (93.86, None),
    "adult": (91.54, None),
    "churn": (92.40, "strong"),
    "spambase": (98.55, "strong"),
    "satimage": (98.81, None),
    "optdigits": (99.98, None),
    "madelon": (89.25, "weak"),
    "covertype": (98.11, None),
}
# covertype is also fitted to a set size. This is the only size that has been tried.
BUDGET = {"penalty": 0, "max_components": 150}


def run_trial(python: str, data: Path, tool: str, name: str, seed: int, **options) -> dict:
    command = [
        python,
        HERE / "trial.py",
        data,
        tool,
        name,
        str(seed),
        "--options",
        json.dumps(options),
    ]
    threads = ONE_THREAD if options.get("threads", 1) == 1 else {}
    output = subprocess.check_output(command, env={**os.environ, **threads}, text=True)
    print(tool, name, seed, output.splitlines()[-1], file=sys.stderr)
    return json.loads(output.splitlines()[-1])


def collect(arguments: argparse.Namespace) -> pd.DataFrame:
    def cached(tool: str, name: str, seed: int, **options) -> dict:
        path = (
            arguments.cache
            / f"{'-'.join([tool, name, str(seed), *map(str, options.values())])}.json"
        )
        if not path.exists() or (tool == "clearsum" and not arguments.resume):
            python = sys.executable if tool == "clearsum" else arguments.peers
            path.write_text(
                json.dumps(run_trial(python, arguments.data, tool, name, seed, **options))
            )
        return {"tool": tool, "set": name, "seed": seed, **json.loads(path.read_text())}

    arguments.cache.mkdir(exist_ok=True)
    trials = []
    for name, dataset in DATASETS.items():
        if name == "covertype":
            continue
        for tool in TITLES:
            for seed in () if (tool, name) in NOT_RUN else dataset.seeds:
                trials.append(cached(tool, name, seed))
                if tool in PEERS and trials[-1]["seconds"] > SLOW_SECONDS:
                    break
    trials.append(cached("clearsum", "madelon", 0, hierarchy="weak") | {"tool": "weak"})
    trials.append(cached("clearsum", "covertype", 0, threads=2))
    trials.append(cached("clearsum", "covertype", 0, threads=2, **BUDGET) | {"tool": "budget"})
    return pd.DataFrame(trials)


def ratios(trials: pd.DataFrame, peer: str) -> pd.DataFrame:
    """Return Clearsum's figures over the peer's, for each set, on the splits that both ran."""
    by_tool = trials.set_index(["tool", "set", "seed"])[["loss", "components", "seconds"]]
    theirs = by_tool.loc[peer]
    ours = by_tool.loc["clearsum"].loc[theirs.index]
    return ours.groupby("set", sort=False).mean() / theirs.groupby("set", sort=False).mean()


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values.dropna()).mean()))


def summary_table(trials: pd.DataFrame) -> str:
    rows = []
    for peer in PEERS:
        own = ratios(trials, peer).drop(FLATTERING)
        large = own.seconds[[DATASETS[name].rows >= LARGE_ROWS for name in own.index]]
        means = (geometric_mean(each) for each in (own.components, own.seconds, large))
        rows.append(
            [
                TITLES[peer],
                str(len(own)),
                f"{geometric_mean(own.loss):.3f}",
                f"{own.loss.max():.3f}",
                own.loss.idxmax(),
                *("" if np.isnan(each) else f"{each:.3g}" for each in means),
            ]
        )
    header = [
        "Clearsum over",
        "Sets",
        "Loss",
        "Worst loss",
        "Worst set",
        "Components",
        "Time",
        "Time, large sets",
    ]
    return table(header, rows)


def means_by_tool(
    trials: pd.DataFrame, name: str, measure: str, show: Callable[[float], str]
) -> list[str]:
    """Return one set's cells, in the order of `TITLES`. † marks a tool that missed some splits."""
    cells = []
    for tool in TITLES:
        values = trials.loc[(trials["set"] == name) & (trials.tool == tool), measure].dropna()
        mark = "†" if len(values) < len(DATASETS[name].seeds) else ""
        cells.append("" if values.empty else show(values.mean()) + mark)
    return cells


def loss_table(trials: pd.DataFrame) -> str:
    def show(loss: float) -> str:
        return f"{loss:,.0f}" if loss > 1000 else f"{loss:#.4g}"

    rows = [
        [name, each.published, *means_by_tool(trials, name, "loss", show)]
        for name, each in DATASETS.items()
    ]
    return table(["Set", "Published by", *TITLES.values()], rows)


def components_table(trials: pd.DataFrame) -> str:
    header = ["Set", *TITLES.values()]
    rows = [
        [name, *means_by_tool(trials, name, "components", "{:.0f}".format)] for name in DATASETS
    ]
    # The last tool, LightGBM, has no components.
    return table(header[:-1], [row[:-1] for row in rows])


def seconds_table(trials: pd.DataFrame) -> str:
    rows = [[name, *means_by_tool(trials, name, "seconds", "{:.1f} s".format)] for name in DATASETS]
    return table(["Set", *TITLES.values()], rows)


def published_table(trials: pd.DataFrame) -> str:
    first = trials[trials.seed == 0].set_index(["tool", "set"]).auc * 100

    def row(title: str, name: str, tool: str) -> list[str]:
        (auc, hierarchy), ours = PUBLISHED[name], first[tool, name]
        return [title, hierarchy or "", f"{auc:.2f}", f"{ours:.2f}", f"{ours - auc:+.2f}"]

    rows = [
        row(name, name, "weak" if hierarchy == "weak" else "clearsum")
        for name, (_, hierarchy) in PUBLISHED.items()
    ]
    rows.append(row(f"covertype, {BUDGET['max_components']} components", "covertype", "budget"))
    return table(["Set", "Hierarchy named", "GRAND-SLAMIN, quoted", "Clearsum", "Difference"], rows)


def draw(trials: pd.DataFrame) -> None:
    names = [name for name in DATASETS if name != "covertype"]
    figure, axes = panels(1, 3, sharey=True)
    figure.set_figheight(4.4)
    measures = {"loss": "test loss", "components": "components", "seconds": "CPU time"}
    for axis, (measure, title) in zip(axes, measures.items(), strict=True):
        for peer, marker in zip(PEERS[:2], "os", strict=True):
            axis.plot(
                ratios(trials, peer)[measure].reindex(names),
                names,
                marker,
                ms=5,
                label=f"over {TITLES[peer]}",
            )
        axis.axvline(1, c="k", lw=0.8)
        axis.grid(axis="y", lw=0.3)
        axis.set(title=f"Clearsum's {title}", xscale="log" if measure == "seconds" else "linear")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    save(figure, "peers")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", required=True, metavar="PYTHON")
    parser.add_argument("--cache", type=Path, default=HERE / "cache")
    parser.add_argument("--resume", action="store_true", help="reuse Clearsum's results too")
    results = collect(parser.parse_args())
    draw(results)
    for section, make in (
        ("summary", summary_table),
        ("loss", loss_table),
        ("components", components_table),
        ("seconds", seconds_table),
        ("published", published_table),
    ):
        write_section("benchmarks.md", section, make(results))
