"""From the user's frame and options to the arrays that the fit takes."""

import hashlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from clearsum.arrays import Floats
from clearsum.cells.frame import Frame
from clearsum.core.features import Feature
from clearsum.core.formula import JOINER
from clearsum.core.policy import Policy
from clearsum.errors import ClearsumError, quote
from clearsum.review.outcomes import Rows, read_outcomes, usable_rows
from clearsum.scoring.encoding import Encoder
from clearsum_training.options import Options
from clearsum_training.prepare.constraints import check_constraints, join_features
from clearsum_training.prepare.feature_builder import LeftOut, build_feature
from clearsum_training.prepare.policy import make_policy
from clearsum_training.prepare.roles import resolve_names, roles_of
from clearsum_training.prepare.structure import make_structure
from clearsum_training.prepare.target import Target, read_target
from clearsum_training.prepare.validation import read_validation
from clearsum_training.recipe import RECIPE, Recipe, SlotRecipe
from clearsum_training.specification import Structure, Validation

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
    """`options` spells column names as the frame does. `notes` says what was dropped, and why."""

    features: tuple[Feature, ...]
    left_out: dict[str, str]
    structure: Structure
    target: Target
    training: Examples
    validation: Validation
    validation_examples: Examples | None
    policy: Policy
    options: Options
    recipe: Recipe
    notes: tuple[str, ...]

    def fingerprint(self) -> str:
        """Return a SHA-256 of the rows as they were understood, whatever the file's form."""
        digest = hashlib.sha256(repr((self.features, self.target.labels)).encode())
        rows = self.training
        for column in (*rows.values.T, rows.target, rows.weights, rows.offsets):
            digest.update(np.where(np.isnan(column), np.inf, column + 0.0).astype("<f8").tobytes())
        return digest.hexdigest()


def prepare(
    frame: Frame,
    options: Options,
    validation: Frame | None = None,
    allow_tiny: bool = False,
    recipe: Recipe = RECIPE,
) -> Dataset:
    """`allow_tiny` turns the limit on rows into a note, as scikit-learn expects."""
    options = resolve_names(frame, options)
    notes: list[str] = []
    rows = _usable_rows(frame, options, notes)
    try:
        _check_size(rows.weights)
    except ClearsumError as error:
        if not allow_tiny or len(rows.frame) < 2:
            raise
        notes.append(f"the model is unreliable: {error}")
    target = read_target(rows.frame, options.target, options.task, options.positive, allow_tiny)
    check_constraints(options, target.task)

    features, left_out = _build_features(rows.frame, options, recipe.slots, notes)
    features, joints = join_features(features, options, recipe.slots, notes)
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
            encoder.encode_frame(rows.frame), target.values, rows.weights, rows.offsets
        ),
        validation=Validation("file") if other_examples else read_validation(rows.frame, options),
        validation_examples=other_examples,
        policy=make_policy(options, target, features, joints, notes),
        options=options,
        recipe=recipe,
        notes=tuple(notes),
    )


def _usable_rows(frame: Frame, options: Options, notes: list[str]) -> Rows:
    return usable_rows(frame, options.target, options.weight, options.offset_column, notes)


def _build_features(
    frame: Frame, options: Options, recipe: SlotRecipe, notes: list[str]
) -> tuple[list[Feature], dict[str, str]]:
    """Also return why each other column was left out."""
    roles = roles_of(options)
    names = [name for name in frame.names if name not in roles]
    if len(names) > MOST_FEATURES:
        raise ClearsumError(f"the table has {len(names)} features; the limit is {MOST_FEATURES}")
    if "" in names:
        notes.append("left out a column that has no name")
    features, left_out = [], {}
    for name in frame.find([name for name in names if name]):
        try:
            features.append(build_feature(frame, name, options, recipe, notes))
        except LeftOut as reason:
            left_out[name] = str(reason)
    if not features:
        reasons = [f"left out {quote(name)}: {reason}" for name, reason in left_out.items()]
        raise ClearsumError("\n".join(["no column can serve as a feature", *reasons, *notes]))
    return features, left_out


def _read_examples(
    frame: Frame, options: Options, encoder: Encoder, target: Target, notes: list[str]
) -> Examples:
    if options.group or options.time:
        raise ClearsumError("choose one of validation, group and time")
    own_notes: list[str] = []
    try:
        rows = _usable_rows(frame, options, own_notes)
        if not len(rows.frame):
            raise ClearsumError("it has no usable rows")
        outcomes = read_outcomes(rows.frame, options.target, target.task, target.labels)
        values = encoder.encode_frame(rows.frame)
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
    uses_of = Counter([*names, *(JOINER.join(pair) for pair in pairs if pair[0] != pair[1])])
    for name in awkward:
        first, _, second = name.partition(JOINER)
        uses_of[name] += first in names and second in names
    name, uses = uses_of.most_common(1)[0]
    if uses > 1:
        raise ClearsumError(f"two components could be named {quote(name)}; rename a column")
