"""How a model treats groups of people, as tables and charts."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from clearsum.core.tasks import LOSS_OF
from clearsum.display.charts.chart import BLUE, RED, Chart
from clearsum.display.charts.readings import Readings, Series, Volumes
from clearsum.display.charts.rows import row_charts
from clearsum.display.numerals import UNKNOWN, amount, percent, span, whole
from clearsum.display.units import Units
from clearsum.display.wording import TITLES
from clearsum.format.metadata import Metadata
from clearsum.report.agreement import agreement_columns, agreement_readings
from clearsum.report.document import Alarm, Part, Table
from clearsum.review.evaluation import Evaluation
from clearsum.review.fairness import Group
from clearsum.review.holding import Holding
from clearsum.review.impact import FEWEST_ROWS, lowest_ratio

MOST_BARS = 10
ERROR_TITLES = {
    "error_rate": "Wrong",
    "wrongly_adverse": "Good, but declined",
    "wrongly_favourable": "Bad, but approved",
}


def group_parts(evaluation: Evaluation, metadata: Metadata) -> Iterator[Part]:
    for column, groups in evaluation.groups.items():
        if metadata.task != "multiclass":
            yield _impact(column, groups, metadata)
        yield _errors(column, groups, evaluation.quantity or "", metadata)
        if charts := list(_gap_charts(groups, metadata)):
            text = (
                "A group's mean score less the highest group's, split exactly among the features."
            )
            yield Part(f"{column}: where the gap comes from", text, charts=charts)
        holdings = evaluation.holding.get(column)
        if holdings and holdings[0].lowest_ratio is not None:
            now = lowest_ratio({name: each.impact_ratio for name, each in groups.items()})
            yield _holding(column, holdings, now, metadata)


def _ratio(ratio: float | None) -> str:
    return UNKNOWN if ratio is None else f"{ratio:.2f}"


def _impact(column: str, groups: Mapping[str, Group], metadata: Metadata) -> Part:
    def verdict(group: Group) -> str:
        lack = f"under {FEWEST_ROWS} rows" if group.rows < FEWEST_ROWS else UNKNOWN
        return Alarm(group.verdict) if group.verdict == "large gap" else group.verdict or lack

    rows = [
        (
            name,
            whole(each.rows),
            percent(each.favourable),
            _ratio(each.impact_ratio),
            " to ".join(map(_ratio, each.interval)) if each.interval else UNKNOWN,
            verdict(each),
        )
        for name, each in groups.items()
    ]
    header = [column, "Rows", "Favourable", "Impact ratio", "95% interval", "Verdict"]
    ratios = np.array([each.impact_ratio for each in groups.values()], float)
    ends = np.array([each.interval or (np.nan, np.nan) for each in groups.values()]).T
    readings = Readings(
        list(groups),
        [f"{column}: {name}" for name in groups],
        [Series("impact ratio", ratios, BLUE, "dots", ends)],
        "impact ratio",
        Volumes("rows", np.array([each.rows for each in groups.values()], float)),
        neutral=1,
    )
    text = "The impact ratio is a group's share of favourable predictions over the highest group's."
    if metadata.task != "binary":
        side = "below" if metadata.policy.adverse == "higher" else "above"
        text += f" Favourable means a prediction {side} the median."
    charts = [] if np.isnan(ratios).all() else row_charts(f"Impact ratio by {column}", readings)
    return Part(f"{column}: who is favoured", text, [Table(header, rows, (0, 5))], charts)


def _errors(column: str, groups: Mapping[str, Group], quantity: str, metadata: Metadata) -> Part:
    columns = {"Group": list(groups), "Outcomes": [whole(g.outcomes) for g in groups.values()]}
    for key, title in ERROR_TITLES.items():
        rates = [getattr(each, key) for each in groups.values()]
        if any(each is not None for each in rates):
            columns[title] = list(map(percent, rates))
    agreements = [each.calibration for each in groups.values()]
    columns |= agreement_columns(agreements, metadata)
    readings = agreement_readings(list(filter(None, agreements)), column, quantity, metadata)
    charts = row_charts(f"Actual against expected by {column}", readings)
    return Part(f"{column}: errors and calibration", "", [Table.of(columns)], charts)


def _gap_charts(groups: Mapping[str, Group], metadata: Metadata) -> Iterator[Chart]:
    units = Units.of(metadata)
    highest = next((name for name, each in groups.items() if each.verdict == "highest"), None)
    for name, group in groups.items():
        if group.verdict in (None, "highest") or not group.gap_by_feature:
            continue
        parts = sorted(group.gap_by_feature.items(), key=lambda each: -abs(each[1]))
        if len(others := parts[MOST_BARS:]) > 1:
            parts[MOST_BARS:] = [(f"({len(others)} more)", sum(gap for _, gap in others))]
        names, gaps = [each for each, _ in parts], units.factor * np.array([g for _, g in parts])
        quantity = f"gap, in {units.score_name}"
        readings = Readings(names, names, [Series("gap", gaps, BLUE, "bars")], quantity, neutral=0)
        note = f"In all, {amount(units.factor * (group.score_gap or 0), 3, signed=True)}."
        yield from row_charts(f"{name} against {highest}", readings, note)


def _holding(
    column: str, holdings: Sequence[Holding], now: float | None, metadata: Metadata
) -> Part:
    columns = {
        "Feature": [each.feature for each in holdings],
        "Lowest ratio": [_ratio(each.lowest_ratio) for each in holdings],
        "Of the group": [_lowest_group(each) for each in holdings],
    }
    if metadata.task == "binary":
        columns["Approved"] = [percent(each.favourable) for each in holdings]
        columns["Ratio if as many as now"] = [_ratio(each.matched_ratio) for each in holdings]
        columns["At the cut-off"] = [amount(each.matched_cutoff, 3) for each in holdings]
    loss = TITLES[LOSS_OF[metadata.task]]
    columns[f"Rise in {loss}"] = [amount(each.loss_change, 2, signed=True) for each in holdings]
    columns["95% interval"] = [span(each.loss_interval, 2, signed=True) for each in holdings]
    text = (
        "What would happen if one feature were held at its average for everyone, as the change "
        '"drop" in clearsum edit does. The best of many features looks a little better than it '
        "is, so confirm an edited model on other rows."
    )
    table = Table.of(columns, words=(0, 2), is_findable=True)
    charts = _holding_charts(holdings[:MOST_BARS], now, loss)
    return Part(f"{column}: holding one feature", text, [table], charts)


def _holding_charts(holdings: Sequence[Holding], now: float | None, loss: str) -> list[Chart]:
    """What each feature would gain in the ratio, beside what it would cost."""
    names = [each.feature for each in holdings]
    lowest, matched, rises = np.array(
        [(each.lowest_ratio, each.matched_ratio, each.loss_change) for each in holdings], float
    ).T
    series = [Series("at today's cut-off", lowest, BLUE)]
    if np.isnan(matched).all() or np.array_equal(matched, lowest):
        series = [Series("lowest ratio", lowest, BLUE)]
    else:
        series.append(Series("approving as many as now", matched, RED, "rings"))
    ratios = Readings(names, names, series, "lowest impact ratio", neutral=now)
    ends = np.array([each.loss_interval or (np.nan, np.nan) for each in holdings]).T
    quantity = f"rise in {loss}"
    costs = Readings(names, names, [Series(quantity, rises, ends=ends)], quantity, neutral=0)
    return [
        *row_charts("The ratio, with one feature held", ratios, "The line is the ratio now."),
        *row_charts("The cost of holding it", costs),
    ]


def _lowest_group(holding: Holding) -> str:
    ratios = holding.impact_ratios.items()
    return next((name for name, each in ratios if each == holding.lowest_ratio), UNKNOWN)
