"""From encoded rows to their options, each of which the model itself has scored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.core.features import CategoricalFeature, Feature
from clearsum.core.resolution import resolution_of
from clearsum.core.slots import decode_value
from clearsum.core.tasks import Label
from clearsum.errors import ClearsumError
from clearsum.explanation import Explanation
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile
from clearsum.recourse.moves import Levers, Moves
from clearsum.recourse.search import Change, Goal, SearchLimit, smallest_changes

# As a share of the score's scale: far more than the search's sums can differ from the graph's.
DOUBT = 1e-10

Status = Literal["favourable", "found", "none", "search_limit"]
Value = bool | int | float | str
# Scores encoded rows with the real model.
Scorer = Callable[[Floats], Explanation]


@dataclass(frozen=True)
class Move:
    """`old` and `new` are in the user's terms."""

    feature: str
    old: Value
    new: Value
    size: float


@dataclass(frozen=True)
class Option:
    moves: tuple[Move, ...]
    size: float
    score: float
    prediction: Label

    def as_dict(self) -> dict[str, Any]:
        return {
            "changes": {each.feature: each.new for each in self.moves},
            "from": {each.feature: each.old for each in self.moves},
            "size": self.size,
            "score": self.score,
            "prediction": self.prediction,
        }


@dataclass(frozen=True)
class Recourse:
    """One row's answer. It has options, smallest first, only if its status is "found"."""

    prediction: Label
    score: float
    status: Status
    options: tuple[Option, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"options": [each.as_dict() for each in self.options]}


def why_no_recourse(metadata: Metadata) -> str | None:
    """Return what stops a model from giving recourse, if anything does."""
    if metadata.task != "binary":
        return (
            f"recourse needs a binary model, and this one is {metadata.task}, so it has no "
            "cut-off between an adverse and a favourable prediction"
        )
    if not metadata.policy.actions:
        return (
            "the model has no actions, which say what an applicant can change. Put them in the "
            "training config, or add them with clearsum edit and a change such as "
            "{policy: {actions: {FEATURE: {move: down}}}, why: recourse}"
        )
    return None


def check_has_recourse(metadata: Metadata) -> None:
    if cause := why_no_recourse(metadata):
        raise ClearsumError(cause)


class RecourseFinder:
    def __init__(self, file: ModelFile) -> None:
        check_has_recourse(file.metadata)
        self._metadata, self._policy = file.metadata, file.metadata.policy
        self._levers = Levers(file.formula, self._policy, file.metadata.shares)
        self._whole = {
            each.name
            for each in file.metadata.features
            if not isinstance(each, CategoricalFeature) and resolution_of(each).is_integer()
        }

    def find(self, inputs: Floats, score: Scorer) -> list[Recourse]:
        """A row gets the same answer alone and in any batch."""
        scored = score(inputs)
        rows = zip(inputs, scored.prediction.tolist(), scored.score.tolist(), strict=True)
        answers = []
        for is_adverse, (row, prediction, now) in zip(self._is_adverse(scored), rows, strict=True):
            options: tuple[Option, ...] = ()
            status: Status = "favourable"
            if is_adverse:
                try:
                    options = self._options(row, now, score)
                    status = "found" if options else "none"
                except SearchLimit:
                    status = "search_limit"
            answers.append(Recourse(prediction, now, status, options))
        return answers

    def _is_adverse(self, scored: Explanation) -> Bools:
        return np.asarray(scored.chosen_class == (self._policy.adverse == "higher"))

    def _options(self, row: Floats, now: float, score: Scorer) -> tuple[Option, ...]:
        if (moves := self._levers.moves_from(row.tolist())) is None:
            return ()

        def reverses(changes: Ints) -> Bools:
            rows = np.tile(row, (changes.shape[1], 1))
            rows[np.arange(len(rows)), moves.features[changes]] = moves.values[changes]
            return ~self._is_adverse(score(rows))

        needed = self._policy.adverse_sign * (now - self._policy.cutoff_score)
        doubt = DOUBT * (self._levers.scale + abs(now))
        if not (changes := smallest_changes(moves, Goal(needed, doubt, reverses))):
            return ()
        rows = np.tile(row, (len(changes), 1))
        for changed, change in zip(rows, changes, strict=True):
            changed[moves.features[list(change.moves)]] = moves.values[list(change.moves)]
        scored = score(rows)
        if self._is_adverse(scored).any():
            raise RuntimeError("the model does not confirm a change that the search found")
        results = zip(changes, scored.score.tolist(), scored.prediction.tolist(), strict=True)
        return tuple(
            Option(self._describe(row, moves, change), change.size, *result)
            for change, *result in results
        )

    def _describe(self, row: Floats, moves: Moves, change: Change) -> tuple[Move, ...]:
        described = []
        for move in change.moves:
            feature = self._metadata.features[place := moves.features[move]]
            old, new = (self._decode(feature, each) for each in (row[place], moves.values[move]))
            described.append(Move(feature.name, old, new, float(moves.sizes[move])))
        return tuple(described)

    def _decode(self, feature: Feature, encoded: float) -> Value:
        value = decode_value(feature, float(encoded))
        assert value is not None, "a missing value never moves"
        if feature.kind == "boolean" and value in (0, 1):
            return bool(value)
        is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
        return int(value) if is_whole and feature.name in self._whole else value
