"""One model against another: what changed, for whom, and whether for the better."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import to_jsonable_python
from scipy.special import expit

from clearsum.arrays import Bools, Floats
from clearsum.cells.frame import Frame, as_frame
from clearsum.errors import ClearsumError, quote
from clearsum.model import Model
from clearsum.review.calibration import expectation_of
from clearsum.review.differences import Alignment, Differences, align, differences
from clearsum.review.estimates import Interval, mean_or_none
from clearsum.review.groups import by_rank
from clearsum.review.months import notes_on_outcomes
from clearsum.review.ranking import headline_metrics
from clearsum.review.score_changes import FeatureMove, ReasonChanges, split_changes
from clearsum.review.scored import Observed, Scored, score_rows


@dataclass(frozen=True)
class Paired:
    """A metric of both models on the same rows. The `interval` is that of the `change`."""

    old: float
    new: float
    change: float
    interval: Interval | None


@dataclass(frozen=True)
class Swap:
    """How one set of rows turned out, where known, and how each model expected those to."""

    rows: int
    outcomes: int
    bad_rate: float | None
    old_expected: float | None
    new_expected: float | None


@dataclass(frozen=True)
class Disagreement:
    """A tenth of the rows, by the new rate or odds over the old, or the new amount less the old."""

    group: str
    rows: int
    weight: float
    actual: float
    old: float
    new: float


@dataclass(frozen=True)
class Comparison:
    """docs/evaluation.md explains each key. With no data, all that follows `notes` is empty."""

    old: dict[str, str]
    new: dict[str, str]
    differences: Differences
    notes: list[str]
    rows: int | None = None
    outcomes: int | None = None
    metrics: dict[str, Paired] = field(default_factory=dict)
    flipped: int | None = None
    swap_in: int | None = None
    swap_out: int | None = None
    swaps: dict[str, Swap] = field(default_factory=dict)
    reasons: ReasonChanges | None = None
    by_feature: list[FeatureMove] = field(default_factory=list)
    quantity: str | None = None
    double_lift: list[Disagreement] = field(default_factory=list)

    def as_plain_data(self) -> dict[str, Any]:
        plain: dict[str, Any] = to_jsonable_python(self, inf_nan_mode="null")
        from_files: dict[str, Any] = plain.pop("differences")
        return plain | from_files


def compare(old: Model, new: Model, data: Any = None, by_row: bool = False) -> dict[str, Any]:
    """Show what changed between two models of one target. `clearsum compare` does the same.

    Parameters
    ----------
    old, new : Model
    data : frame, optional
        Rows with the features of both. With the target too, the models are judged on them.
    by_row : bool
        Add the key "by_row": an Arrow table with each row's two scores, and the exact split of its
        change by feature.

    Returns
    -------
    dict
        What `clearsum compare --json` prints.

    Raises
    ------
    ClearsumError
        If the models have different targets, classes or links, or a column is absent.

    Examples
    --------
    >>> challenger = clearsum.edit(model, [{"drop": "region", "why": "no business reason"}])
    >>> changes = clearsum.compare(model, challenger, applications)
    >>> changes["removed"], changes["swap_in"], changes["metrics"]["log_loss"]["interval"]
    """
    if by_row and data is None:
        raise ClearsumError("by_row needs data too")
    frames, parts = None if data is None else [as_frame(data)], list[pa.Table]()
    plain = compare_frames(old, new, frames, parts.append if by_row else None).as_plain_data()
    return plain | ({"by_row": pa.concat_tables(parts)} if by_row else {})


def compare_frames(
    old: Model,
    new: Model,
    frames: Iterable[Frame] | None,
    write_rows: Callable[[pa.Table], None] | None = None,
    keep: Sequence[str] = (),
) -> Comparison:
    """`write_rows` is given each row's split a part at a time, after the columns in `keep`."""
    alignment = align(old.metadata, new.metadata)
    names = [{"name": each.name, "id": each.id} for each in (old, new)]
    notes = _cautions(old, new, alignment)
    comparison = Comparison(names[0], names[1], differences(old, new, alignment), notes)
    if frames is None:
        return comparison
    with score_rows([old, new], frames, keep, notes) as (observed, (before, after)):
        sets = _swap_sets(before, after, alignment)
        by_feature, reasons = split_changes(
            before, after, alignment, observed, sets, write_rows, keep
        )
    comparison = replace(
        comparison,
        rows=len(observed),
        outcomes=int(observed.known.sum()),
        by_feature=by_feature,
        reasons=reasons,
    )
    if new.labels:
        flipped = np.take(alignment.classes, after.classes) != before.classes
        comparison = replace(comparison, flipped=int(flipped.sum()))
    # From here on, the old scores are judged just as the new ones are.
    scores = alignment.outputs(before.scores)
    if np.array_equal(before.exposures, after.exposures):
        rates = alignment.outputs(before.rates)
    else:
        rates = scores - (after.scores - after.rates)
    before = replace(after, scores=scores, rates=rates)
    if sets:
        swaps = {name: _swap(before, after, observed, rows) for name, rows in sets.items()}
        swapped = swaps["swap_in"].rows, swaps["swap_out"].rows
        comparison = replace(comparison, swaps=swaps, swap_in=swapped[0], swap_out=swapped[1])
    if not observed.known.any():
        target = quote(new.metadata.target)
        notes.append(f"the data has no outcomes in a column {target}, so neither model is judged")
        return comparison
    notes += notes_on_outcomes(observed, new.metadata)
    comparison = replace(comparison, metrics=_paired_metrics(before, after, observed))
    if new.metadata.task in ("multiclass", "quantile"):  # Neither predicts one mean.
        return comparison
    return _with_double_lift(comparison, before, after, observed)


def _cautions(old: Model, new: Model, alignment: Alignment) -> list[str]:
    before, after, notes = old.metadata, new.metadata, []
    if alignment.is_reversed:
        notes.append(
            f"the old model's positive class is {quote(old.labels[1])}, so its scores and curves "
            "are shown with the opposite sign"
        )
    is_opposed = (before.policy.adverse != after.policy.adverse) != alignment.is_reversed
    if is_opposed and after.task != "multiclass":
        notes.append(
            f"the old model gives reasons for {before.reasons_for} and the new one for "
            f"{after.reasons_for}; here, adverse means what the new one says"
        )
    if before.task_parameter != after.task_parameter:
        notes.append(
            f"both models are judged by the new one's deviance, of power {after.task_parameter:g}"
        )
    return notes


def _swap_sets(before: Scored, after: Scored, alignment: Alignment) -> dict[str, Bools]:
    """Each model decides by its own cut-off."""
    if after.metadata.task != "binary":
        return {}
    adverse = int(after.metadata.policy.adverse == "higher")
    was, now = before.classes == alignment.classes[adverse], after.classes == adverse
    return {
        "swap_in": was & ~now,
        "swap_out": ~was & now,
        "both_favourable": ~was & ~now,
        "both_adverse": was & now,
    }


def _swap(before: Scored, after: Scored, observed: Observed, rows: Bools) -> Swap:
    policy, judged = after.metadata.policy, rows & observed.known
    weights = observed.weights * judged
    old, new = (expit(policy.adverse_sign * each.scores[:, 0]) for each in (before, after))
    is_bad = observed.target == (policy.adverse == "higher")
    rates = (mean_or_none(each, weights) for each in (is_bad, old, new))
    return Swap(int(rows.sum()), int(judged.sum()), *rates)


def _paired_metrics(before: Scored, after: Scored, observed: Observed) -> dict[str, Paired]:
    old, new = (headline_metrics(each, observed, observed.known) for each in (before, after))
    changes = ((name, new[name] - old[name]) for name in new)
    return {
        name: Paired(old[name].value, new[name].value, change.value, change.interval())
        for name, change in changes
    }


def _with_double_lift(
    comparison: Comparison, before: Scored, after: Scored, observed: Observed
) -> Comparison:
    was, now = expectation_of(before, observed).expected, expectation_of(after, observed)
    rise = (after.rates - before.rates)[observed.known, 0]
    groups = by_rank(
        _rounded(rise if after.metadata.link == "identity" else np.exp(rise)), now.weights
    )
    means = (groups.means(each, now.weights) for each in (now.actual, was, now.expected))
    columns = groups.rows, groups.sums(now.weights), *means
    double_lift = list(map(Disagreement, groups.names, *(each.tolist() for each in columns)))
    return replace(comparison, quantity=now.quantity, double_lift=double_lift)


def _rounded(rises: Floats) -> Floats:
    """Rows that an edit left alone differ only in their last bits, and belong in one group."""
    unit = np.abs(rises).max() * 1e-9 or 1
    return np.asarray((rises / unit).round() * unit)
