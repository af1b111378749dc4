"""Models with random tables, and rows for them, for the tests and the benchmark of SQL."""

import numpy as np
import pyarrow as pa

import clearsum
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.core.tasks import LINKS
from clearsum.format.model_file import parse, serialize
from support import metadata_for


def number(name, knots=(0.0, 1.0, 10.0), **more):
    return NumericFeature(name=name, knots=tuple(knots), pair_knots=tuple(knots), **more)


def category(name, levels, **more):
    return CategoricalFeature(name=name, levels=tuple(levels), pair_levels=len(levels) // 2, **more)


def formula_of(features, components=None, outputs=1):
    random = np.random.default_rng(0)
    components = components or [(each,) for each in range(len(features))]
    shapes = [[features[index].axis(len(each)).size for index in each] for each in components]
    tables = tuple(random.normal(size=[*shape, outputs]) for shape in shapes)
    return Formula(tuple(features), tuple(components), tables, random.normal(size=outputs))


def model_of(formula, task=None, **changes):
    if task:
        changes = {
            "task": task,
            "link": LINKS[task],
            "labels": ("no", "yes") * (task == "binary"),
        } | changes
    metadata = metadata_for(formula, "none").model_copy(update=changes)
    return clearsum.Model(parse(serialize(formula, metadata)), "model")


def rows_for(model, count=200):
    """Rows on, between and beyond the knots, and with every other kind of slot."""
    random, columns = np.random.default_rng(1), {}
    for feature in model.metadata.features:
        if isinstance(feature, CategoricalFeature):
            levels = list(feature.codes)
            cells = [*levels, *(f" {each.swapcase()}\t" for each in levels), "new", "", "n/a", None]
        else:
            knots = np.array(feature.knots)
            inside = [*knots, *(knots[:-1] + np.diff(knots) * random.random(len(knots) - 1))]
            unusual = [*feature.special, np.nan, None, knots[0] - 1, knots[-1] * 2 + 1, 1e308]
            cells = inside + unusual * (len(inside) // 20 + 1)
        columns[feature.name] = [cells[each] for each in random.integers(len(cells), size=count)]
    for offset in model.metadata.offsets:
        columns[offset.name] = random.uniform(0.01, 3, count)
    return pa.table(columns)
