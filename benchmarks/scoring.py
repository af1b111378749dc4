"""Time scoring with contributions beside EBM's `eval_terms`, on one core, from the same frame.

python benchmarks/scoring.py DATA_FOLDER --peers PYTHON_WITH_THE_PEERS
"""

import argparse
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import pandas as pd

from datasets import TARGET, split
from pages import table, write_section
from tools import ebm_of_fifty_components, train_fifty_components

ROWS = 100_000


def best_seconds(work, number: int, repeat: int) -> float:
    """Processor time, since both tools keep to one thread."""
    return min(timeit.repeat(work, timer=time.process_time, number=number, repeat=repeat)) / number


def rows_per_second(score, train: pd.DataFrame) -> float:
    rows = train.drop(columns=TARGET).sample(ROWS, replace=True, random_state=0)
    return ROWS / best_seconds(lambda: score(rows), number=1, repeat=15)


def time_ebm(train: pd.DataFrame) -> float:
    return rows_per_second(ebm_of_fifty_components(train).eval_terms, train)


def time_clearsum(data: Path, name: str) -> tuple[float, float]:
    """Return rows per second in a batch, and seconds for one row inside ONNX Runtime."""
    with tempfile.TemporaryDirectory() as folder:
        model, _ = train_fifty_components(data, Path(folder), name)
    train = split(data, name)[0]
    session, inputs = model.session.runtime, {"features": model.encode(train[:1])}
    one_row = best_seconds(lambda: session.run(None, inputs), number=1000, repeat=5)
    return rows_per_second(model.explain, train), one_row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--ebm-only", metavar="SET", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.ebm_only:
        print(time_ebm(split(arguments.data, arguments.ebm_only)[0]))
        raise SystemExit
    rows = []
    for name in ("magic", "adult", "heloc"):
        ours, one_row = time_clearsum(arguments.data, name)
        command = [arguments.peers, "-W", "ignore", __file__, arguments.data, "--ebm-only", name]
        theirs = float(subprocess.check_output(command))
        rows.append(
            [
                name,
                f"{one_row * 1e6:.0f} µs",
                f"{ours:,.0f}",
                f"{theirs:,.0f}",
                f"{ours / theirs:.2f}",
            ]
        )
    write_section(
        "benchmarks.md",
        "scoring",
        table(["Set", "One row", "Rows/s", "EBM's rows/s", "Ratio"], rows),
    )
