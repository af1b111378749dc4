"""Time the whole of `clearsum train --dry-run` on CSV files, beside `pyarrow.csv`'s parsing.

python benchmarks/dry_run.py DATA_FOLDER [--rows N]
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as parquet

from datasets import TARGET
from pages import table, write_section
from peaks import CLEARSUM, Cost, measure, ratios

FEATURES, CATEGORIES, ROUNDS = 23, 4, 3


def generated(rows: int, is_rounded: bool) -> pa.Table:
    """Amounts, of which every third has gaps, and categories of 4 to 108 levels."""
    random = np.random.default_rng(0)
    columns = {TARGET: random.integers(2, size=rows)}
    for place in range(FEATURES - CATEGORIES):
        amounts = random.lognormal(place % 5, 1, rows)
        gaps = random.random(rows) < (0 if place % 3 else 0.05)
        amounts = amounts.round(2 * (place % 4)) if is_rounded else amounts
        columns[f"amount {place}"] = pa.array(amounts, mask=gaps)
    for place in range(CATEGORIES):
        levels = pa.array([f"level {each}" for each in range(4 * 3**place)])
        columns[f"category {place}"] = levels.take(random.integers(len(levels), size=rows))
    return pa.table(columns)


def contents(data: Path, rows: int) -> Iterator[tuple[str, pa.Table]]:
    heloc = parquet.read_table(data / "heloc.parquet")
    yield (
        "heloc's small whole numbers",
        heloc.take(np.random.default_rng(0).integers(len(heloc), size=rows)),
    )
    yield "Amounts with 0 to 6 decimals", generated(rows, is_rounded=True)
    yield "Amounts with every digit", generated(rows, is_rounded=False)


def parse_with_arrow(path: Path) -> Cost:
    pa.default_memory_pool().release_unused()  # The command starts with no memory either.
    started, used = time.perf_counter(), time.process_time()
    size = arrow_csv.read_csv(path).nbytes
    return Cost(time.perf_counter() - started, time.process_time() - used, size / 1e6)


def compare(path: Path) -> list[str]:
    command = [*CLEARSUM, "train", path, "--target", TARGET, "--out", "model.onnx", "--dry-run"]
    ours, arrows = [], []
    for _ in range(ROUNDS):
        ours.append(measure(command, path.parent))
        arrows.append(parse_with_arrow(path))
    own, arrow = min(ours), min(arrows)
    return [f"{path.stat().st_size / 1e6:.0f} MB", *own.cells, arrow.cells[0], ratios(own, arrow)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "in.csv"
        for name, rows in contents(arguments.data, arguments.rows):
            arrow_csv.write_csv(rows, path, arrow_csv.WriteOptions(quoting_style="none"))
            results.append([name, *compare(path)])
    header = ["Cells", "On disk", "Time", "Peak memory", "`pyarrow.csv`", "Ratio of times"]
    write_section("benchmarks.md", "dry-run", table(header, results))
