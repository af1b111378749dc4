"""A score as steps, in a table with bars: from the intercept, or from another prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from clearsum.arrays import Floats
from clearsum.display.numerals import amount, decimals_for, exponential, factor, fixed
from clearsum.display.prediction import ANSWER_DIGITS, Prediction, cutoff_points
from clearsum.format.metadata import Metadata


class Step(NamedTuple):
    """A component's `names` are its features. Each has one value, or an old one and a new one.

    `sizes` has a number for each of the model's outputs. `points` is 0 without a scorecard.
    """

    names: Sequence[str]
    sizes: Floats
    points: int = 0
    values: Sequence[list[str]] = ()


class Row(NamedTuple):
    """`kind` is "total", "towards" what reasons are for, or "away". A bar spans two percentages."""

    step: Step
    figures: list[str]
    kind: str
    left: float
    right: float


@dataclass(frozen=True)
class Waterfall:
    """`headings` are those of the figures. `towards` and `cutoff` say how to read the bars."""

    headings: list[str]
    rows: list[Row]
    towards: str
    cutoff: float | None


def breakdown(prediction: Prediction, most_steps: int | None = None) -> Waterfall:
    """Go from the intercept to the score. The steps after `most_steps` are shown as one."""
    output, points = prediction.ranked_outputs[0], prediction.points
    steps = _largest_first(_component_steps(prediction), output)
    if most_steps is not None and len(rest := steps[most_steps:]) > 1:
        sizes = np.sum([each.sizes for each in rest], axis=0)
        others = Step([f"{len(rest)} other components"], sizes, sum(each.points for each in rest))
        steps[most_steps:] = [others]
    start, end = _ends(prediction.metadata)
    first = Step([start], prediction.intercept, points.base if points else 0)
    return _waterfall(
        prediction, [first, *_offset_steps(prediction), *steps, _total(end, prediction)]
    )


def what_moved(before: Prediction, after: Prediction) -> Waterfall:
    """Go from one score of a model to another, by the terms that differ."""
    terms = ([*_offset_steps(each), *_component_steps(each)] for each in (before, after))
    differences = [_difference(old, new) for old, new in zip(*terms, strict=True)]
    moved = [each for each in differences if each.sizes.any()]
    steps = _largest_first(moved, before.ranked_outputs[0])
    # Points are rounded as a running total, so they can move where the contribution does not.
    if rounding := sum(each.points for each in differences if not each.sizes.any()):
        steps.append(Step(["Rounding of points"], np.zeros_like(before.score), rounding))
    return _waterfall(before, [_total("Decision", before), *steps, _total("What-if", after)], after)


def _ends(metadata: Metadata) -> tuple[str, str]:
    """Name a breakdown's first and last rows, after the figures that come first in them."""
    if metadata.policy.points:
        return "Base points", "Total"
    if any(each.kind == "exposure" for each in metadata.offsets):
        return "Base rate", "Prediction"
    return "Intercept", "Score" if metadata.labels else "Prediction"


def _difference(old: Step, new: Step) -> Step:
    pairs = zip(old.values, new.values, strict=True)
    values = [now if was == now else was + now for was, now in pairs]
    return Step(new.names, new.sizes - old.sizes, new.points - old.points, values)


def _total(name: str, prediction: Prediction) -> Step:
    return Step([name], prediction.score, prediction.points.total if prediction.points else 0)


def _largest_first(steps: list[Step], output: int) -> list[Step]:
    return sorted(steps, key=lambda step: (-abs(step.points), -abs(step.sizes[output])))


def _offset_steps(prediction: Prediction) -> list[Step]:
    return [
        Step(
            [f"{offset.kind}: {offset.name}"],
            offset.on_score_scale(np.array([prediction.inputs[offset.name]], float)),
            values=[[prediction.readings[offset.name].used]],
        )
        for offset in prediction.metadata.offsets
    ]


def _component_steps(prediction: Prediction) -> list[Step]:
    components, readings = prediction.metadata.components, prediction.readings
    points = prediction.points.contributions if prediction.points else [0] * len(components)
    return [
        Step(each.features, sizes, own, [[readings[name].used] for name in each.features])
        for each, sizes, own in zip(components, prediction.contributions, points, strict=True)
    ]


def _waterfall(
    prediction: Prediction, steps: Sequence[Step], other: Prediction | None = None
) -> Waterfall:
    """The first and the last of `steps` are totals. A scorecard's bars are in points."""
    metadata, policy = prediction.metadata, prediction.metadata.policy
    outputs = _outputs_shown(prediction, other or prediction)
    if policy.points:
        lengths, sign, cutoffs = [float(each.points) for each in steps], -1, [cutoff_points(policy)]
    else:
        lengths, sign = [float(each.sizes[outputs[0]]) for each in steps], policy.adverse_sign
        cutoffs = [policy.cutoff_score] * (metadata.task == "binary")
    towards = metadata.reasons_for
    if metadata.task == "multiclass":
        sign, towards = 1, f"{metadata.target} = {prediction.predicted}"

    running = list(accumulate(lengths[:-1]))
    low, high = min(running + cutoffs), max(running + cutoffs)

    def place(total: float) -> float:
        return round(100 * (total - low) / (high - low), 2) if high > low else 50

    places = list(map(place, running))
    spans = [(places[0],) * 2, *pairwise(places), (places[-1],) * 2]
    kinds = [
        "total",
        *("towards" if sign * each > 0 else "away" for each in lengths[1:-1]),
        "total",
    ]
    columns = _columns(prediction, steps, outputs)
    by_step = zip(*(figures for _, figures in columns), strict=True)
    rows = [
        Row(step, list(figures), kind, min(span), max(span))
        for step, figures, kind, span in zip(steps, by_step, kinds, spans, strict=True)
    ]
    headings = [heading for heading, _ in columns]
    return Waterfall(headings, rows, towards, next(map(place, cutoffs), None))


def _outputs_shown(prediction: Prediction, other: Prediction) -> list[int]:
    """The predicted class, and its closest rival in the other prediction."""
    first = prediction.ranked_outputs[0]
    return [first, *(each for each in other.ranked_outputs if each != first)][:2]


def _scale(metadata: Metadata) -> str:
    """Log-odds are those of the positive class, which need not be the one that reasons are for."""
    if metadata.link == "logit":
        return f"Log-odds of {metadata.labels[1]}"
    return "Logarithm" if metadata.link == "log" else metadata.target


def _columns(
    prediction: Prediction, steps: Sequence[Step], outputs: list[int]
) -> list[tuple[str, list[str]]]:
    """Return each column's heading and figures. Those that the bars show come first."""
    metadata = prediction.metadata
    is_step = [False, *[True] * (len(steps) - 2), False]
    decimals = decimals_for(each.sizes[outputs[0]] for each in steps)

    def column(numbers: Sequence[float], decimals: int) -> list[str]:
        return [fixed(each, decimals, sign) for each, sign in zip(numbers, is_step, strict=True)]

    sizes = [column([float(each.sizes[at]) for each in steps], decimals) for at in outputs]
    if metadata.task == "multiclass":
        return list(zip((f"Score of {metadata.labels[at]}" for at in outputs), sizes, strict=True))
    scores = _scale(metadata), sizes[0]
    if metadata.policy.points:
        return [("Points", column([each.points for each in steps], 0)), scores]
    if metadata.link == "log":
        pairs = zip(steps, is_step, strict=True)
        figures = [
            f"×{factor(step.sizes[0])}"
            if own
            else amount(exponential(step.sizes[0]), ANSWER_DIGITS)
            for step, own in pairs
        ]
        return [("Factor", figures), scores]
    return [scores]
