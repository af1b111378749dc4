"""The page on what changed between two models."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from clearsum.core.slots import Slot
from clearsum.display.charts.chart import BLUE, RED, Chart
from clearsum.display.charts.readings import Series
from clearsum.display.effects import Effects, main_effect_charts
from clearsum.display.numerals import number, percent
from clearsum.display.purpose import counted, listed
from clearsum.display.units import Units
from clearsum.display.wording import describe_winner
from clearsum.format.metadata import Metadata
from clearsum.model import Model
from clearsum.report.comparison_on_data import parts_on_data
from clearsum.report.document import Part, Table, capital, render, sentence
from clearsum.review.comparison import Comparison
from clearsum.review.differences import CurvePoint, Differences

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
        in_files=list(_parts_in_files(old, new, differences)),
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


def _parts_in_files(old: Model, new: Model, differences: Differences) -> Iterator[Part]:
    metadata, units = new.metadata, Units.of(new.metadata)

    def size(move: float | None) -> str:
        return number(move and abs(units.factor) * move, 3)

    rows = [
        *((name, "added", "", "") for name in differences.added),
        *((name, "removed", "", "") for name in differences.removed),
        *((c.component, "changed", size(c.mean), size(c.largest)) for c in differences.changed),
        *((name, "the same", "", "") for name in differences.unchanged),
    ]
    shifts = [number(units.factor * each + 0.0, 3) for each in differences.intercept_change]
    text = (
        f"Moves are in {units.score_name}, and the mean is over the new model's training rows. A "
        "shift of a whole table is no move. The intercept changes by "
        f"{listed(shifts, len(shifts))}."
    )
    header = ["Component", "Is", "Mean move", "Largest move"]
    yield Part("What moved", text, [Table(header, rows, (0, 1), is_findable=True)])
    if differences.policy:
        settings = [
            (key, *(json.dumps(both[each], ensure_ascii=False) for each in ("old", "new")))
            for key, both in differences.policy.items()
        ]
        yield Part("Policy", tables=[Table(["Setting", "Old", "New"], settings, (0, 1, 2))])

    order = [*(each.component for each in differences.changed), *differences.unchanged]
    charts = [
        chart
        for name in order
        if name in differences.curves
        for chart in _overlay(
            metadata, name, differences.curves[name], name in differences.unchanged
        )
    ]
    if charts:
        text = (
            "Main effects, from the most changed. Each is centred on its own model's training "
            "rows. Grey bars show the new model's."
        )
        yield Part("Old and new curves", text, (), charts, is_findable=True)
    for title, model, names in (
        ("Added", new, differences.added),
        ("Removed", old, differences.removed),
    ):
        effects, places = Effects(model.file), [each.name for each in model.metadata.components]
        if charts := [chart for name in names for chart in effects.charts(places.index(name))]:
            yield Part(title, "", (), charts, is_findable=True)


def _overlay(
    metadata: Metadata, name: str, points: Sequence[CurvePoint], is_same: bool
) -> Iterator[Chart]:
    feature = next(each for each in metadata.features if each.name == name)
    slots = [Slot(each.kind, each.value) for each in points]
    shares = np.array([each.share for each in points])
    old, new = Units.of(metadata).show(np.array([(p.old, p.new) for p in points])).swapaxes(0, 1)
    for output in range(metadata.outputs):
        series = [
            Series("new", new[:, output], BLUE),
            Series("old", old[:, output], RED, is_dashed=True),
        ]
        of_class = f", for {metadata.labels[output]}" if metadata.outputs > 1 else ""
        note = "The shape is the same." * is_same
        for chart in main_effect_charts(metadata, feature, slots, shares, series, note):
            yield replace(chart, title=chart.title + of_class)
