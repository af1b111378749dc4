"""What two models do to the same rows, as tables and charts."""

from collections.abc import Iterator, Mapping

import numpy as np

from clearsum.display.charts.chart import BLUE, INK, RED
from clearsum.display.charts.columns import column_chart
from clearsum.display.charts.readings import Readings, Series, Volumes
from clearsum.display.charts.rows import row_charts
from clearsum.display.numerals import aligned, amount, percent, span, whole, with_commas
from clearsum.display.units import Units
from clearsum.display.wording import SWAP_TITLES, TITLES
from clearsum.format.metadata import Metadata
from clearsum.report.agreement import is_share, volumes_of
from clearsum.report.document import Part, Table
from clearsum.review.comparison import Comparison, Swap

MOST_BARS = 15


def parts_on_data(comparison: Comparison, metadata: Metadata) -> Iterator[Part]:
    """`metadata` is the new model's."""
    if comparison.metrics:
        yield _metrics(comparison)
    if comparison.swaps:
        yield _swaps(comparison, metadata)
    if comparison.double_lift:
        yield _double_lift(comparison, metadata)
    if comparison.by_feature:
        yield _by_feature(comparison, metadata)


def _metrics(comparison: Comparison) -> Part:
    rows = [
        (
            TITLES[name],
            amount(each.old),
            amount(each.new),
            amount(each.change, 2, signed=True),
            span(each.interval, 2, signed=True),
        )
        for name, each in comparison.metrics.items()
    ]
    text = "Both models are measured on the same rows, so the interval is that of the change."
    return Part("Metrics", text, [Table(["Metric", "Old", "New", "Change", "95% interval"], rows)])


def _swaps(comparison: Comparison, metadata: Metadata) -> Part:
    rows = [
        (
            SWAP_TITLES[name],
            whole(each.rows),
            whole(each.outcomes),
            *map(percent, (each.bad_rate, each.old_expected, each.new_expected)),
        )
        for name, each in comparison.swaps.items()
    ]
    header = ["Who", "Rows", "Outcomes", "Bad rate", "Old expected", "New expected"]
    text = (
        "Each model uses its own cut-off. Approved means the favourable prediction, and bad means "
        f"{metadata.reasons_for}."
    )
    known = {SWAP_TITLES[name]: each for name, each in comparison.swaps.items() if each.outcomes}
    charts = row_charts("How each set turned out", _swap_readings(known)) if known else []
    return Part("Swaps", text, [Table(header, rows)], charts)


def _swap_readings(swaps: Mapping[str, Swap]) -> Readings:
    actual, old, new, outcomes = np.array(
        [(s.bad_rate, s.old_expected, s.new_expected, s.outcomes) for s in swaps.values()], float
    ).T
    series = [
        Series("new expected", new, BLUE),
        Series("old expected", old, RED, is_dashed=True),
        Series("actual", actual, INK, "rings"),
    ]
    names = list(swaps)
    return Readings(names, names, series, "bad rate", Volumes("rows", outcomes), is_share=True)


def _double_lift(comparison: Comparison, metadata: Metadata) -> Part:
    groups = comparison.double_lift
    actual, old, new = np.array([(each.actual, each.old, each.new) for each in groups]).T
    ratios = {"identity": "new less old", "logit": "new odds over old"}
    across = ratios.get(metadata.link, "new rate over old")
    readings = Readings(
        [with_commas(each.group) for each in groups],
        [f"{across}: {with_commas(each.group)}" for each in groups],
        [
            Series("new", new, BLUE, "joined"),
            Series("old", old, RED, "joined", is_dashed=True),
            Series("actual", actual, INK, "rings"),
        ],
        comparison.quantity or "",
        volumes_of(metadata, [each.rows for each in groups], [each.weight for each in groups]),
        is_share=is_share(metadata),
    )
    text = (
        "Tenths of the rows, by how far the new prediction is above the old. The better model is "
        "nearer the actual at both ends."
    )
    return Part("Double lift", text, charts=[column_chart("Double lift", readings, across)])


def _by_feature(comparison: Comparison, metadata: Metadata) -> Part:
    moves, units = comparison.by_feature, Units.of(metadata)

    def means(key: str) -> list[str]:
        own = (getattr(each, key) for each in moves)
        return aligned((move and units.factor * move for move in own), 3, signed=True)

    names = [each.feature for each in moves]
    sizes = abs(units.factor) * np.array([each.size for each in moves])
    columns = {
        "Feature": names,
        "Mean size": aligned(sizes, 3),
        "Mean": means("mean"),
    }
    if comparison.swaps:
        columns["Mean in swap-ins"] = means("swap_in")
        columns["Mean in swap-outs"] = means("swap_out")
    quantity = f"mean size, in {units.score_name}"
    readings = Readings(names, names, [Series(quantity, sizes, BLUE, "bars")], quantity)
    largest = np.flatnonzero(sizes)[:MOST_BARS]
    charts = row_charts("The largest parts", readings.only(largest)) if len(largest) else []
    text = f"Each row's change of score, in {units.score_name}, is split exactly among these."
    return Part("Change of score, by feature", text, [Table.of(columns, is_findable=True)], charts)
