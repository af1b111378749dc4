"""What several test files need, and that needs only the training core. See also support.py."""

import numpy as np

from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum_training.engine.positions import locate_rows
from clearsum_training.specification import FitContext, FitOptions


def fit_context(**options):
    return FitContext(FitOptions(**options))


def index_of(layout, values, device):
    return layout.index(locate_rows(layout.features, values, np.ones(len(values)), device)[0])


def random_feature(random, name):
    if random.random() < 0.3:
        levels = tuple(f"level {each}" for each in range(random.integers(1, 40)))
        rare = ("rare",) * random.integers(2)
        own = int(random.integers(len(levels) + 1))
        return CategoricalFeature(name=name, levels=levels, rare=rare, pair_levels=own)
    # From evenly spread to crowded into one corner, at any scale.
    draws = random.normal(size=random.choice([1, 2, 5, 60, 250])) ** random.choice([1, 3, 9])
    knots = np.unique(draws * 10.0 ** random.integers(-30, 30) + random.choice([0, 1e6]))
    codes = [code for code in (-9.0, 0.0, float(knots.mean())) if code not in knots]
    chosen = np.sort(random.choice(knots, min(len(knots), random.integers(1, 9)), replace=False))
    return NumericFeature(
        name=name,
        knots=tuple(knots.tolist()),
        pair_knots=tuple(chosen.tolist()),
        special=tuple(sorted(set(codes[: random.integers(4)]))),
    )


def random_formula(random, outputs=1, features=4, pairs=3):
    made = tuple(random_feature(random, f"x{each}") for each in range(features))
    every_pair = [(a, b) for a in range(features) for b in range(a + 1, features)]
    chosen = sorted(every_pair[each] for each in random.permutation(len(every_pair))[:pairs])
    components = (*((each,) for each in range(features)), *chosen)
    tables = tuple(
        random.normal(size=[*(made[index].axis(len(each)).size for index in each), outputs])
        for each in components
    )
    return Formula(made, components, tables, random.normal(size=outputs))
