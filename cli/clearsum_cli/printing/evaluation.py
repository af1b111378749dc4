"""The short form of an evaluation. `--json` and the report have every figure."""

from collections.abc import Iterator

from clearsum.core.tasks import LOSSES
from clearsum.display.wording import TITLES
from clearsum.format.metadata import Metadata
from clearsum.review.calibration import Agreement
from clearsum.review.evaluation import Evaluation
from clearsum.review.fairness import Group
from clearsum.review.holding import Holding
from clearsum.review.impact import FEWEST_ROWS
from clearsum_cli.printing.layout import UNKNOWN, by_column, figure, percent, span, table
from clearsum_cli.printing.summary import count, printable

APPROVAL_RATES = [tenth / 10 for tenth in range(1, 10)]
FEATURES_SHOWN = 5


def evaluation_lines(evaluation: Evaluation, metadata: Metadata) -> Iterator[str]:
    known = (
        ""
        if evaluation.outcomes == evaluation.rows
        else f", {evaluation.outcomes:,} with an outcome"
    )
    yield f"{printable(evaluation.model['name'])} on {count(evaluation.rows, 'row')}{known}"
    sections = [
        _metrics(evaluation),
        _classes(evaluation),
        _cutoffs(evaluation, metadata),
        _gains(evaluation),
        _calibration(evaluation),
        _months(evaluation),
    ]
    for column, groups in evaluation.groups.items():
        sections += [_impact(column, groups, metadata), _errors(column, groups, metadata)]
        sections += [_gap(groups), _holding(evaluation.holding.get(column, []), evaluation)]
    for section in sections:
        if lines := list(section):
            yield from ("", *lines)


def _metrics(evaluation: Evaluation) -> Iterator[str]:
    rows = [
        (TITLES[name], figure(value), span(evaluation.intervals[name], digits=4))
        for name, value in evaluation.metrics.items()
    ]
    return table(["Metric", "Value", "95% interval"], rows)


def _classes(evaluation: Evaluation) -> Iterator[str]:
    rows = [
        (label, *(figure(each.metrics.get(name)) for name in ("auc", "gini", "ks")))
        for label, each in evaluation.classes.items()
    ]
    if rows:
        yield from table(["Class, against the rest", "AUC", "Gini", "KS"], rows)


def _cutoffs(evaluation: Evaluation, metadata: Metadata) -> Iterator[str]:
    if not (cutoffs := evaluation.cutoffs):
        return
    nearest = [
        min(cutoffs, key=lambda each: abs(each.approval_rate - rate)) for rate in APPROVAL_RATES
    ]
    shown = [each for each in cutoffs if each.is_current or each in nearest]
    columns = {"Cut-off": [f"{each.cutoff:.15g}" + " (now)" * each.is_current for each in shown]}
    if metadata.policy.points:
        columns["From points"] = [str(each.points) for each in shown]
    columns["Approved"] = [percent(each.approval_rate) for each in shown]
    columns["Bad rate of approved"] = [percent(each.bad_rate) for each in shown]
    if evaluation.outcomes < evaluation.rows:
        columns["Of them, with an outcome"] = [percent(each.with_outcome) for each in shown]
    yield (
        f"A cut-off is on the probability of {printable(metadata.labels[1])}. "
        f"Bad means {printable(metadata.reasons_for)}."
    )
    yield from by_column(columns)


def _gains(evaluation: Evaluation) -> Iterator[str]:
    rows = [
        (
            each.group,
            percent(each.share),
            percent(each.captured),
            figure(each.rate, digits=3),
            f"{each.lift:.2f}",
        )
        for each in evaluation.gains
    ]
    if rows:
        yield f"Gains, by the {printable(evaluation.gains_of)}:"
        yield from table(["Predicted", "So far", "Captured", "Actual", "Lift"], rows)


def _calibration(evaluation: Evaluation) -> Iterator[str]:
    tenths = evaluation.calibration
    outside = [each for each in tenths if not each.low <= each.actual <= each.high]
    yield (
        f"Calibration: the {printable(evaluation.quantity)} is within the model's 95% range in "
        f"{len(tenths) - len(outside)} of {count(len(tenths), 'group')}, by prediction."
    )
    if outside:
        rows = [(each.group, *_agreement(each)) for each in outside]
        yield from table(["Outside it", "Actual", "Expected", "95% range"], rows)


def _agreement(each: Agreement | None) -> tuple[str, str, str]:
    if each is None:
        return UNKNOWN, UNKNOWN, UNKNOWN
    return (
        figure(each.actual, digits=3),
        figure(each.expected, digits=3),
        span((each.low, each.high)),
    )


def _months(evaluation: Evaluation) -> Iterator[str]:
    if not (months := evaluation.months):
        return
    metric = next(iter(evaluation.metrics))
    columns = {
        "Month": [each.month for each in months],
        "Decisions": [f"{each.decisions:,}" for each in months],
    }
    if months[0].declined is not None:
        columns["Declined"] = [f"{each.declined:,}" for each in months]
    columns["Outcomes"] = [f"{each.outcomes:,}" for each in months]
    columns[TITLES[metric]] = [figure(each.metrics.get(metric), digits=3) for each in months]
    rows = [
        (*own, *_agreement(each.calibration))
        for each, *own in zip(months, *columns.values(), strict=True)
    ]
    yield f"By month of decision, with the {printable(evaluation.quantity)}:"
    yield from table([*columns, "Actual", "Expected", "95% range"], rows)


def _impact(column: str, groups: dict[str, Group], metadata: Metadata) -> Iterator[str]:
    if metadata.task == "multiclass":
        return
    rows = [
        (
            name,
            f"{each.rows:,}",
            percent(each.favourable),
            _ratio(each.impact_ratio),
            UNKNOWN if each.interval is None else " to ".join(map(_ratio, each.interval)),
            each.verdict or (f"under {FEWEST_ROWS} rows" if each.rows < FEWEST_ROWS else UNKNOWN),
        )
        for name, each in groups.items()
    ]
    if metadata.task != "binary":
        side = "below" if metadata.policy.adverse == "higher" else "above"
        yield f"Favourable means a prediction {side} the median."
    yield from table(
        [column, "Rows", "Favourable", "Impact ratio", "95% interval", "Verdict"], rows
    )


def _ratio(ratio: float | None) -> str:
    return UNKNOWN if ratio is None else f"{ratio:.2f}"


def _errors(column: str, groups: dict[str, Group], metadata: Metadata) -> Iterator[str]:
    titles = {
        "binary": {"wrongly_adverse": "Good, declined", "wrongly_favourable": "Bad, approved"},
        "multiclass": {"error_rate": "Wrong"},
    }.get(metadata.task, {})
    rows = [
        (
            name,
            f"{each.outcomes:,}",
            *(percent(getattr(each, key)) for key in titles),
            *_agreement(each.calibration),
        )
        for name, each in groups.items()
    ]
    return table([column, "Outcomes", *titles.values(), "Actual", "Expected", "95% range"], rows)


def _gap(groups: dict[str, Group]) -> Iterator[str]:
    """Split the gap of the group with the lowest ratio."""
    judged = [name for name, each in groups.items() if each.verdict not in (None, "highest")]
    if not judged:
        return
    highest = next(name for name, each in groups.items() if each.verdict == "highest")
    lowest = min(judged, key=lambda name: groups[name].impact_ratio or 0)
    parts = sorted((groups[lowest].gap_by_feature or {}).items(), key=lambda each: -abs(each[1]))
    shown = parts[:FEATURES_SHOWN]
    if others := parts[FEATURES_SHOWN:]:
        shown.append((f"({len(others)} more)", sum(part for _, part in others)))
    shown.append(("(total)", groups[lowest].score_gap or 0))
    yield f"The mean score of {printable(lowest)} less that of {printable(highest)}:"
    yield from table(["Feature", "Gap"], [(name, figure(part, "+", 3)) for name, part in shown])


def _holding(holdings: list[Holding], evaluation: Evaluation) -> Iterator[str]:
    if all(each.lowest_ratio is None and each.matched_ratio is None for each in holdings):
        return
    loss = next(TITLES[name] for name in LOSSES if name in evaluation.metrics)
    shown = holdings[:FEATURES_SHOWN]
    columns = {
        "Feature": [each.feature for each in shown],
        "Lowest ratio": [_ratio(each.lowest_ratio) for each in shown],
    }
    if evaluation.cutoffs:
        columns["Approved"] = [percent(each.favourable) for each in shown]
        columns["Ratio if as many as now"] = [_ratio(each.matched_ratio) for each in shown]
    columns[f"Rise in {loss}"] = [figure(each.loss_change, "+", 2) for each in shown]
    yield "With one feature held at its average, as the change `drop` in clearsum edit does:"
    yield from by_column(columns)
