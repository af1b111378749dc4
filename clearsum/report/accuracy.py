"""An evaluation's figures of accuracy and drift, as tables and charts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from clearsum.core.features import CategoricalFeature, Feature
from clearsum.display.charts.chart import BLUE, Chart
from clearsum.display.charts.columns import column_chart
from clearsum.display.charts.readings import Readings, Series
from clearsum.display.charts.rows import row_charts
from clearsum.display.numerals import UNKNOWN, amount, span, whole, with_commas
from clearsum.display.places import natural_key
from clearsum.display.purpose import exposure_of
from clearsum.display.wording import TITLES
from clearsum.format.metadata import Metadata
from clearsum.report.agreement import LEGEND, agreement_columns, agreement_readings
from clearsum.report.document import Alarm, Part, Table, capital
from clearsum.report.ranking import cutoff_part, gain_charts, gains_part
from clearsum.review.calibration import Agreement
from clearsum.review.drift import FEWEST_ROWS, LARGE, MODERATE
from clearsum.review.evaluation import Evaluation


def accuracy_parts(evaluation: Evaluation, metadata: Metadata) -> Iterator[Part]:
    if evaluation.outcomes:
        yield _metrics(evaluation, metadata)
        quantity = evaluation.quantity or ""
        tenths = _calibration("By prediction", evaluation.calibration, quantity, metadata)
        yield Part("Calibration", LEGEND, charts=[tenths])
        if evaluation.gains:
            yield gains_part(evaluation, metadata)
        if evaluation.cutoffs:
            yield cutoff_part(evaluation, metadata)
        if evaluation.classes:
            yield _classes(evaluation, metadata)
        if evaluation.months:
            yield _months(evaluation, metadata)
        charts = [
            chart
            for feature in metadata.features
            for chart in _by_feature(
                feature, evaluation.by_feature[feature.name], quantity, metadata
            )
        ]
        yield Part("Actual against expected, by feature", LEGEND, (), charts, is_findable=True)
    yield _drift(evaluation)


def _metrics(evaluation: Evaluation, metadata: Metadata) -> Part:
    names, held_out = list(evaluation.metrics), metadata.training.held_out
    columns = {
        "Metric": [TITLES[name] for name in names],
        "On these rows": [amount(evaluation.metrics[name]) for name in names],
        "95% interval": [span(evaluation.intervals[name]) for name in names],
    }
    if held_out:
        columns["Held out in training"] = [amount(held_out.get(name)) for name in names]
    return Part("Metrics", _totals(evaluation.calibration, metadata), [Table.of(columns)])


def _totals(tenths: Sequence[Agreement], metadata: Metadata) -> str:
    if not (exposure := exposure_of(metadata)) or metadata.training.options.get("weight"):
        return ""
    weights = np.array([each.weight for each in tenths])
    actual, expected = weights @ np.array([(each.actual, each.expected) for each in tenths])
    return (
        f"The total {exposure} is {amount(weights.sum())}. The total {metadata.target} is "
        f"{amount(actual)}, where the model expects {amount(expected)}."
    )


def _calibration(title: str, tenths: list[Agreement], quantity: str, metadata: Metadata) -> Chart:
    tenths = [replace(each, group=with_commas(each.group)) for each in tenths]
    readings = agreement_readings(tenths, "predicted", quantity, metadata)
    ranks = [str(each + 1) for each in range(len(tenths))]
    across = "tenths, from the lowest prediction"
    return column_chart(title, replace(readings, labels=ranks), across)


def _by_feature(
    feature: Feature, groups: Sequence[Agreement], quantity: str, metadata: Metadata
) -> list[Chart]:
    title, wording = f"By {feature.name}", metadata.policy.code_wording.get(feature.name, {})
    if isinstance(feature, CategoricalFeature) and not feature.monotone:
        groups = sorted(groups, key=lambda g: (g.group not in feature.codes, natural_key(g.group)))
    # A group is a level, or "code -9", or "(missing)".
    words = [wording.get(each.group.removeprefix("code ").strip("()")) for each in groups]
    if is_number := feature.kind == "numeric":
        groups = [replace(each, group=with_commas(each.group)) for each in groups]
    worded = [
        replace(each, group=f"{each.group}: {own}")
        if own and (not is_number or each.group.startswith(("code", "(")))
        else each
        for each, own in zip(groups, words, strict=True)
    ]
    readings = agreement_readings(worded, feature.name, quantity, metadata)
    if not is_number:
        return row_charts(title, readings)
    return [column_chart(title, replace(readings, labels=[each.group for each in groups]))]


def _classes(evaluation: Evaluation, metadata: Metadata) -> Part:
    classes, columns = evaluation.classes, {"Class": list(evaluation.classes)}
    for name in ("auc", "gini", "ks"):
        columns[TITLES[name]] = [amount(each.metrics.get(name)) for each in classes.values()]
        columns[f"{TITLES[name]}: 95% interval"] = [
            span(each.intervals.get(name), 3) for each in classes.values()
        ]
    charts = []
    for label, each in classes.items():
        quantity = f"share of {label}"
        charts.append(_calibration(f"Calibration of {label}", each.calibration, quantity, metadata))
        if each.gains:
            charts.append(replace(gain_charts(each.gains, metadata)[0], title=f"Gains for {label}"))
    return Part("Each class, against the rest", tables=[Table.of(columns)], charts=charts)


def _months(evaluation: Evaluation, metadata: Metadata) -> Part:
    months, names = evaluation.months, [each.month for each in evaluation.months]
    columns = {"Month": names, "Decisions": [whole(each.decisions) for each in months]}
    if months[0].declined is not None:
        columns["Declined"] = [whole(each.declined) for each in months]
    columns["Outcomes"] = [whole(each.outcomes) for each in months]
    for name in evaluation.metrics:
        columns[capital(TITLES[name])] = [amount(each.metrics.get(name), 3) for each in months]
    columns |= agreement_columns([each.calibration for each in months], metadata)

    known = [each.calibration for each in months if each.calibration]
    agreement = agreement_readings(known, "month", evaluation.quantity or "", metadata)
    charts = [column_chart("Actual against expected, by month", agreement)]
    for name in evaluation.metrics:
        values = np.array([each.metrics.get(name, np.nan) for each in months])
        ends = np.array([each.intervals.get(name) or (np.nan, np.nan) for each in months]).T
        readings = Readings(
            names,
            names,
            [Series(TITLES[name], values, BLUE, "joined", ends)],
            TITLES[name],
            remarks=[[f"outcomes: {whole(each.outcomes)}"] for each in months],
            neutral=evaluation.metrics[name],
        )
        title = f"{capital(TITLES[name])}, by month"
        charts.append(column_chart(title, readings, note="The line is that of all months."))
    text = "Recent months look better than they are if bad outcomes take longer to arrive."
    return Part("By month of decision", text, [Table.of(columns)], charts)


def _drift(evaluation: Evaluation) -> Part:
    drifts = sorted(evaluation.drift, key=lambda each: -each.psi)
    columns = {
        "Of": [each.title for each in drifts],
        "PSI": [f"{each.psi:.3f}" for each in drifts],
        "Drift": [
            (Alarm if each.verdict in ("moderate", "large") else str)(each.verdict)
            for each in drifts
        ],
    }
    if any(each.chance for each in drifts):
        columns["Expected by chance"] = [
            f"{each.chance:.3f}" if each.chance else UNKNOWN for each in drifts
        ]
    text = (
        "The population stability index (PSI) against the training rows. A verdict needs "
        f"{FEWEST_ROWS} rows. Drift is moderate from {MODERATE} and large from {LARGE}."
    )
    return Part("Drift", text, [Table.of(columns, words=(0, 2), is_findable=True)])
