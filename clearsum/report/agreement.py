"""Actual against expected outcomes, as charts and as cells of a table."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc

from clearsum.display.charts.chart import BLUE, RED
from clearsum.display.charts.readings import Readings, Series, Volumes
from clearsum.display.numerals import UNKNOWN, number, percent, span, whole
from clearsum.display.purpose import exposure_of
from clearsum.format.metadata import Metadata
from clearsum.report.document import Alarm
from clearsum.review.calibration import Agreement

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


def misses_too_often(groups: Sequence[Agreement], tries: int = 1) -> bool:
    """Whether a right model would miss so many groups, in any of `tries`, under 1 time in 20."""
    misses = sum(map(is_outside, groups))
    return bool(misses and bdtrc(misses - 1, len(groups), 0.05) < 0.05 / tries)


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
    write = percent if is_share(metadata) else number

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
