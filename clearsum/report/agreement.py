"""Actual against expected outcomes, as charts and as cells of a table."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc

from clearsum.display.charts.chart import BLUE, RED
from clearsum.display.charts.readings import Readings, Series, Volumes
from clearsum.display.numerals import UNKNOWN, amount, percent, span, whole
from clearsum.display.purpose import exposure_of
from clearsum.format.metadata import Metadata
from clearsum.report.document import Alarm
from clearsum.review.calibration import Agreement

# A miss of this many times the range's reach is nearly five standard deviations.
FAR, FEWEST_ROWS, MOST_LOPSIDED = 2.5, 50, 1.5
RANGE = "model's 95% range"
LEGEND = (
    "Shading is the range in which the actual figure lies 95 times in 100 if the model is right. "
    "It comes from the model's own variance, so expect one group in twenty outside it."
)


def is_share(metadata: Metadata) -> bool:
    """Whether what an evaluation averages is a share of the rows."""
    return bool(metadata.labels) or metadata.task == "quantile"


def is_outside(group: Agreement) -> bool:
    return not group.low <= group.actual <= group.high


def misses_beyond_chance(groups: Sequence[Agreement], tries: int = 1) -> bool:
    """Whether a right model would seldom miss so many groups in any of `tries`, or one so far."""
    misses = sum(map(is_outside, groups))
    are_many = misses and bdtrc(misses - 1, len(groups), 0.05) < 0.05 / tries
    return bool(are_many) or any(map(_is_far_outside, groups))


def _is_far_outside(group: Agreement) -> bool:
    """A range that is lopsided, or of a few rows, says little about how far its tails reach."""
    below, above = group.expected - group.low, group.high - group.expected
    if group.rows < FEWEST_ROWS or max(below, above) > MOST_LOPSIDED * min(below, above):
        return False
    return abs(group.actual - group.expected) > FAR * max(below, above) > 0


def volumes_of(metadata: Metadata, rows: Sequence[int], weights: Sequence[float]) -> Volumes:
    if exposure_of(metadata):
        return Volumes("exposure", np.array(weights))
    return Volumes("rows", np.array(rows, np.float64))


def agreement_readings(
    groups: Sequence[Agreement], of: str, quantity: str, metadata: Metadata
) -> Readings:
    """`of` names what the rows were grouped by."""
    actual, expected, *ends = np.array([[g.actual, g.expected, g.low, g.high] for g in groups]).T
    volumes = volumes_of(metadata, [each.rows for each in groups], [each.weight for each in groups])
    return Readings(
        [each.group for each in groups],
        [f"{of}: {each.group}" for each in groups],
        [
            Series("expected", expected, BLUE, "dots", np.array(ends), RANGE),
            Series("actual", actual, RED, "rings"),
        ],
        quantity,
        volumes,
        [
            [f"rows: {whole(each.rows)}"] * (volumes.name != "rows")
            + ["outside the range"] * is_outside(each)
            for each in groups
        ],
        is_share=is_share(metadata),
    )


def agreement_columns(
    groups: Sequence[Agreement | None], metadata: Metadata
) -> dict[str, list[str]]:
    write = percent if is_share(metadata) else amount

    def cells(group: Agreement | None) -> tuple[str, str, str]:
        if group is None:
            return UNKNOWN, UNKNOWN, UNKNOWN
        ends = group.low, group.high
        return (
            (Alarm if is_outside(group) else str)(write(group.actual)),
            write(group.expected),
            " to ".join(map(percent, ends)) if is_share(metadata) else span(ends),
        )

    columns = map(list, zip(*map(cells, groups), strict=True))
    return dict(zip(["Actual", "Expected", "Model's 95% range"], columns, strict=True))
