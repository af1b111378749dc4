"""A component's table as charts: a curve, steps or levels for a main effect, or heat maps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.features import Feature
from clearsum.core.formula import Formula, coarse_shares
from clearsum.core.slots import Slot, slots_of
from clearsum.display.charts.chart import COLOURS, Chart
from clearsum.display.charts.columns import column_chart, curve_chart, step_chart
from clearsum.display.charts.heat_map import Colours, Side, heat_map
from clearsum.display.charts.readings import Readings, Series, Volumes
from clearsum.display.charts.rows import row_charts
from clearsum.display.places import Place, describe_codes, first_slots, places_of, sums_at
from clearsum.display.units import Units, training_volumes
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile
from clearsum.format.printed import printed_formula

# With more levels than this, only those at the two ends get a row each.
MOST_ROWS, ROWS_AT_EACH_END = 150, 15
LONGEST_GRADE = 3


class Effects:
    """Draws a model's components. A card's values are those that `clearsum tables` prints."""

    def __init__(self, file: ModelFile) -> None:
        self.metadata, self.units = file.metadata, Units.of(file.metadata)
        self.formula: Formula = printed_formula(file)

    def charts(self, place: int, reach: float = 0) -> list[Chart]:
        """A heat map's colours cover contributions of at least the size `reach`."""
        features = [self.formula.features[each] for each in self.formula.components[place]]
        table = self.formula.tables[place]
        if len(features) > 1:
            title = self.metadata.components[place].name
            return list(self._heat_maps(title, features, table, reach))
        (feature,) = features
        shares = np.array(self.metadata.shares[feature.name])
        series = list(self._series(feature, table, shares))
        promise = {1: "never falls", -1: "never rises", 0: ""}[feature.monotone]
        if promise and self.metadata.policy.points:
            is_rising = feature.monotone * self.units.factor > 0
            promise = "The points never fall." if is_rising else "The points never rise."
        elif promise:
            promise = f"The score {promise}."
        slots, volumes = slots_of(feature, 1), training_volumes(self.metadata, shares)
        return main_effect_charts(self.metadata, feature, slots, volumes, series, promise)

    def _series(self, feature: Feature, table: Floats, shares: Floats) -> Iterator[Series]:
        metadata, values = self.metadata, self.units.show(table)
        margins, name = metadata.margins(feature.name), "95% interval"
        if margins is None and feature.name in metadata.spreads:
            margins = np.reshape(metadata.spreads[feature.name], table.shape)
            name = "spread of the bags"
        ends = None
        if margins is not None and not metadata.card:
            ends = np.sort(self.units.show(np.stack([table - margins, table + margins])), axis=0)
            # A slot outside the order with no training rows has a convention, not an estimate.
            ends[:, (shares == 0) & (np.arange(len(shares)) >= feature.axis().ordered)] = np.nan
        for output in range(metadata.outputs):
            yield Series(
                str(metadata.labels[output]) if metadata.outputs > 1 else self.units.name,
                values[:, output],
                COLOURS[output % len(COLOURS)],
                ends=None if ends is None else ends[..., output],
                ends_name=name,
                is_dashed=output >= len(COLOURS),
            )

    def _heat_maps(
        self, title: str, features: list[Feature], table: Floats, reach: float
    ) -> Iterator[Chart]:
        """For each two of the features, yield a map for each output, on one scale of colours."""
        metadata, units = self.metadata, self.units
        shares = [coarse_shares(each, 2, np.array(metadata.shares[each.name])) for each in features]
        for pair in combinations(range(len(features)), 2):
            cells, others = table, [each for each in range(len(features)) if each not in pair]
            for other in reversed(others):
                cells = np.average(cells, axis=other, weights=shares[other])
            names = " and ".join(features[each].name for each in others)
            (across, columns), (up, rows) = (
                self._side(features[each], shares[each], cells.swapaxes(0, along))
                for along, each in enumerate(pair)
            )
            codes = describe_codes({each.name: each for each in columns + rows}.values())
            note = f"Averaged over {names}. " * bool(others) + codes
            cells = cells[np.ix_(first_slots(columns), first_slots(rows))]
            if _wants_rows(across) > _wants_rows(up):
                across, up, cells = up, across, cells.swapaxes(0, 1)
            largest = max(float(np.abs(cells).max()), reach) or 1.0
            lowest, highest = np.sort(units.show(np.array([-largest, largest]))).tolist()
            colours = Colours(units.name, lowest, units.neutral, highest, units.is_high_adverse)
            for output, own in enumerate(units.show(cells).T):
                of_class = f", for {metadata.labels[output]}" if metadata.outputs > 1 else ""
                yield heat_map(title + of_class, across, up, own, colours, note)

    def _side(self, feature: Feature, shares: Floats, cells: Floats) -> tuple[Side, list[Place]]:
        """Slots outside the order are shown only if training filled them, or an edit set them."""
        wording = self.metadata.policy.code_wording.get(feature.name, {})
        places = places_of(feature, slots_of(feature, 2), cells, wording)
        is_held = any(each.feature == feature.name for each in self.metadata.holds)
        shown = [*places.own, *(each for each in places.apart if is_held or shares[each.slots[0]])]
        labels = [each.label for each in shown]
        ordered = 0 if places.kind == "levels" else len(places.own)
        return Side(feature.name, labels, [each.name for each in shown], ordered), shown


def main_effect_charts(
    metadata: Metadata,
    feature: Feature,
    slots: Sequence[Slot],
    volumes: Volumes | None,
    series: Sequence[Series],
    note: str = "",
) -> list[Chart]:
    """`volumes` and each of the `series` have a value for each of the `slots`."""
    units = Units.of(metadata)
    wording = metadata.policy.code_wording.get(feature.name, {})
    places = places_of(feature, slots, np.column_stack([each.values for each in series]), wording)

    def read(own: Sequence[Place], labels: Sequence[str]) -> Readings:
        return Readings(
            labels,
            [f"{feature.name}: {each.name}" for each in own],
            [each.only(first_slots(own)) for each in series],
            units.name,
            volumes and Volumes(volumes.name, sums_at(own, volumes.values)),
            neutral=units.neutral,
        )

    if places.kind == "levels":
        every = [*places.own, *places.apart]
        readings = read(every, [each.name for each in every])
        return _level_charts(feature, readings, len(places.own), note)
    own = read(places.own, [each.label for each in places.own])
    apart = read(places.apart, [each.label.removeprefix("code ") for each in places.apart])
    note = f"{note} {describe_codes(places.apart)}".strip()
    if places.kind == "bands":
        return [step_chart(feature.name, places.edges, own.marked("steps"), note, apart)]
    return [curve_chart(feature.name, np.array(places.knots), own.marked("line"), note, apart)]


def _level_charts(feature: Feature, readings: Readings, levels: int, note: str) -> list[Chart]:
    """Grades, codes and a declared order stay in order. Other levels go from the highest effect."""
    values = np.array([each.values[:levels] for each in readings.series])
    ranked = np.argsort(-values[values.std(axis=1).argmax()], kind="stable")
    apart = np.arange(levels, len(readings))
    if levels > MOST_ROWS:
        order = np.arange(levels) if feature.monotone else ranked
        every = column_chart(
            f"{feature.name}: all {levels:,} levels",
            readings.only(order).marked("line"),
            note=f"{note} Zoom in, or hover, for their names.".strip(),
        )
        ends = np.concatenate([ranked[:ROWS_AT_EACH_END], ranked[-ROWS_AT_EACH_END:], apart])
        title = f"{feature.name}: the {ROWS_AT_EACH_END} highest and lowest"
        return [
            replace(every, keywords=tuple(readings.labels)),
            *row_charts(title, readings.only(ends)),
        ]
    has_order = feature.monotone or feature.kind == "boolean"
    if not has_order and not all(map(_is_code, readings.labels[:levels])):
        readings = readings.only(np.concatenate([ranked, apart]))
    return row_charts(feature.name, readings, note)


def _is_code(level: str) -> bool:
    return len(level) <= LONGEST_GRADE or any(each.isdigit() for each in level)


def _wants_rows(side: Side) -> int:
    """Names read best from left to right, so the side that has more of them goes up."""
    return sum(map(len, side.labels[side.ordered :])) if not side.ordered else 0
