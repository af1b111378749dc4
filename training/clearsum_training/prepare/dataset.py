"""From the user's table and options to the arrays that the fit takes."""

import hashlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from clearsum.arrays import Floats
from clearsum.attribution import JOINER
from clearsum.data.table import Table
from clearsum.encoding import Encoder
from clearsum.errors import ClearsumError, quote
from clearsum.features import Feature
from clearsum.outcomes import Rows, read_outcomes, usable_rows
from clearsum.policy import Policy
from clearsum_training.fit.folds import Validation
from clearsum_training.fit.structure import Structure
from clearsum_training.options import Options
from clearsum_training.prepare.constraints import check_constraints, join_features
from clearsum_training.prepare.decisions import make_policy
from clearsum_training.prepare.feature_builder import LeftOut, build_feature
from clearsum_training.prepare.roles import resolve_names, roles_of
from clearsum_training.prepare.structure import make_structure
from clearsum_training.prepare.target import Target, read_target
from clearsum_training.prepare.validation import read_validation

FEWEST_ROWS = 40
MOST_FEATURES = 2000


@dataclass(frozen=True)
class Examples:
    """`values` is [rows, features]. `target` holds amounts, or places among the labels."""

    values: Floats
    target: Floats
    weights: Floats
    offsets: Floats


@dataclass(frozen=True)
class Dataset:
    """`options` spells column names as the table does. `notes` says what was dropped, and why."""

    features: tuple[Feature, ...]
    left_out: dict[str, str]
    structure: Structure
    target: Target
    training: Examples
    validation: Validation
    validation_examples: Examples | None
    policy: Policy
    options: Options
    notes: tuple[str, ...]

    def fingerprint(self) -> str:
        """Return a SHA-256 of the rows as they were understood, whatever the file's form."""
        digest = hashlib.sha256(repr((self.features, self.target.labels)).encode())
        rows = self.training
        for column in (*rows.values.T, rows.target, rows.weights, rows.offsets):
            digest.update(np.where(np.isnan(column), np.inf, column + 0.0).astype("<f8").tobytes())
        return digest.hexdigest()


def prepare(
    table: Table, options: Options, validation: Table | None = None, allow_tiny: bool = False
) -> Dataset:
    """`allow_tiny` turns the limit on rows into a note, as scikit-learn expects."""
    options = resolve_names(table, options)
    notes: list[str] = []
    rows = _usable_rows(table, options, notes)
    try:
        _check_size(rows.weights)
    except ClearsumError as error:
        if not allow_tiny or len(rows.table) < 2:
            raise
        notes.append(f"the model is unreliable: {error}")
    target = read_target(rows.table, options.target, options.task, options.positive, allow_tiny)
    check_constraints(options, target.task)

    features, left_out = _build_features(rows.table, options, notes)
    features, joints = join_features(features, options, notes)
    _check_display_names([feature.name for feature in features])
    encoder = Encoder(features)
    other_examples = (
        None if validation is None else _read_examples(validation, options, encoder, target, notes)
    )
    return Dataset(
        features=tuple(features),
        left_out=left_out,
        structure=make_structure(options, features, joints, notes),
        target=target,
        training=Examples(
            encoder.encode_table(rows.table), target.values, rows.weights, rows.offsets
        ),
        validation=Validation("file") if other_examples else read_validation(rows.table, options),
        validation_examples=other_examples,
        policy=make_policy(options, target.task, features, joints),
        options=options,
        notes=tuple(notes),
    )


def _usable_rows(table: Table, options: Options, notes: list[str]) -> Rows:
    return usable_rows(table, options.target, options.weight, options.offset_column, notes)


def _build_features(
    table: Table, options: Options, notes: list[str]
) -> tuple[list[Feature], dict[str, str]]:
    """Also return why each other column was left out."""
    roles = roles_of(options)
    names = [name for name in table.names if name not in roles]
    if len(names) > MOST_FEATURES:
        raise ClearsumError(f"the table has {len(names)} features; the limit is {MOST_FEATURES}")
    if "" in names:
        notes.append("left out a column that has no name")
    features, left_out = [], {}
    for name in table.find([name for name in names if name]):
        try:
            features.append(build_feature(table, name, options, notes))
        except LeftOut as reason:
            left_out[name] = str(reason)
    if not features:
        reasons = [f"left out {quote(name)}: {reason}" for name, reason in left_out.items()]
        raise ClearsumError("\n".join(["no column can serve as a feature", *reasons, *notes]))
    return features, left_out


def _read_examples(
    table: Table, options: Options, encoder: Encoder, target: Target, notes: list[str]
) -> Examples:
    if options.group or options.time:
        raise ClearsumError("choose one of validation, group and time")
    own_notes: list[str] = []
    try:
        rows = _usable_rows(table, options, own_notes)
        if not len(rows.table):
            raise ClearsumError("it has no usable rows")
        outcomes = read_outcomes(rows.table, options.target, target.task, target.labels)
        values = encoder.encode_table(rows.table)
    except ClearsumError as error:
        raise ClearsumError(f"in the validation data: {error}") from error
    notes += [f"in the validation data: {note}" for note in own_notes]
    return Examples(values, outcomes, rows.weights, rows.offsets)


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
