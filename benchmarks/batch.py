"""Measure `clearsum score`: its speed beside the bare ONNX session, and its memory on hard files.

python benchmarks/batch.py DATA_FOLDER [speed | memory]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet

import heavy_files
from clearsum.scoring.session import ROWS_IN_A_RUN
from datasets import TARGET, split
from pages import table, write_section
from tools import train_clearsum, train_fifty_components

MILLION, ROUNDS = 1_000_000, 3
# A child's peak memory counts its parent's, so a small process starts the job and reports on it.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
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


def bare_rate(model, rows) -> float:
    """Return rows per second, from encoded inputs in memory, in blocks that fit the cache."""
    values, size = model.encode(rows).copy(order="C"), ROWS_IN_A_RUN["cpu"]
    started = time.perf_counter()
    for first in range(0, len(values), size):
        model.session.runtime.run(None, {"features": values[first : first + size]})
    return len(values) / (time.perf_counter() - started)


def score(folder: Path, million: pa.Table, copies: int) -> tuple[float, float]:
    with parquet.ParquetWriter(folder / "in.parquet", million.schema) as writer:
        for _ in range(copies):
            writer.write_table(million)
    os.sync()
    return run(folder, "model.onnx", "in.parquet", "--out out.parquet --contributions")


def run(folder: Path, model: Path | str, data: str, flags: str) -> tuple[float, float]:
    """Return the seconds and the peak MB of the whole command."""
    job = [sys.executable, "-m", "clearsum_cli", "score", model, data, *flags.split()]
    started = time.perf_counter()
    peak = float(subprocess.check_output([sys.executable, "-c", MEASURE, *job], cwd=folder))
    seconds = time.perf_counter() - started
    for path in (*folder.glob("out.*"), *folder.glob("rejects.*")):
        path.unlink()
    return seconds, peak


def speed(data: Path, folder: Path) -> str:
    model, test = train_fifty_components(data, folder)
    rows = test.sample(MILLION, replace=True, random_state=0, ignore_index=True)
    bare, results = max(bare_rate(model, rows) for _ in range(ROUNDS)), []
    for copies in (1, 10):
        seconds, peak = min(score(folder, pa.table(rows), copies) for _ in range(ROUNDS))
        rate = copies * MILLION / seconds
        figures = [f"{seconds:.1f} s", f"{peak:.0f} MB", f"{rate:,.0f}", f"{rate / bare:.2f}"]
        results.append([f"{copies * MILLION:,}", *figures])
    return table(["Rows", "Time", "Peak memory", "Rows/s", "Over the bare session"], results)


def memory_with_long_text(folder: Path) -> str:
    results = []
    for kind, ending in FILES:
        peaks = []
        for column, flags in USES.values():
            if not (path := folder / f"{kind}-{column}.{ending}").exists():
                heavy_files.write(path, LOAN, column, LONG_ROWS, TEXTS[kind])
            peaks.append(f"{run(folder, LOANS, path.name, flags)[1]:.0f} MB")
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
        peaks = [run(folder, "model.onnx", "in.parquet", flags.format(end))[1] for end in endings]
        results.append([name, *(f"{peak:.0f} MB" for peak in peaks)])
    return table(["Rows", *(f"To `.{ending}`" for ending in endings)], results)


if __name__ == "__main__":
    data, wanted = Path(sys.argv[1]), sys.argv[2:] or ["speed", "memory"]
    with tempfile.TemporaryDirectory() as name:
        if "speed" in wanted:
            write_section("benchmarks.md", "batch", speed(data, Path(name)))
        if "memory" in wanted:
            write_section("benchmarks.md", "long-text", memory_with_long_text(Path(name)))
            train, test = split(data, "optdigits")
            train_clearsum(train, Path(name), max_components=100, penalty=0)
            wide = memory_with_wide_results(Path(name), test.drop(columns=TARGET))
            write_section("benchmarks.md", "wide-results", wide)
