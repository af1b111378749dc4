"""CPU time just before and after a fit of a million rows, beside `pyarrow.csv`'s parsing of them.

python benchmarks/around_the_fit.py
"""

import time
import timeit
from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from clearsum.cells.frame import as_frame
from clearsum.core.formula import Formula
from clearsum_training.options import make_options
from clearsum_training.prepare.dataset import Dataset, prepare
from clearsum_training.training import balanced
from pages import table, write_section

ROWS, AMOUNTS, CATEGORIES, PAIRS = 1_000_000, 18, 6, 26


def cpu_seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3))


def prepared(columns: dict, **options) -> Dataset:
    return prepare(as_frame(columns), make_options({"target": "y", "threads": 1, **options}))


def random_formula(dataset: Dataset, random: np.random.Generator) -> Formula:
    features = dataset.features
    pairs = random.permutation(list(combinations(range(len(features)), 2)))[:PAIRS].tolist()
    components = (*((each,) for each in range(len(features))), *map(tuple, pairs))
    shapes = [[features[at].axis(len(each)).size for at in each] for each in components]
    tables = tuple(random.normal(0, 0.1, [*shape, 1]) for shape in shapes)
    return Formula(features, components, tables, np.zeros(1))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    columns = {f"amount {each}": pa.array(random.lognormal(size=ROWS)) for each in range(AMOUNTS)}
    for place in range(CATEGORIES):
        levels = pa.array([f"level {each}" for each in range(3 ** (place + 1))])
        columns[f"category {place}"] = levels.take(random.integers(len(levels), size=ROWS))
    columns["y"] = pa.array(random.poisson(0.3, ROWS))
    with_ids = columns | {"id": pa.array([f"P{row:07d}" for row in range(ROWS)])}
    with_times = columns | {"time": random.integers(10**9, size=ROWS).astype("datetime64[s]")}
    dataset = prepared(columns, task="poisson")
    jobs = {
        "Preparing, with a count as the target": partial(prepared, columns, task="poisson"),
        "With an amount as the target": partial(prepared, columns | {"y": random.random(ROWS)}),
        "With a column of ids": partial(prepared, with_ids, task="poisson"),
        "With those ids as `group`": partial(prepared, with_ids, task="poisson", group="id"),
        "With timestamps as `time`": partial(prepared, with_times, task="poisson", time="time"),
        "Balancing the intercept of 50 components": partial(
            balanced, random_formula(dataset, random), dataset.training, threads=1
        ),
    }
    arrow_csv.write_csv(pa.table(columns), text := pa.BufferOutputStream())
    content = text.getvalue()
    parsing = cpu_seconds(lambda: arrow_csv.read_csv(content))
    times = {name: cpu_seconds(job) for name, job in jobs.items()}
    rows = [[name, f"{each:.1f} s", f"{each / parsing:.1f}"] for name, each in times.items()]
    header = ["Work", "CPU time", "Over `pyarrow.csv`'s"]
    write_section("benchmarks.md", "around-the-fit", table(header, rows))
