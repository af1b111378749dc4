"""The page on what changed between two models."""

from collections.abc import Iterator

from clearsum.display.numerals import aligned, amount, percent
from clearsum.display.purpose import counted, listed
from clearsum.display.units import Units
from clearsum.display.wording import describe_winner
from clearsum.model import Model
from clearsum.report.comparison_charts import component_parts
from clearsum.report.comparison_on_data import parts_on_data
from clearsum.report.document import Part, Table, as_set, capital, render, sentence
from clearsum.review.comparison import Comparison
from clearsum.review.differences import Differences

CHANGES_NAMED = 3


def make_comparison_page(old: Model, new: Model, comparison: Comparison, data_name: str) -> str:
    differences = comparison.differences
    return render(
        "comparison.html",
        old=old,
        new=new,
        summary={
            "What changed": list(_describe_changes(differences)),
            "Why": list(_describe_reasons(differences)),
            "Which does better": list(_describe_accuracy(comparison, data_name)),
            "Who is affected": list(_describe_rows(comparison)),
            "Be wary": list(map(sentence, comparison.notes)),
        },
        steps=differences.steps,
        data_name=data_name,
        on_data=list(parts_on_data(comparison, new.metadata)),
        in_files=[
            *_tables(differences, Units.of(new.metadata)),
            *component_parts(old, new, differences),
        ],
    )


def _describe_changes(differences: Differences) -> Iterator[str]:
    changed = [each.component for each in differences.changed]
    yield (
        f"Components: {len(differences.added)} added, {len(differences.removed)} removed, "
        f"{len(changed)} changed and {len(differences.unchanged)} the same."
    )
    lists = {
        "Changed most": changed[:CHANGES_NAMED],
        "The new model also needs": differences.features_added,
        "It no longer needs": differences.features_removed,
        "Settings of the policy that differ": list(differences.policy),
    }
    yield from (f"{title}: {listed(names)}." for title, names in lists.items() if names)


def _describe_reasons(differences: Differences) -> Iterator[str]:
    for step in differences.steps or ():
        yield from (f"{capital(c['text'])}: {c['why']}." for c in step["changes"] if c["why"])


def _describe_accuracy(comparison: Comparison, data_name: str) -> Iterator[str]:
    if not comparison.metrics:
        yield "That is not known without rows that have outcomes."
        return
    winner = describe_winner({name: each.interval for name, each in comparison.metrics.items()})
    yield f"There are {counted(comparison.outcomes or 0, 'outcome')} in {data_name}. {winner}"


def _describe_rows(comparison: Comparison) -> Iterator[str]:
    rows = counted(comparison.rows or 0, "row")
    if comparison.swaps:
        yield (
            f"Of {rows}, {comparison.swap_in:,} go from the adverse prediction to the favourable "
            f"one, and {comparison.swap_out:,} the other way."
        )
    elif comparison.flipped is not None:
        yield f"Of {rows}, {comparison.flipped:,} get another class."
    if (reasons := comparison.reasons) and reasons.rows:
        which = " that both decline" if comparison.swaps else ""
        yield (
            f"Of {counted(reasons.rows, 'row')}{which}, {percent(reasons.first / reasons.rows)} "
            f"get another first reason, and {percent(reasons.any / reasons.rows)} another set of "
            "reasons."
        )


def _tables(differences: Differences, units: Units) -> Iterator[Part]:
    means, largest = (
        aligned((move and abs(units.factor) * move for move in moves), 3)
        for moves in (
            [each.mean for each in differences.changed],
            [each.largest for each in differences.changed],
        )
    )
    changed = [each.component for each in differences.changed]
    rows = [
        *((name, "added", "", "") for name in differences.added),
        *((name, "removed", "", "") for name in differences.removed),
        *((name, "changed", *sizes) for name, *sizes in zip(changed, means, largest, strict=True)),
        *((name, "the same", "", "") for name in differences.unchanged),
    ]
    shifts = [amount(round(units.factor * each, 9), 3) for each in differences.intercept_change]
    text = (
        f"Moves are in {units.score_name}, and the mean is over the new model's training rows. A "
        "shift of a whole table is no move. The intercept changes by "
        f"{listed(shifts, len(shifts))}."
    )
    header = ["Component", "Is", "Mean move", "Largest move"]
    yield Part("What moved", text, [Table(header, rows, (0, 1), is_findable=True)])
    if differences.policy:
        policy = differences.policy.items()
        settings = [(key, as_set(both["old"]), as_set(both["new"])) for key, both in policy]
        yield Part("Policy", tables=[Table(["Setting", "Old", "New"], settings, (0, 1, 2))])
