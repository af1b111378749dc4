"""From the user's table and options to the arrays that the fit takes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from clearsum.additive import Component
from clearsum.arrays import Bools, Floats
from clearsum.attribution import JOINER
from clearsum.data.numbers import read_numbers
from clearsum.data.table import Table
from clearsum.encoding import Encoder
from clearsum.errors import ClearsumError, InputError, quote
from clearsum.features import Feature
from clearsum.policy import Policy
from clearsum_training.options import Options
from clearsum_training.prepare.constraints import check_constraints, join_features
from clearsum_training.prepare.decisions import make_policy
from clearsum_training.prepare.feature_builder import LeftOut, build_feature
from clearsum_training.prepare.target import Target, missing_targets, read_target

FEWEST_ROWS = 40
MOST_FEATURES = 2000


@dataclass(frozen=True)
class Dataset:
    """`options` spells column names as the table does. `notes` says what was dropped, and why."""

    features: tuple[Feature, ...]
    joints: tuple[Component, ...]
    values: Floats
    target: Target
    weights: Floats
    policy: Policy
    options: Options
    notes: tuple[str, ...]


def prepare(table: Table, options: Options) -> Dataset:
    options = _resolve_names(table, options)
    notes: list[str] = []
    table = _drop(table, missing_targets(table, options.target), "have no target", notes)
    weights = _read_weights(table, options.weight)
    table, weights = _drop(table, weights == 0, "have a weight of 0", notes), weights[weights > 0]
    _check_size(weights)
    target = read_target(table, options.target, options.task, options.positive)
    check_constraints(options, target.task)

    names = [each for each in table.names if each not in (options.target, options.weight)]
    names = [name for name in names if name not in options.ignore]
    if len(names) > MOST_FEATURES:
        raise ClearsumError(f"the table has {len(names)} features; the limit is {MOST_FEATURES}")
    if "" in names:
        notes.append("left out a column that has no name")
    features = []
    for name in table.find([name for name in names if name]):
        try:
            features.append(build_feature(table, name, options, notes))
        except LeftOut as reason:
            notes.append(f"left out {quote(name)}: {reason}")
    if not features:
        raise ClearsumError("\n".join(["no column can serve as a feature", *notes]))
    features, joints = join_features(features, options, notes)
    _check_display_names([feature.name for feature in features])
    policy = make_policy(options, target.task, features, joints)
    values = Encoder(features).encode_table(table)
    return Dataset(
        tuple(features), tuple(joints), values, target, weights, policy, options, tuple(notes)
    )


def _resolve_names(table: Table, options: Options) -> Options:
    def find(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(table.find(list(names)))

    lists = ("categorical", "numeric", "increasing", "decreasing")
    update: dict[str, Any] = {option: find(getattr(options, option)) for option in lists}
    for option, by_column in (("special", options.special), ("order", options.order)):
        update[option] = dict(zip(find(by_column), by_column.values(), strict=True))
        if len(update[option]) < len(by_column):
            raise ClearsumError(f"the option {option} names one column twice")
    update["ignore"] = tuple(table.find(options.ignore, unique=False))
    update["joint"] = tuple(map(find, options.joint))
    update["target"] = find([options.target])[0]
    update["weight"] = options.weight and find([options.weight])[0]
    options = options.model_copy(update=update)

    roles = {option: set(update[option]) for option in (*lists, "ignore", "special", "order")}
    roles["joint"] = set().union(*options.joint)
    roles |= {option: {update[option]} - {None} for option in ("target", "weight")}
    clashes = [
        *product(["target"], ["weight"]),
        *product(["target", "weight"], ["categorical", "numeric", "special", "order"]),
        *product(["target", "weight", "ignore"], ["increasing", "decreasing", "joint"]),
        *product(["numeric"], ["categorical", "order"]),
    ]
    for first, second in clashes:
        if shared := roles[first] & roles[second]:
            raise ClearsumError(f"{quote(min(shared))} is given as both {first} and {second}")
    return options


def _drop(table: Table, rows: Bools, reason: str, notes: list[str]) -> Table:
    if not rows.any():
        return table
    shown = ", ".join(str(row + 1) for row in table.row_ids[rows][:5])
    more = ", ..." if rows.sum() > 5 else ""
    notes.append(f"dropped {rows.sum()} of {len(rows)} rows, which {reason}: row {shown}{more}")
    return table.filter(~rows)


def _read_weights(table: Table, name: str | None) -> Floats:
    if name is None:
        return np.ones(len(table))
    numbers = read_numbers(table, name)
    problems = numbers.problems or table.problems(
        ~(numbers.values >= 0), name, lambda cell: f"a weight must be 0 or more, not {quote(cell)}"
    )
    if problems:
        raise InputError(problems)
    return numbers.values


def _check_size(weights: Floats) -> None:
    """Bags hold rows out, so a weight cannot stand in for the rows that it sums up."""
    if len(weights) < FEWEST_ROWS:
        raise ClearsumError(
            f"training needs {FEWEST_ROWS} or more usable rows, whatever their weights, and there "
            f"are {len(weights)}"
        )
    shares = weights / weights.max()
    if (effective := shares.sum() ** 2 / np.square(shares).sum()) < FEWEST_ROWS / 2:
        raise ClearsumError(
            f"the weights are so uneven that the data counts for only {effective:.0f} rows"
        )


def _check_display_names(names: list[str]) -> None:
    awkward = [name for name in names if JOINER.strip() in name]
    pairs = {pair for name in awkward for other in names for pair in ((name, other), (other, name))}
    spelled = Counter([*names, *(JOINER.join(pair) for pair in pairs if pair[0] != pair[1])])
    for name in awkward:
        first, _, second = name.partition(JOINER)
        spelled[name] += first in names and second in names
    name, uses = spelled.most_common(1)[0]
    if uses > 1:
        raise ClearsumError(f"two components could be named {quote(name)}; rename a column")
