"""The short form of a comparison. `--json` and `--out` have every figure."""

import json
from collections.abc import Iterator, Sequence

from clearsum.display.wording import SWAP_TITLES, TITLES, describe_winner
from clearsum.review.comparison import Comparison
from clearsum.review.differences import Differences
from clearsum_cli.printing.history import step_lines
from clearsum_cli.printing.layout import by_column, figure, percent, span, table
from clearsum_cli.printing.summary import count, printable

MOST_NAMED = 8
MOST_LISTED = 5


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    for title, model in (("Old", comparison.old), ("New", comparison.new)):
        yield f"{title}: {printable(model['name'])}, {model['id']}"
    differences = comparison.differences
    sections = [_components(differences), *map(step_lines, differences.steps or ())]
    if comparison.rows:
        sections += [each(comparison) for each in (_metrics, _swaps, _moves, _double_lift)]
    for section in sections:
        if lines := list(section):
            yield from ("", *lines)


def _components(differences: Differences) -> Iterator[str]:
    changed = differences.changed
    yield (
        f"Components: {len(differences.added)} added, {len(differences.removed)} removed, "
        f"{len(changed)} changed, {len(differences.unchanged)} the same"
    )
    lists = {
        "Added": differences.added,
        "Removed": differences.removed,
        "Features now needed": differences.features_added,
    }
    yield from (f"{title}: {_some(names)}" for title, names in lists.items() if names)
    for key, both in differences.policy.items():
        old, new = both["old"], both["new"]
        if isinstance(old, dict) and isinstance(new, dict):
            keys = [each for each in old | new if old.get(each) != new.get(each)]
            yield f"Policy: {key} of {_some(keys)}"
        else:
            yield f"Policy: {key} from {json.dumps(old)} to {json.dumps(new)}"
    if changed:
        rows = [
            (each.component, figure(each.mean, digits=2), figure(each.largest, digits=2))
            for each in changed[:MOST_LISTED]
        ]
        yield from table(["Changed most", "Mean move", "Largest"], rows)


def _some(names: Sequence[str]) -> str:
    more = f", and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(printable, names[:MOST_NAMED])) + more


def _metrics(comparison: Comparison) -> Iterator[str]:
    yield f"On {count(comparison.rows or 0, 'row')}, {comparison.outcomes:,} with an outcome:"
    rows = [
        (
            TITLES[name],
            figure(each.old),
            figure(each.new),
            figure(each.change, "+", 2),
            span(each.interval, "+", 2),
        )
        for name, each in comparison.metrics.items()
    ]
    if rows:
        yield from table(["Metric", "Old", "New", "Change", "95% interval"], rows)
        yield describe_winner({name: each.interval for name, each in comparison.metrics.items()})


def _swaps(comparison: Comparison) -> Iterator[str]:
    rows = [
        (
            SWAP_TITLES[name],
            f"{each.rows:,}",
            f"{each.outcomes:,}",
            *map(percent, (each.bad_rate, each.old_expected, each.new_expected)),
        )
        for name, each in comparison.swaps.items()
    ]
    if rows:
        yield from table(["", "Rows", "Outcomes", "Bad rate", "Old expected", "New expected"], rows)
    elif comparison.flipped is not None:
        yield f"The predicted class changes in {count(comparison.flipped, 'row')}."
    if (reasons := comparison.reasons) and reasons.rows:
        which = " that both decline" if rows else ""
        yield (
            f"Of {count(reasons.rows, 'row')}{which}, {percent(reasons.first / reasons.rows)} get "
            f"another first reason, and {percent(reasons.any / reasons.rows)} another set."
        )


def _moves(comparison: Comparison) -> Iterator[str]:
    moves = [each for each in comparison.by_feature[:MOST_LISTED] if each.size]
    columns = {
        "Change of score, by feature": [each.feature for each in moves],
        "Mean size": [figure(each.size, digits=2) for each in moves],
    }
    if comparison.swaps:
        columns["In swap-ins"] = [figure(each.swap_in, "+", 2) for each in moves]
        columns["In swap-outs"] = [figure(each.swap_out, "+", 2) for each in moves]
    if moves:
        yield from by_column(columns)


def _double_lift(comparison: Comparison) -> Iterator[str]:
    if len(groups := comparison.double_lift) < 2:
        return
    ends = {"Most lowered by the new": groups[0], "Most raised by the new": groups[-1]}
    rows = [
        (
            title,
            f"{each.rows:,}",
            *(figure(value, digits=3) for value in (each.actual, each.old, each.new)),
        )
        for title, each in ends.items()
    ]
    yield f"Double lift, of the {printable(comparison.quantity)}:"
    yield from table(["", "Rows", "Actual", "Old", "New"], rows)
