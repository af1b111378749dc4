"""Measure what a step costs, on rows that neither the parent nor the new model was fitted to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.editing.banding.cards import as_on_card
from clearsum.editing.draft import Draft
from clearsum.editing.fitting.forgetting import forget
from clearsum.editing.rows import Examples
from clearsum.format.history import Cost, DataUsed, HeldOutKind
from clearsum.format.metadata import INTERVAL_REACH, Metadata
from clearsum.review.metrics import loss_among, measure

HOLD_OUT_EVERY = 5
# The interval of a cost comes from its spread among this many parts of the held-out rows.
PARTS = 20

# Does the step to a model, with some rows.
Make = Callable[[Draft, Examples], Draft]


@dataclass(frozen=True)
class Split:
    """The rows to hold out from a step that learns from outcomes."""

    kind: Literal["random", "group", "time"]
    held_out: Bools


@dataclass(frozen=True)
class Judge:
    """`validation` is another file's rows, which make any `split` needless."""

    metadata: Metadata
    rows: Examples
    validation: Examples | None = None
    split: Split | None = None

    def data_used(self, before: Draft, after: Draft, make: Make | None) -> DataUsed:
        """`after` is what `make` gave with all the rows. With no `make`, no score has changed."""
        is_known = self._is_training_data()
        flipped = None
        if self.metadata.labels:
            old, new = (_classes(each, self.rows) for each in (before, after))
            flipped = float(np.mean(old != new))
        return DataUsed(
            rows=len(self.rows),
            sha256=self.rows.fingerprint(),
            is_training_data=is_known,
            flipped=flipped,
            cost=None if make is None else self._cost(before, after, make, is_known),
        )

    def _cost(self, before: Draft, after: Draft, make: Make, is_known: bool) -> Cost:
        if self.validation is not None:
            return self._compare("file", before, after, self.validation)
        if self.split is None and not is_known:
            return self._compare("fresh", before, after, self.rows)
        held_out = _every_so_often(self.rows) if self.split is None else self.split.held_out
        if is_known:
            before = forget(before, self.rows, held_out, self.metadata)
        after = make(before, self.rows.only(~held_out))
        # Rounding an earlier card's points again would undo what was forgotten on one side only.
        after = after if before.bands and is_known else as_on_card(after)
        kind: HeldOutKind = "withdrawn" if is_known or not self.split else self.split.kind
        return self._compare(kind, before, after, self.rows.only(held_out))

    def _compare(self, kind: HeldOutKind, before: Draft, after: Draft, rows: Examples) -> Cost:
        task, parameter = self.metadata.task, self.metadata.task_parameter
        scores = [_scores(each, rows) for each in (before, after)]

        def metrics(own: Bools) -> list[dict[str, float]]:
            target, weights = rows.target[own], rows.weights[own]
            return [measure(task, parameter, each[own], target, weights) for each in scores]

        parts = np.unique(rows.groups, return_inverse=True)[1] % PARTS
        rises = [np.diff([*map(loss_among, metrics(parts == each))]) for each in np.unique(parts)]
        margin = (
            INTERVAL_REACH * np.std(rises, ddof=1) / len(rises) ** 0.5 if len(rises) > 1 else None
        )
        old, new = metrics(parts >= 0)
        return Cost(kind=kind, rows=len(rows), before=old, after=new, margin=margin)

    def _is_training_data(self) -> bool:
        """The stored shares show it, in any order of the rows. In doubt the answer is yes, since
        that can only make a model look worse than it is."""
        metadata = self.metadata
        if len(self.rows) != metadata.training.rows:
            return False
        edited = {each.feature for each in metadata.holds}
        matches = [
            np.allclose(
                self.rows.population.shares(place, each), metadata.shares[each.name], 0, 1e-6
            )
            for place, each in enumerate(metadata.features)
            if each.name not in edited
        ]
        for step in reversed(metadata.history):
            if step.action == "refit":
                break
            if step.data and step.data.cost and not step.data.is_training_data:
                return True  # The shares are no longer those of the training rows.
        return any(matches) or not matches


def _every_so_often(rows: Examples) -> Bools:
    """Deal the rows out in the order of their targets, so that every outcome gets its share."""
    shuffle = np.random.default_rng(0).permutation(len(rows))
    order = shuffle[np.argsort(rows.target[shuffle], kind="stable")]
    return np.isin(np.arange(len(rows)), order[HOLD_OUT_EVERY // 2 :: HOLD_OUT_EVERY])


def _scores(draft: Draft, rows: Examples) -> Floats:
    return draft.formula.scores(rows.values) + rows.offsets[:, None]


def _classes(draft: Draft, rows: Examples) -> Bools | Ints:
    scores = _scores(draft, rows)
    return (
        scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > draft.policy.cutoff_score
    )
