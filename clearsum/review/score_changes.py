"""Split each row's change of score between two models among the features, exactly.

A score is the intercept, any offset and the attributions, so its change is the sum of theirs. Both
models' attributions are taken against the new one's training rows.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from clearsum.arrays import Bools, Floats, Ints
from clearsum.core.centring import centre
from clearsum.core.formula import JOINER
from clearsum.errors import ClearsumError, quote
from clearsum.explanation import Explanation
from clearsum.review.differences import TRACE, Alignment, new_spellings, shares_like_new
from clearsum.review.scored import INTERCEPT, OFFSET, Observed, Scored
from clearsum.scoring.attribution import Attributor

SWAPS = ("swap_in", "swap_out")
NOISE = 1e-14


@dataclass(frozen=True)
class FeatureMove:
    """A feature's part in the changes of score: its mean `size`, and its signed means over all
    rows and over those that swap. With many classes, it is the newly predicted class's score."""

    feature: str
    size: float
    mean: float
    swap_in: float | None
    swap_out: float | None


@dataclass(frozen=True)
class ReasonChanges:
    """Of the `rows` that both models give reasons to, how many get another first reason, and
    another set of reasons. A binary model's reasons count only where its prediction is adverse."""

    rows: int
    first: int
    any: int


def split_changes(
    before: Scored,
    after: Scored,
    alignment: Alignment,
    observed: Observed,
    sets: dict[str, Bools],
    write_rows: Callable[[pa.Table], None] | None,
    keep: Sequence[str],
) -> tuple[list[FeatureMove], ReasonChanges]:
    """`sets` says who swaps, and is empty unless the models are binary."""
    spelling = new_spellings(before.model, after.model)
    shares = [each + TRACE for each in shares_like_new(before.model, after.model)]
    centred = centre(before.model.file.formula, shares)
    attributor = Attributor(
        centred,
        {name: own.tolist() for name, own in zip(before.model.features, shares, strict=True)},
    )
    has_reasons = sets.get("both_adverse", np.ones(len(observed), bool))
    totals: dict[str, Floats] = {}
    divisors, reasons = np.zeros(2 + len(SWAPS)), np.zeros(3, np.int64)
    for (span, old), (_, new) in zip(before.explanations(), after.explanations(), strict=True):
        attributions = attributor.attribute(old.values, centred.contributions(old.values))
        was = _parts(old, centred.intercept, attributions)
        was = {_respelled(name, spelling): alignment.outputs(each) for name, each in was.items()}
        changes = _differences(was, _parts(new, new.intercept, new.attributions))
        swaps = {each: sets[each][span] for each in SWAPS if sets}
        weights = observed.weights[span] * after.exposures[span]
        # The weights of the signed means: all rows, and then each swap.
        weighings = np.array([weights, *(weights * swaps.get(each, False) for each in SWAPS)])
        divisors += np.append(weights.sum(), weighings.sum(axis=1))
        predicted = np.arange(len(new)), after.scores[span].argmax(axis=1)
        for name, change in changes.items():
            own = change[predicted]
            sums = np.append(weights @ np.abs(own), weighings @ own)
            totals[name] = totals.get(name, 0) + sums
        reasons += _count_reasons(old, new, has_reasons[span], spelling)
        if write_rows:
            kept = [(name, observed.frame.column(name)[span]) for name in observed.frame.find(keep)]
            scores = alignment.outputs(before.scores[span]), after.scores[span]
            write_rows(_as_table(kept, old, new, scores, changes, swaps))

    moves = []
    for name, sums in totals.items():
        size, mean, *in_swaps = (
            float(a / b) if b else None for a, b in zip(sums, divisors, strict=True)
        )
        moves.append(FeatureMove(name, size or 0.0, mean or 0.0, *in_swaps))
    return sorted(moves, key=lambda each: -each.size), ReasonChanges(*reasons.tolist())


def _parts(
    explanation: Explanation, intercept: Floats | float, attributions: Floats
) -> dict[str, Floats]:
    """Return what adds up to the score, each as [rows, outputs]."""
    attributions = attributions.reshape(len(explanation), len(explanation.features), -1)
    parts = {INTERCEPT: np.broadcast_to(intercept, attributions[:, 0].shape)}
    if explanation.offset is not None:
        parts[OFFSET] = explanation.offset[:, None]
    return parts | dict(zip(explanation.features, attributions.swapaxes(0, 1), strict=True))


def _differences(old: dict[str, Floats], new: dict[str, Floats]) -> dict[str, Floats]:
    """Centring again leaves noise in the last bits of what an edit did not touch. That is 0."""
    noise = NOISE * sum(np.abs(each) for each in new.values())
    changes = {name: np.subtract(new.get(name, 0), old.get(name, 0)) for name in new | old}
    return {name: np.where(np.abs(each) > noise, each, 0) for name, each in changes.items()}


def _respelled(name: str, spelling: dict[str, str]) -> str:
    return spelling.get(name) or JOINER.join(
        spelling.get(each, each) for each in name.split(JOINER)
    )


def _count_reasons(
    old: Explanation, new: Explanation, rows: Bools, spelling: dict[str, str]
) -> tuple[int, int, int]:
    """Reasons are matched by their feature, so that new wording alone is no change."""
    (old_names, was), (new_names, now) = old.reason_places(), new.reason_places()
    old_names = [_respelled(each, spelling) for each in old_names]
    names = list(dict.fromkeys([*new_names, *old_names]))
    was, now = np.array([*map(names.index, old_names), -1])[was[rows]], now[rows]

    def has_more(some: Ints, others: Ints) -> Bools:
        is_shared = (some[:, :, None] == others[:, None]).any(axis=2)
        return np.asarray(((some >= 0) & ~is_shared).any(axis=1))

    first, others = was[:, :1] != now[:, :1], has_more(was, now) | has_more(now, was)
    return len(now), int(first.sum()), int(others.sum())


def _as_table(
    kept: list[tuple[str, pa.Array]],
    old: Explanation,
    new: Explanation,
    scores: tuple[Floats, Floats],
    changes: dict[str, Floats],
    swaps: dict[str, Bools],
) -> pa.Table:
    columns = [*kept, ("old_prediction", old.prediction), ("new_prediction", new.prediction)]
    if swaps:
        columns.append(("swap", np.select(list(swaps.values()), ["in", "out"], "")))
    numbers = {"old_score": scores[0], "new_score": scores[1], "change": scores[1] - scores[0]}
    numbers |= {f"change:{name}": change for name, change in changes.items()}
    endings = [f":{label}" for label in new.labels] if len(new.labels) > 2 else [""]
    for name, values in numbers.items():
        columns += [(name + ending, values[:, place]) for place, ending in enumerate(endings)]
    names = [name for name, _ in columns]
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise ClearsumError(f"two columns of the output would be named {quote(name)}")
    return pa.table([pa.array(values) for _, values in columns], names)
