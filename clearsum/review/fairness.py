"""How a model treats groups of people, and which features make the difference."""

from dataclasses import dataclass, replace

import numpy as np

from clearsum.arrays import Floats
from clearsum.cells.frame import as_frame
from clearsum.cells.numbers import read_numbers
from clearsum.cells.text import NameMatcher
from clearsum.core.features import NumericFeature
from clearsum.review.calibration import Agreement, Expectation
from clearsum.review.estimates import Interval, mean_or_none
from clearsum.review.groups import Groups, by_column
from clearsum.review.impact import (
    Verdict,
    highest_group,
    impact_ratios,
    is_favourable,
    ratio_intervals,
    verdict_of,
)
from clearsum.review.scored import OFFSET, Observed, Scored


@dataclass(frozen=True)
class Group:
    """`favourable` is the share of favourable predictions. The `impact_ratio`, its `interval` and
    the `score_gap` are against the highest group, and `gap_by_feature` adds up to that gap.

    `wrongly_adverse` is the share of good outcomes that had the adverse prediction, and
    `wrongly_favourable` that of bad outcomes that had the favourable one.
    """

    rows: int
    outcomes: int
    calibration: Agreement | None
    error_rate: float | None
    wrongly_adverse: float | None
    wrongly_favourable: float | None
    favourable: float | None = None
    impact_ratio: float | None = None
    interval: Interval | None = None
    verdict: Verdict | None = None
    score_gap: float | None = None
    gap_by_feature: dict[str, float] | None = None


def protected_groups(column: str, scored: Scored, observed: Observed) -> Groups:
    """A column is read as training read it, or would have."""
    metadata = scored.metadata
    options = metadata.training.options
    declared = options.get("special") or {}
    special: dict[str, tuple[float, ...] | None] = {
        name: _numbers_among([*declared.get("*", ()), *codes]) for name, codes in declared.items()
    }
    special |= dict.fromkeys([*(options.get("categorical") or ()), *(options.get("order") or ())])
    for feature in metadata.features:
        special[feature.name] = feature.special if isinstance(feature, NumericFeature) else None
    found = NameMatcher(list(special)).candidates(column)
    return by_column(observed.frame, column, special.get(found[0] if found else "*", ()))


def _numbers_among(codes: list[str]) -> tuple[float, ...]:
    values = read_numbers(as_frame({"codes": codes}), "codes").values
    return tuple(np.unique(values[~np.isnan(values)]).tolist())


def describe_groups(
    scored: Scored, observed: Observed, expectation: Expectation, groups: Groups
) -> dict[str, Group]:
    described = _errors(scored, observed, expectation, groups)
    if scored.metadata.task == "multiclass":  # No class of many is the favourable one.
        return described
    rates, weights = scored.rates[:, 0], observed.weights * scored.exposures
    shares = groups.means(is_favourable(scored.metadata, rates, weights), weights)
    highest, means = highest_group(groups, shares), groups.means(rates, weights)
    intervals = ratio_intervals(groups, shares, weights, highest)
    parts = _mean_parts(scored, groups, weights)
    for place, (name, ratio) in enumerate(impact_ratios(groups, shares).items()):
        described[name] = replace(
            described[name],
            favourable=float(shares[place]),
            impact_ratio=ratio,
            interval=None if ratio is None or place == highest else intervals[place],
            verdict=None
            if ratio is None
            else verdict_of(ratio, intervals[place], place == highest),
            score_gap=float(means[place] - means[highest]),
            gap_by_feature={part: float(own[place] - own[highest]) for part, own in parts.items()},
        )
    return described


def _errors(
    scored: Scored, observed: Observed, expectation: Expectation, groups: Groups
) -> dict[str, Group]:
    metadata = scored.metadata
    agreements = {each.group: each for each in expectation.by(groups.only(observed.known))}
    is_wrong = scored.classes != observed.target
    is_bad = observed.target == (metadata.policy.adverse == "higher")
    is_binary, described = metadata.task == "binary", {}
    for place, name in enumerate(groups.names):
        rows = groups.places == place
        weights = observed.weights * (rows & observed.known)
        described[name] = Group(
            rows=int(rows.sum()),
            outcomes=int(observed.known[rows].sum()),
            calibration=agreements.get(name),
            error_rate=mean_or_none(is_wrong, weights) if metadata.labels else None,
            wrongly_adverse=mean_or_none(is_wrong, weights * ~is_bad) if is_binary else None,
            wrongly_favourable=mean_or_none(is_wrong, weights * is_bad) if is_binary else None,
        )
    return described


def _mean_parts(scored: Scored, groups: Groups, weights: Floats) -> dict[str, Floats]:
    """Return the groups' means of each attribution, and of any offset."""
    totals: dict[str, Floats] = {}
    for span, explanation in scored.explanations():
        in_part = Groups(groups.names, groups.places[span])
        parts = dict(zip(explanation.features, explanation.attributions.T, strict=True))
        if any(each.kind == "offset" for each in scored.metadata.offsets):
            parts[OFFSET] = explanation.inputs[:, -1]
        for name, part in parts.items():
            totals[name] = totals.get(name, 0) + in_part.sums(weights[span] * part)
    return {name: total / groups.sums(weights) for name, total in totals.items()}
