"""From the user's frame and options to the arrays that the fit takes."""

import hashlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from clearsum.arrays import Floats
from clearsum.cells.frame import Frame
from clearsum.cells.text import USUALLY_MISSING
from clearsum.core.features import Feature
from clearsum.core.formula import JOINER, ROWS_IN_CACHE
from clearsum.core.log_columns import DECLINED_NOTE, log_columns
from clearsum.core.policy import Policy
from clearsum.core.tasks import LINKS
from clearsum.errors import ClearsumError, InputError, quote
from clearsum.review.outcomes import Rows, read_outcomes, usable_rows, with_offsets
from clearsum.scoring.encoding import Encoder
from clearsum.scoring.unread import notes_on_unread
from clearsum_training.options import Options
from clearsum_training.prepare.columns import read_columns
from clearsum_training.prepare.constraints import check_constraints, join_features
from clearsum_training.prepare.feature_builder import LeftOut, build_feature
from clearsum_training.prepare.policy import make_policy
from clearsum_training.prepare.roles import resolve_names, roles_of
from clearsum_training.prepare.sentinels import sentinel_notes
from clearsum_training.prepare.structure import make_structure
from clearsum_training.prepare.target import Target, read_target
from clearsum_training.prepare.validation import read_validation
from clearsum_training.recipe import RECIPE, Recipe, SlotRecipe
from clearsum_training.specification import Structure, Validation

FEWEST_ROWS = 40


@dataclass(frozen=True)
class Examples:
    """`values` is [rows, features]. `target` holds amounts, or places among the labels.

    `offsets` is all that is added to each score, and `log_exposures` is the exposure's part.
    """

    values: Floats
    target: Floats
    weights: Floats
    offsets: Floats
    log_exposures: Floats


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
            for first in range(0, len(column), ROWS_IN_CACHE):
                # NaN and zero each have several patterns of bits, so they become infinity and +0.
                alike = np.fmin(column[first : first + ROWS_IN_CACHE], np.inf) + 0.0
                digest.update(alike.astype("<f8", copy=False).data)
        return digest.hexdigest()


def prepare(
    frame: Frame,
    options: Options,
    validation: Frame | None = None,
    allow_tiny: bool = False,
    recipe: Recipe = RECIPE,
) -> Dataset:
    """`allow_tiny` does as scikit-learn expects: few rows get a note, and any label is a class."""
    options = resolve_names(frame, options)
    notes: list[str] = []
    try:
        rows, target = _read_outcomes(frame, options, allow_tiny, notes)
        check_constraints(options, target.task)
        columns = read_columns(rows.frame, options, recipe.slots, notes)
    except InputError as error:
        raise _with_other_bad_columns(error, frame, options, recipe.slots) from None
    features, joints = join_features(columns.features, options, recipe.slots, notes)
    _check_display_names([feature.name for feature in features])
    encoder, values = Encoder(features), columns.values
    notes += sentinel_notes(features, values, columns.likely_codes)
    notes += notes_on_unread(rows.frame, encoder.names)
    other_examples = (
        None if validation is None else _read_examples(validation, options, encoder, target, notes)
    )
    return Dataset(
        features=tuple(features),
        left_out=columns.left_out,
        structure=make_structure(options, features, joints, notes),
        target=target,
        training=Examples(values, target.values, rows.weights, rows.offsets, rows.log_exposures),
        validation=Validation("file") if other_examples else read_validation(rows.frame, options),
        validation_examples=other_examples,
        policy=make_policy(options, target, features, joints, notes),
        options=options,
        recipe=recipe,
        notes=tuple(notes),
    )


def _read_outcomes(
    frame: Frame, options: Options, allow_tiny: bool, notes: list[str]
) -> tuple[Rows, Target]:
    # Labels such as NA count as missing, unless the user shows that they are classes.
    classes = [each for each in (options.positive, options.adverse) if each is not None]
    if allow_tiny and options.task in ("binary", "multiclass"):
        classes += USUALLY_MISSING
    rows = usable_rows(frame, options.target, options.weight, (), notes, classes)
    if log_columns(frame.names) and len(rows.frame) < len(frame):
        notes.append(DECLINED_NOTE)
    try:
        _check_size(rows.weights, allow_tiny, notes)
        target = read_target(rows.frame, options.target, options.task, options.positive, allow_tiny)
    except InputError:
        raise
    except ClearsumError as error:  # The rows that were dropped may be the cause.
        raise ClearsumError("\n".join([str(error), *notes])) from None
    # What an offset may hold depends on the task, so it is read after the target.
    rows = with_offsets(rows.frame, rows.weights, options.offsets(target.task))
    if options.offset is not None:
        _check_offset(options.offset, rows.offsets, target, notes)
    return rows, target


def _check_offset(name: str, offsets: Floats, target: Target, notes: list[str]) -> None:
    if LINKS[target.task] == "identity" and not np.ptp(target.values - offsets):
        raise ClearsumError(
            f"the target minus the offset {quote(name)} is the same in every row, so nothing is "
            "left to fit"
        )
    if target.task == "binary" and offsets.min() >= 0 and 0 < offsets.max() <= 1:
        notes.append(
            f"the offset {quote(name)} lies between 0 and 1, and is read as log-odds; if it holds "
            "probabilities p, give log(p / (1 - p)) instead"
        )


def _with_other_bad_columns(
    first: InputError, frame: Frame, options: Options, recipe: SlotRecipe
) -> InputError:
    """Read each column on its own, so that one run names all that are bad."""
    target, roles, errors = options.target, roles_of(options), [first]
    with suppress(ClearsumError):
        frame = usable_rows(frame, target, None, (), []).frame
    # Where the task is not known to have narrower bounds, a regression's apply.
    offsets = options.offsets(
        "regression" if options.task is None or options.task == "multiclass" else options.task
    )
    readers: list[Callable[[], object]] = [
        partial(read_target, frame, target, options.task, options.positive, as_given=True),
        partial(usable_rows, frame, target, options.weight, (), []),
        *(partial(usable_rows, frame, target, None, [offset], []) for offset in offsets),
        *(
            partial(build_feature, frame, name, options, recipe, [])
            for name in frame.names
            if name and name not in roles
        ),
    ]
    named = {problem.column for problem in first.problems}
    for read in readers if len(frame) else ():
        try:
            read()
        except InputError as error:
            errors += [error] if error.problems[0].column not in named else []
        except (ClearsumError, LeftOut):
            continue
    if len(errors) == 1:
        return first
    advice = dict.fromkeys(line for error in errors for line in error.advice.splitlines())
    return InputError([each for error in errors for each in error.problems], "\n".join(advice))


def _read_examples(
    frame: Frame, options: Options, encoder: Encoder, target: Target, notes: list[str]
) -> Examples:
    if options.group or options.time:
        raise ClearsumError("choose one of validation, group and time")
    own_notes: list[str] = []
    try:
        offsets = options.offsets(target.task)
        rows = usable_rows(frame, options.target, options.weight, offsets, own_notes, target.labels)
        if not len(rows.frame):
            raise ClearsumError("it has no usable rows")
        outcomes = read_outcomes(rows.frame, options.target, target.task, target.labels)
        values = encoder.encode_frame(rows.frame)
    except ClearsumError as error:
        raise ClearsumError(f"in the validation data: {error}") from error
    notes += [f"in the validation data: {note}" for note in own_notes]
    return Examples(values, outcomes, rows.weights, rows.offsets, rows.log_exposures)


def _check_size(weights: Floats, allow_tiny: bool, notes: list[str]) -> None:
    """Bags hold rows out, so a weight cannot stand in for the rows that it sums up."""
    rows = len(weights)
    shares = weights / weights.max(initial=0)
    effective = shares.sum() ** 2 / np.square(shares).sum() if rows else 0
    uneven = f"the weights are so uneven that the data counts for only {effective:.0f} rows"
    if rows < FEWEST_ROWS:
        fault = (
            f"training needs {FEWEST_ROWS} or more usable rows, whatever their weights, and there "
            f"are {rows}"
        )
    elif effective < FEWEST_ROWS / 2:
        fault = uneven
    else:
        return
    if not allow_tiny or rows < 2:
        raise ClearsumError(fault)
    # Small data is let through, but not data of which a few weights leave next to nothing.
    if effective < max(1.1, rows / 10):
        raise ClearsumError(uneven)
    notes.append(f"the model is unreliable: {fault}")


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
