"""Measure `clearsum score`: its speed beside a script with EBM, and its memory on hard files.

python benchmarks/batch.py DATA_FOLDER speed --peers PYTHON_WITH_THE_PEERS [--rows N]
python benchmarks/batch.py DATA_FOLDER memory
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import heavy_files
from datasets import TARGET, split
from pages import table, write_section
from peaks import CLEARSUM, Cost, measure, ratios
from tools import train_clearsum, train_fifty_components

ROUNDS = 3
EBM_SCRIPT = Path(__file__).parent.resolve() / "ebm_script.py"
LOANS = Path(__file__).parent.parent / "exported_models" / "loans.onnx"
LOAN = {
    "income": 52000,
    "debt_ratio": 0.3,
    "utilisation": 0.5,
    "months_since_late": 12,
    "purpose": "car",
    "has_savings": "true",
}
# Each file holds 1.2 GB of text in one column.
LONG_ROWS, LONG_TEXT = 1200, "x" * 10**6
TEXTS = {"repeated": lambda row: LONG_TEXT, "distinct": lambda row: f"{LONG_TEXT}{row}"}
# The column that holds it, and the flags. In a column of numbers, it has every row rejected.
USES = {
    "Unused": ("note", "--out out.csv"),
    "Used": ("purpose", "--out out.csv"),
    "Kept": ("note", "--out out.parquet --keep note"),
    "Rejected": ("income", "--out out.csv --rejects rejects.parquet"),
}
FILES = [
    *(("repeated", ending) for ending in ("parquet", "xlsx", "csv.zst", "jsonl.zst")),
    *(("distinct", ending) for ending in ("parquet", "xlsx")),
]
WIDE_ROWS = 20_000


def run(folder: Path, model: Path | str, data: str, flags: str) -> Cost:
    return run_and_clear([*CLEARSUM, "score", model, data, *flags.split()], folder)


def run_and_clear(command: list, folder: Path) -> Cost:
    cost = measure(command, folder)
    for path in (*folder.glob("out.*"), *folder.glob("rejects.*")):
        path.unlink()
    return cost


def speed(data: Path, folder: Path, peers: str, rows: int) -> str:
    """The script holds all its rows in memory, so it is spared the longest file."""
    _, test = train_fifty_components(data, folder)
    script = [peers, "-W", "ignore", EBM_SCRIPT]
    subprocess.run([*script, "fit", data, "heloc", folder / "ebm.pickle"], check=True)
    script += ["score", "ebm.pickle", "in.csv", "out.parquet"]
    quarter = test.sample(rows // 4, replace=True, random_state=0)
    header, body = quarter.to_csv(index=False).split("\n", 1)
    results = []
    for quarters in (1, 4, 20):
        with (folder / "in.csv").open("w") as file:
            file.writelines([header + "\n", *[body] * quarters])
        os.sync()
        ours, theirs = [], []
        for _ in range(ROUNDS if quarters <= 4 else 1):
            ours.append(run(folder, "model.onnx", "in.csv", "--out out.parquet --contributions"))
            theirs += [run_and_clear(script, folder)] if quarters <= 4 else []
        beside = ["not run", "", ""]
        if theirs:
            beside = [*min(theirs).cells, ratios(min(theirs), min(ours))]
        results.append([f"{quarters * len(quarter):,}", *min(ours).cells, *beside])
    names = ["Rows", "Time", "Peak memory", "The script's time", "Its memory", "Ratio of rates"]
    return table(names, results)


def memory_with_long_text(folder: Path) -> str:
    results = []
    for kind, ending in FILES:
        peaks = []
        for column, flags in USES.values():
            if not (path := folder / f"{kind}-{column}.{ending}").exists():
                heavy_files.write(path, LOAN, column, LONG_ROWS, TEXTS[kind])
            peaks.append(f"{run(folder, LOANS, path.name, flags).megabytes:.0f} MB")
        results.append([f"`.{ending}`, {kind}", f"{path.stat().st_size / 1000:,.0f} KB", *peaks])
    return table(["File and text", "On disk", *USES], results)


def memory_with_wide_results(folder: Path, test: pd.DataFrame) -> str:
    """The folder holds the model."""
    rows = test.sample(WIDE_ROWS, replace=True, random_state=0, ignore_index=True)
    inputs = {
        "Ordinary": rows,
        "Every cell flagged": rows * float("nan"),
        "Every cell bad": rows.astype(str) + "?",
    }
    endings, results = ("parquet", "csv", "jsonl"), []
    for name, each in inputs.items():
        each.to_parquet(folder / "in.parquet")
        flags = "--contributions --reasons --out out.{0} --rejects rejects.{0}"
        costs = [run(folder, "model.onnx", "in.parquet", flags.format(end)) for end in endings]
        results.append([name, *(f"{cost.megabytes:.0f} MB" for cost in costs)])
    return table(["Rows", *(f"To `.{ending}`" for ending in endings)], results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--peers", metavar="PYTHON", default=sys.executable)
    parser.add_argument("--rows", type=int, default=2_000_000)
    arguments = parser.parse_args()
    data = arguments.data
    with tempfile.TemporaryDirectory() as name:
        if arguments.what == "speed":
            results = speed(data, Path(name), arguments.peers, arguments.rows)
            write_section("benchmarks.md", "batch", results)
        else:
            write_section("benchmarks.md", "long-text", memory_with_long_text(Path(name)))
            train, test = split(data, "optdigits")
            train_clearsum(train, Path(name), max_components=100, penalty=0)
            wide = memory_with_wide_results(Path(name), test.drop(columns=TARGET))
            write_section("benchmarks.md", "wide-results", wide)
