"""Time `clearsum score` from Parquet to Parquet with contributions, beside the bare ONNX session.

python benchmarks/batch.py DATA_FOLDER
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as parquet

from clearsum.scoring.session import ROWS_IN_A_RUN
from pages import table, write_section
from tools import train_fifty_components

MILLION, ROUNDS = 1_000_000, 3
# A child's peak memory counts its parent's, so a small process starts the job and reports on it.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def bare_rate(model, rows) -> float:
    """Return rows per second, from encoded inputs in memory, in blocks that fit the cache."""
    values, size = model.encode(rows).copy(order="C"), ROWS_IN_A_RUN["cpu"]
    started = time.perf_counter()
    for first in range(0, len(values), size):
        model.session.runtime.run(None, {"features": values[first : first + size]})
    return len(values) / (time.perf_counter() - started)


def score(folder: Path, million: pa.Table, copies: int) -> tuple[float, float]:
    """Return the seconds and the peak MB of the whole command."""
    with parquet.ParquetWriter(folder / "in.parquet", million.schema) as writer:
        for _ in range(copies):
            writer.write_rows(million)
    os.sync()
    job = "-m clearsum_cli score model.onnx in.parquet --out out.parquet --contributions"
    started = time.perf_counter()
    command = [sys.executable, "-c", MEASURE, sys.executable, *job.split()]
    peak = float(subprocess.check_output(command, cwd=folder))
    seconds = time.perf_counter() - started
    (folder / "out.parquet").unlink()
    return seconds, peak


if __name__ == "__main__":
    results = []
    with tempfile.TemporaryDirectory() as name:
        model, test = train_fifty_components(Path(sys.argv[1]), Path(name))
        rows = test.sample(MILLION, replace=True, random_state=0, ignore_index=True)
        bare = max(bare_rate(model, rows) for _ in range(ROUNDS))
        for copies in (1, 10):
            seconds, peak = min(score(Path(name), pa.table(rows), copies) for _ in range(ROUNDS))
            rate = copies * MILLION / seconds
            figures = [f"{seconds:.1f} s", f"{peak:.0f} MB", f"{rate:,.0f}", f"{rate / bare:.2f}"]
            results.append([f"{copies * MILLION:,}", *figures])
    header = ["Rows", "Time", "Peak memory", "Rows/s", "Over the bare session"]
    write_section("benchmarks.md", "batch", table(header, results))
