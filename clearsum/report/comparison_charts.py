"""Two models' components as charts: curves over each other, and heat maps side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from clearsum.core.features import NumericFeature
from clearsum.core.slots import Slot, slots_of
from clearsum.display.charts.chart import BLUE, RED, Chart
from clearsum.display.charts.readings import Series, Volumes
from clearsum.display.effects import Effects, main_effect_charts
from clearsum.display.units import Units, training_volumes
from clearsum.model import Model
from clearsum.report.document import Part
from clearsum.review.differences import CurvePoint, Differences, new_spellings

MOST_PAIRS = 10


def component_parts(old: Model, new: Model, differences: Differences) -> Iterator[Part]:
    changed, curves = [each.component for each in differences.changed], differences.curves
    overlays = [
        chart
        for name in [*changed, *differences.unchanged]
        if name in curves
        for chart in _overlay(old, new, name, curves[name], name not in changed)
    ]
    if overlays:
        text = (
            "Main effects, from the most changed. Both are centred on the new model's training "
            "rows. Grey bars show those rows, unless a caption says otherwise."
        )
        yield Part("Old and new curves", text, (), overlays, is_findable=True)
    if others := [name for name in changed if name not in curves]:
        text = "Components that cannot be laid over each other, from the most changed."
        text += f" These are the first {MOST_PAIRS}." * (len(others) > MOST_PAIRS)
        charts = list(_side_by_side(old, new, others[:MOST_PAIRS]))
        yield Part("Old and new, side by side", text, (), charts, is_findable=True)
    for title, model, names in (
        ("Added", new, differences.added),
        ("Removed", old, differences.removed),
    ):
        effects, places = Effects(model.file), [each.name for each in model.metadata.components]
        if charts := [chart for name in names for chart in effects.charts(places.index(name))]:
            yield Part(title, "", (), charts, is_findable=True)


def _overlay(
    old: Model, new: Model, name: str, points: Sequence[CurvePoint], is_same: bool
) -> Iterator[Chart]:
    metadata = new.metadata
    feature = metadata.features[new.features.index(name)]
    slots = [Slot(each.kind, each.value) for each in points]
    volumes: Volumes | None = training_volumes(metadata, np.array([each.share for each in points]))
    note = "The shape is the same." * is_same
    # A card does not record where inside a band its rows lie.
    if metadata.card and isinstance(feature, NumericFeature) and slots != slots_of(feature, 1):
        volumes = None if old.metadata.card else _old_volumes(old, new, name, slots)
        note += " Grey bars show the old model's rows." * bool(volumes)
    was, now = Units.of(metadata).show(np.array([(p.old, p.new) for p in points])).swapaxes(0, 1)
    for output in range(metadata.outputs):
        series = [
            Series("new", now[:, output], BLUE),
            Series("old", was[:, output], RED, is_dashed=True),
        ]
        of_class = f", for {metadata.labels[output]}" if metadata.outputs > 1 else ""
        for chart in main_effect_charts(metadata, feature, slots, volumes, series, note.strip()):
            yield replace(chart, title=chart.title + of_class)


def _old_volumes(old: Model, new: Model, name: str, slots: Sequence[Slot]) -> Volumes:
    spelling = new_spellings(old, new)
    feature = next(each for each in old.metadata.features if spelling[each.name] == name)
    shares = dict(zip(slots_of(feature, 1), old.metadata.shares[feature.name], strict=True))
    return training_volumes(old.metadata, np.array([shares.get(each, 0) for each in slots]))


def _side_by_side(old: Model, new: Model, names: Sequence[str]) -> Iterator[Chart]:
    """The heat maps of one component share their colours."""
    spelling, before, after = new_spellings(old, new), Effects(old.file), Effects(new.file)
    old_places = {
        frozenset(spelling[feature] for feature in each.features): place
        for place, each in enumerate(old.metadata.components)
    }
    new_places = {each.name: place for place, each in enumerate(new.metadata.components)}
    for name in names:
        now = new_places[name]
        was = old_places[frozenset(new.metadata.components[now].features)]
        tables = before.formula.tables[was], after.formula.tables[now]
        reach = max(float(np.abs(each).max()) for each in tables)
        for both in zip_longest(before.charts(was, reach), after.charts(now, reach)):
            for age, chart in zip(("Old", "New"), both, strict=True):
                if chart:
                    yield replace(chart, title=f"{age}: {chart.title}")
