"""Measure the peak memory and time of `evaluate` and `compare`, on a large export of the log.

`score` reads the same file in the same run, as the cost of reading and scoring alone.

python benchmarks/review.py DATA_FOLDER [ROWS]
"""

import sys
import tempfile
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa

from clearsum.files.writing import row_writer
from datasets import TARGET, split
from pages import table, write_section
from peaks import measure_command
from tools import fitted, train_fifty_components

ROWS_AT_ONCE = 10_000
MICROSECONDS_IN_A_YEAR = 365 * 86_400 * 10**6
FIRST_MICROSECOND = 56 * MICROSECONDS_IN_A_YEAR


def write_export(path: Path, model, applicants, count: int) -> None:
    """Write a year of decisions. All have an outcome, which takes the most memory.

    Each cell is drawn on its own from `applicants`, so that hardly any scores tie.
    """
    random = np.random.default_rng(0)
    with row_writer(path) as writer:
        for first in range(0, count, ROWS_AT_ONCE):
            places = np.arange(first, min(first + ROWS_AT_ONCE, count))
            inputs = {name: random.choice(own, len(places)) for name, own in applicants.items()}
            result = model.explain(inputs)
            times = FIRST_MICROSECOND + places * (MICROSECONDS_IN_A_YEAR // count)
            columns = {
                "decision:id": [str(uuid.UUID(bytes=random.bytes(16))) for _ in places],
                "decision:time": pa.array(times, pa.timestamp("us", "UTC")),
                "decision:reference": [f"application-{each}" for each in places],
                "decision:model": [model.name] * len(places),
                "decision:model_id": [model.id] * len(places),
                **inputs,
                TARGET: np.array(model.labels)[random.binomial(1, result.probability)],
                "decision:prediction": result.prediction,
                "decision:score": result.score,
                "sex": random.choice(["female", "male"], len(places)),
                "age": random.integers(18, 90, len(places)),
            }
            writer.write(pa.table(columns))


def measure(folder: Path, model, applicants, count: int) -> list[str]:
    old, new, data = folder / "model.onnx", folder / "challenger.onnx", folder / f"{count}.parquet"
    write_export(data, model, applicants, count)
    return [
        f"{count:,}",
        measure_command("score", old, data, "--threads=1", "--out", data.with_stem(f"of-{count}")),
        measure_command("evaluate", old, data, "--protected=sex", "--protected=age"),
        measure_command("compare", old, new, "--data", data),
    ]


if __name__ == "__main__":
    data, total = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1_000_000
    with tempfile.TemporaryDirectory() as scratch:
        model, applicants = train_fifty_components(data, Path(scratch))
        fitted(split(data, "heloc")[0]).export(Path(scratch, "challenger.onnx"))
        rows = [measure(Path(scratch), model, applicants, each) for each in (total // 10, total)]
    header = ["Decisions", "`score`", "`evaluate --protected`", "`compare --data`"]
    write_section("benchmarks.md", "review", table(header, rows))
