"""The rows that a change is fitted to and judged on, read as the model reads them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.cells.frame import Frame
from clearsum.cells.text import NameMatcher
from clearsum.core.features import UNSEEN_CODE, CategoricalFeature, Feature
from clearsum.core.formula import spread_rows
from clearsum.core.log_columns import DECLINED_NOTE, log_columns
from clearsum.errors import ClearsumError, quote
from clearsum.format.metadata import Metadata
from clearsum.review.outcomes import (
    Rows,
    read_outcomes,
    read_weights,
    usable_rows,
    with_offsets,
)
from clearsum.scoring.encoding import Encoder
from clearsum.scoring.unread import UnreadRows

FEWEST_ROWS = 40
# The largest gap between two cumulative shares, past which a number may be in another unit.
LARGEST_SHIFT = 0.4


@dataclass(frozen=True)
class Examples:
    """`values` is [rows, features]. `offsets` is all that is added to the score, and so has the
    logarithm of `exposures` in it. `presence` is each row's weight in the model's population, and
    `groups` numbers the rows that repeat each other. `everyone` has these rows and those with no
    outcome, if they come from the decision log."""

    values: Floats
    target: Floats
    weights: Floats
    exposures: Floats
    offsets: Floats
    presence: Floats
    groups: Ints
    everyone: "Examples | None" = None

    def __len__(self) -> int:
        return len(self.target)

    def only(self, rows: Bools | Ints | slice) -> "Examples":
        return Examples(*(getattr(self, each.name)[rows] for each in fields(self)[:-1]))

    @property
    def population(self) -> "Examples":
        """Reasons and drift are measured against all applicants, and not just the approved."""
        return self.everyone or self

    def sample(self, most: int) -> "Examples":
        if len(self) <= most:
            return self
        return self.only(np.sort(np.random.default_rng(0).permutation(len(self))[:most]))

    @property
    def volumes(self) -> Floats:
        """How much each row counts for: an exposure counts units of risk."""
        return self.weights * self.exposures

    def shares(self, place: int, feature: Feature) -> Floats:
        volumes = self.presence / self.presence.max()
        on_slots = spread_rows([feature.axis()], self.values[:, [place]], volumes[:, None])
        return np.asarray(on_slots[:, 0] / volumes.sum())

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for column in (*self.values.T, self.target, self.weights, self.offsets):
            digest.update(np.where(np.isnan(column), np.inf, column + 0.0).astype("<f8").tobytes())
        return digest.hexdigest()


def read_examples(frame: Frame, metadata: Metadata, notes: list[str]) -> tuple[Examples, Frame]:
    """Also return the frame without the rows that were dropped, which `notes` counts."""
    weight = metadata.training.options.get("weight")
    is_export = bool(log_columns(frame.names))
    if is_export and weight and not NameMatcher(frame.names).candidates(weight):
        notes.append(f"the decision log keeps no {quote(weight)}, so all rows weigh the same")
        weight = None
    inputs = [each.name for each in metadata.features] + [each.name for each in metadata.offsets]
    unread = UnreadRows()
    frame = unread.leave_out(frame, inputs)
    notes += unread.notes()
    rows = usable_rows(frame, metadata.target, weight, metadata.offsets, notes, metadata.labels)
    if len(rows.frame) < FEWEST_ROWS:
        needed = f"the data needs {FEWEST_ROWS} or more usable rows, and has {len(rows.frame)}"
        raise ClearsumError("\n".join([needed, *notes]))
    target = read_outcomes(rows.frame, metadata.target, metadata.task, metadata.labels)
    if not np.ptp(target):
        raise ClearsumError(f"the target {quote(metadata.target)} has one value only in the data")
    examples = _examples(rows, target, metadata)
    if is_export and len(rows.frame) < len(frame):
        notes.append(DECLINED_NOTE)
        weights = np.ones(len(frame)) if weight is None else read_weights(frame, weight)
        everyone = with_offsets(frame, weights, metadata.offsets)
        examples = replace(
            examples, everyone=_examples(everyone, np.full(len(frame), np.nan), metadata)
        )
    for feature, column in zip(metadata.features, examples.values.T, strict=True):
        if isinstance(feature, CategoricalFeature) and (new := (column == UNSEEN_CODE).sum()):
            notes.append(
                f"{new:,} of the rows have a level of {quote(feature.name)} that the model does "
                "not know, and count as unseen; only a new fit can learn such levels"
            )
    notes += _notes_on_units(examples.population.values, metadata)
    return examples, rows.frame


def _examples(rows: Rows, target: Floats, metadata: Metadata) -> Examples:
    values = Encoder(metadata.features).encode_frame(rows.frame)
    exposures, groups = np.exp(rows.log_exposures), np.arange(len(target))
    presence = rows.weights * exposures
    if metadata.link == "log":  # As in training, where an offset scales the weight.
        power = metadata.task_parameter or 0
        presence = presence * np.exp((2 - power) * (rows.offsets - rows.log_exposures))
    return Examples(values, target, rows.weights, exposures, rows.offsets, presence, groups)


def _notes_on_units(values: Floats, metadata: Metadata) -> Iterator[str]:
    for feature, column in zip(metadata.features, values.T, strict=True):
        if feature.kind != "numeric":
            continue
        count = feature.axis().ordered
        old = np.array(metadata.shares[feature.name][:count])
        new = spread_rows([feature.axis()], column[:, None], np.ones((len(column), 1)))[:count, 0]
        if new.sum() < FEWEST_ROWS or not old.any():
            continue
        if np.abs(np.cumsum(new / new.sum() - old / old.sum())).max() > LARGEST_SHIFT:
            yield f"{quote(feature.name)} has very different values from before; check its unit"
