"""Time recourse for one adverse record at a time, on one core, beside explaining that record.

python benchmarks/recourse.py DATA_FOLDER
"""

import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import clearsum
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.core.policy import Action, Policy
from clearsum.format.finishing import Declaration, Population, finish
from datasets import split
from pages import table, write_section
from tools import train_fifty_components

ROWS, GENERATED_ROWS = 500, 30


def with_actions(model, **policy):
    actions = {name: {"move": "any"} for name in model.features}
    return clearsum.edit(model, [{"policy": {"actions": actions, **policy}, "why": "benchmark"}])


def generated(like, numbers: int, categories: int, pairs: int):
    """Return a model of random tables in which everything may move, and rows for it."""
    random = np.random.default_rng(0)
    knots, levels = tuple(np.linspace(0, 1e6, 257).round().tolist()), tuple(map(str, range(600)))
    number = NumericFeature(name="", knots=knots, pair_knots=knots[::8], resolution=1)
    category = CategoricalFeature(name="", levels=levels, pair_levels=32)
    kinds = [number] * numbers + [category] * categories
    features = tuple(replace(each, name=f"x{place}") for place, each in enumerate(kinds))
    components = [(place,) for place in range(len(features))]
    every_pair = np.transpose(np.triu_indices(len(features), 1))
    components += sorted(map(tuple, random.permutation(every_pair)[:pairs].tolist()))
    tables = []
    for component in components:
        cells = random.normal(size=[features[i].axis(len(component)).size for i in component])
        for along in range(cells.ndim):
            cells = cells.cumsum(along)
        tables.append(cells[..., None] / cells.std() / len(component) ** 2 / 4)
    highs = [1e6] * numbers + [600] * categories
    rows = random.integers(highs, size=(200, len(features))).astype(float)
    formula = Formula(features, tuple(components), tuple(tables), np.zeros(1))
    formula = replace(formula, intercept=1 - formula.scores(rows).mean(axis=0))
    shares = [np.full(each.axis().size, 1 / each.axis().size) for each in features]
    shared = ("task", "task_parameter", "target", "labels", "offsets", "unseen", "training")
    declaration = Declaration(
        **{name: getattr(like.metadata, name) for name in shared},
        hierarchy="strong",
        policy=Policy(actions={each.name: Action() for each in features}),
        standard_errors={
            (place,): np.full(tables[place].shape, 0.02) for place in range(len(features))
        },
        evidence={},
        stand_ins={},
    )
    population = Population(shares, rows, np.ones(len(rows)), np.zeros(len(rows)))
    return clearsum.Model(finish(formula, population, declaration), "generated"), rows


def timed(work, row):
    started = time.thread_time()
    result = work(row[None])
    return 1000 * (time.thread_time() - started), result


def measure(name: str, model, rows, most: int) -> list[str]:
    is_adverse = model.explain_encoded(rows).chosen_class == (
        model.metadata.policy.adverse_sign > 0
    )
    rows = rows[is_adverse][:most]
    model.recourse_encoded(rows[:1])  # The first call lists each feature's values.
    times, answers = zip(*(timed(model.recourse_encoded, row) for row in rows), strict=True)
    explained = [timed(lambda row: model.explain_encoded(row).reasons, row)[0] for row in rows]
    tracemalloc.start()
    model.recourse_encoded(rows[[np.argmax(times)]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    statuses = Counter(answer.status for (answer,) in answers)
    return [
        name,
        str(len(model.metadata.components)),
        " / ".join(str(statuses[each]) for each in ("found", "none", "search_limit")),
        *(f"{each:,.1f}" for each in np.percentile(times, [50, 99, 100])),
        f"{np.median(times) / np.median(explained):.0f}",
        f"{peak / 1e6:.0f}",
    ]


def cases(model, test, train, continuous, continuous_test):
    active, rows = with_actions(model), model.encode(test)
    yield "heloc, all 23 features", active, rows, ROWS
    strict = 0.02 if model.metadata.policy.adverse == "higher" else 0.98
    yield "The same, with a cut-off at 2% risk", with_actions(model, cutoff=strict), rows, ROWS
    banded = clearsum.band(active, train)
    yield "The same, banded", banded, banded.encode(test), ROWS
    yield (
        "magic, all 10 features",
        with_actions(continuous),
        continuous.encode(continuous_test),
        ROWS,
    )
    for name, *sizes in (
        ("25 numbers of a million values", 25, 0, 25),
        ("25 categories of 600 levels", 0, 25, 25),
        ("300 numbers of a million values", 300, 0, 100),
    ):
        yield name, *generated(model, *sizes), GENERATED_ROWS


if __name__ == "__main__":
    data = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        model, test = train_fifty_components(data, Path(folder))
        magic = train_fifty_components(data, Path(folder), "magic")
    results = [measure(*case) for case in cases(model, test, split(data, "heloc")[0], *magic)]
    header = ["What may move", "Components", "Found / none / limit", "Median ms", "99% ms"]
    header += ["Worst ms", "Median over explaining", "MB"]
    write_section("benchmarks.md", "recourse", table(header, results))
