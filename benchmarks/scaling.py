"""How time and memory grow with rows and features.

python benchmarks/scaling.py
"""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from datasets import TARGET
from pages import table, write_section
from tools import train_clearsum
from trial import warm_up


def generated(rows: int, features: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    x = random.normal(size=(features, rows))
    score = np.sin(2 * x[:5]).sum(0) + x[0] * x[1] + x[2] * (x[3] > 0) + random.logistic(size=rows)
    return pd.DataFrame(x.T).add_prefix("x").assign(**{TARGET: score > 0})


def _measure(train: pd.DataFrame, threads: int) -> tuple[float, float]:
    warm_up("clearsum")
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        train_clearsum(train, Path(folder), threads=threads)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure(train: pd.DataFrame, threads: int = 1) -> tuple[float, float]:
    """Return the seconds and the peak GB of a fit in a fresh process."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure, (train, threads))


def row(name: str, result: tuple[float, float], base: tuple[float, float]) -> list[str]:
    return [
        name,
        f"{result[0]:.1f} s",
        f"{result[0] / base[0]:.2f}×",
        f"{result[1]:.2f} GB",
        f"{result[1] / base[1]:.2f}×",
    ]


if __name__ == "__main__":
    shapes = [(10_000, 50), (100_000, 50), (10_000, 500)]
    results = [measure(generated(*shape)) for shape in shapes]
    rows = [
        row("{:,} × {} generated".format(*shape), each, results[0])
        for shape, each in zip(shapes, results, strict=True)
    ]
    header = ["Job", "Time", "Time ratio", "Peak memory", "Memory ratio"]
    write_section("benchmarks.md", "scaling", table(header, rows))
