"""What a model's order of the rows is worth: gains, lift, the Lorenz curve and cut-offs."""

from collections.abc import Sequence

import numpy as np

from clearsum.display.charts.chart import BLUE, RED, Chart, axis, rule
from clearsum.display.charts.columns import column_chart, line_chart
from clearsum.display.charts.readings import Readings, Series
from clearsum.display.numerals import amount, as_typed, percent, whole, with_commas
from clearsum.display.purpose import exposure_of
from clearsum.format.metadata import Metadata
from clearsum.report.document import Alarm, Part, Table
from clearsum.review.evaluation import Evaluation
from clearsum.review.ranking import Cutoff, Gain, LorenzPoint

APPROVAL_RATES = [tenth / 10 for tenth in range(1, 10)]


def gains_part(evaluation: Evaluation, metadata: Metadata) -> Part:
    gains, write = evaluation.gains, percent if metadata.labels else amount
    columns = {
        "Predicted": [with_commas(each.group) for each in gains],
        "Rows": [whole(each.rows) for each in gains],
        f"Share of {_volume(metadata)} so far": [percent(each.share) for each in gains],
        "Captured so far": [percent(each.captured) for each in gains],
        "Actual": [write(each.rate) for each in gains],
        "Lift": [f"{each.lift:.2f}" for each in gains],
    }
    charts = gain_charts(gains, metadata)
    if evaluation.lorenz:
        charts.append(_lorenz(evaluation.lorenz, metadata))
    text = f"Tenths of the {_volume(metadata)}, from the highest predicted {evaluation.gains_of}."
    return Part("Gains and lift", text, [Table.of(columns)], charts)


def gain_charts(gains: Sequence[Gain], metadata: Metadata) -> list[Chart]:
    volume = _volume(metadata)
    shares, captured = np.array([(0, 0), *((each.share, each.captured) for each in gains)]).T
    names = [f"the highest {percent(each)} of the {volume}" for each in shares]
    lifts = [[], *([f"lift of this tenth: {each.lift:.2f}"] for each in gains)]
    series = [Series("captured", captured, BLUE, "joined")]
    curve = Readings(names, names, series, "share of outcomes captured", None, lifts, is_share=True)
    bottom = axis(f"share of {volume}, from the highest", tickformat="~%")
    lift = Readings(
        [str(each + 1) for each in range(len(gains))],
        [f"predicted: {with_commas(each.group)}" for each in gains],
        [Series("lift", np.array([each.lift for each in gains]), BLUE, "bars")],
        "actual, over that of all rows",
        remarks=[[f"actual: {amount(each.rate)}", f"rows: {whole(each.rows)}"] for each in gains],
        neutral=1,
    )
    return [
        line_chart("Gains", shares, curve, bottom, "The dotted line is chance.", diagonal=1),
        column_chart("Lift", lift, "tenths, from the highest prediction"),
    ]


def _lorenz(points: Sequence[LorenzPoint], metadata: Metadata) -> Chart:
    volume, quantity = _volume(metadata), f"share of {metadata.target}"
    shares, outcomes = np.array([(each.share, each.outcome) for each in points]).T
    names = [f"the lowest {each:.0%} of the {volume}" for each in shares]
    series = [Series(quantity, outcomes, BLUE, "line")]
    readings = Readings(names, names, series, quantity, is_share=True)
    bottom = axis(f"share of {volume}, from the lowest", tickformat="~%")
    note = "The Gini is twice the area between it and the dotted line."
    return line_chart("Lorenz curve", shares, readings, bottom, note, diagonal=1)


def cutoff_part(evaluation: Evaluation, metadata: Metadata) -> Part:
    cutoffs = evaluation.cutoffs
    nearest = [min(cutoffs, key=lambda c: abs(c.approval_rate - rate)) for rate in APPROVAL_RATES]
    shown = [each for each in cutoffs if each.is_current or each in nearest]
    columns = {
        "Cut-off": [
            Alarm(f"{_cutoff(each)} (now)") if each.is_current else _cutoff(each) for each in shown
        ]
    }
    if metadata.policy.points:
        columns["Points"] = [str(each.points) for each in shown]
    columns["Approved"] = [percent(each.approval_rate) for each in shown]
    columns["Bad rate of approved"] = [percent(each.bad_rate) for each in shown]
    columns["Bad rate of declined"] = [percent(each.declined_bad_rate) for each in shown]
    if evaluation.outcomes < evaluation.rows:
        columns["Approved with an outcome"] = [percent(each.with_outcome) for each in shown]
    text = (
        f"A cut-off is on the probability of {metadata.labels[1]}. Approved means the favourable "
        f"prediction, and bad means {metadata.reasons_for}."
    )
    return Part("Cut-offs", text, [Table.of(columns)], [_approval_chart(cutoffs)])


def _approval_chart(cutoffs: Sequence[Cutoff]) -> Chart:
    names = [
        f"cut-off {_cutoff(each)}" + f", at {each.points} points" * (each.points is not None)
        for each in cutoffs
    ]
    approved, bad, declined_bad = np.array(
        [(each.approval_rate, each.bad_rate, each.declined_bad_rate) for each in cutoffs], float
    ).T
    series = [
        Series("of the approved", bad, BLUE, "line"),
        Series("of the declined", declined_bad, RED, "line"),
    ]
    remarks = [
        [f"approved: {percent(c.approval_rate)}", f"with an outcome: {percent(c.with_outcome)}"]
        for c in cutoffs
    ]
    readings = Readings(names, names, series, "bad rate", None, remarks, is_share=True)
    bottom, note = axis("share approved", tickformat="~%"), "The line marks the model's cut-off."
    chart = line_chart("Approval against bad rate", approved, readings, bottom, note)
    chart.layout["shapes"] += rule("x", next(c.approval_rate for c in cutoffs if c.is_current))
    return chart


def _cutoff(cutoff: Cutoff) -> str:
    """It is exact, so that it can be copied into a file of changes."""
    return as_typed(cutoff.cutoff, 15)


def _volume(metadata: Metadata) -> str:
    return "exposure" if exposure_of(metadata) else "rows"
