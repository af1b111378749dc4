"""What each allowed move would do to one row's score, alone and together with others.

A *gain* is a change of the score in the favourable direction. The gain of several moves is exactly
the sum of their own gains and of a *synergy* for each two or three that share a component.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.core.features import Axis, CategoricalFeature, NumericAxis
from clearsum.core.formula import Component, Formula
from clearsum.core.policy import Policy
from clearsum.recourse.synergies import Places, Synergies
from clearsum.recourse.values import LevelValues, NumberValues, Run

MOST_FEATURES = 3
# As a share of the score's scale. Centring leaves this much noise on a flat stretch.
FLAT = 1e-14


@dataclass(frozen=True)
class _OwnMoves:
    """One feature's runs, end to end. A `coordinate` is a slot of the pair axis plus a fraction."""

    lengths: list[int]
    values: Floats
    sizes: Floats
    gains: Floats
    coordinates: Floats
    is_down: Bools


class _Lever:
    """A feature that has an action. `tables` are in gains, and have no axis for outputs."""

    def __init__(
        self,
        formula: Formula,
        place: int,
        policy: Policy,
        shares: Floats,
        tables: Mapping[Component, Floats],
        noise: float,
    ) -> None:
        feature = formula.features[place]
        action = policy.actions[feature.name]
        fine, coarse = feature.axis(1), feature.axis(2)
        self._axis, self._main = fine, tables.get((place,), np.zeros(fine.size))
        self._is_unordered = isinstance(feature, CategoricalFeature) and not feature.monotone
        self.values: LevelValues | NumberValues
        if isinstance(feature, CategoricalFeature):
            self.values = LevelValues(feature, action, shares)
            self._points = np.arange(len(feature.levels), dtype=float)
        else:
            self.values = NumberValues(feature, action, shares)
            self._points = np.array(feature.knots)
        self._coordinates = np.add(*coarse.locate(self._points))
        self.coarse_slots = np.arange(coarse.size, dtype=float)

        varies = np.abs(np.diff(self._main[: len(self._points)])) > noise
        for component, table in tables.items():
            if place in component and len(component) > 1:
                lines = np.moveaxis(table, component.index(place), 0).reshape(coarse.size, -1)
                steps = np.append(0, (np.abs(np.diff(lines, axis=0)) > noise).any(axis=1).cumsum())
                varies |= np.diff(np.interp(self._coordinates, self.coarse_slots, steps)) > 0
        # This stays the same across a stretch on which every table is flat, such as a band.
        self._progress = np.append(0.0, varies.cumsum())

    def weigh(self, runs: list[Run], now: float, shared: Floats, has_synergy: bool) -> _OwnMoves:
        """`shared` is the gain on each slot of the pair axis, from all other components."""
        values = np.concatenate([run.values for run in runs])
        coordinates = np.interp(values, self._points, self._coordinates)
        gains = np.interp(values, self._points, self._main[: len(self._points)])
        gains -= _read_first_axis(self._main, *_locate(self._axis, now))
        gains += np.interp(coordinates, self.coarse_slots, shared)
        kept, first = [], 0
        for run in runs:
            own = slice(first, first + len(run.values))
            kept.append(first + self._worthwhile(run, gains[own], coordinates[own], has_synergy))
            first = own.stop
        lengths, places = list(map(len, kept)), np.concatenate(kept)
        sizes = np.concatenate([run.sizes for run in runs])
        is_down = np.array([run.direction < 0 for run in runs]).repeat(lengths)
        return _OwnMoves(
            lengths, values[places], sizes[places], gains[places], coordinates[places], is_down
        )

    def _worthwhile(self, run: Run, gains: Floats, coordinates: Floats, has_synergy: bool) -> Ints:
        """Leave out each move that another, of no greater size, is sure to match."""
        if self._is_unordered:
            best_first = np.argsort(-gains, kind="stable")
            if not has_synergy:
                return best_first[:1]
            return best_first[np.unique(coordinates[best_first], return_index=True)[1]]
        if has_synergy:
            marks = np.interp(run.values, self._points, self._progress)
        else:
            marks = np.maximum.accumulate(gains)
        return np.concatenate(([True], marks[1:] != marks[:-1])).nonzero()[0]


class Levers:
    """What the rows of one model share. `scale` bounds the size of any sum of its tables."""

    def __init__(
        self, formula: Formula, policy: Policy, shares: Mapping[str, Sequence[float]]
    ) -> None:
        self.scale = float(sum(np.abs(each).max() for each in (*formula.tables, formula.intercept)))
        self._pair_axes = [each.axis(2) for each in formula.features]
        self._tables = {
            component: -policy.adverse_sign * table[..., 0]
            for component, table in zip(formula.components, formula.tables, strict=True)
        }
        self._levers = {
            place: _Lever(
                formula, place, policy, np.array(shares[each.name]), self._tables, FLAT * self.scale
            )
            for place, each in enumerate(formula.features)
            if each.name in policy.actions
        }

    def moves_from(self, row: Sequence[float]) -> "Moves | None":
        """Return an encoded row's moves, or None if it has none."""
        runs = {
            place: own
            for place, lever in self._levers.items()
            if (own := lever.values.runs_from(row[place]))
        }
        if not runs:
            return None
        now = list(map(_locate, self._pair_axes, row))
        effects: dict[Component, Floats] = {}
        for component, table in self._tables.items():
            movable = sorted(each for each in component if each in runs and len(component) > 1)
            for count in range(1, MOST_FEATURES + 1):
                for moved in combinations(movable, count):
                    effect = _effect_of(moved, component, table, now)
                    effects[moved] = effects[moved] + effect if moved in effects else effect
        synergies = {moved: each for moved, each in effects.items() if len(moved) > 1}
        with_synergy = {place for moved in synergies for place in moved}
        own_moves = {}
        for place, own in runs.items():
            lever = self._levers[place]
            shared = effects.get((place,), 0 * lever.coarse_slots)
            own_moves[place] = lever.weigh(own, row[place], shared, place in with_synergy)
        return Moves(own_moves, synergies)


def _locate(axis: Axis, value: float) -> tuple[int, float]:
    """As `axis.locate` does, which for one value would be a large part of a row's time."""
    if isinstance(axis, NumericAxis):
        knots = axis.knots
        if knots[0] <= value < knots[-1] and value not in axis.special:
            slot = bisect_right(knots, value) - 1
            return slot, (value - knots[slot]) / (knots[slot + 1] - knots[slot])
    slots, fractions = axis.locate(np.array([value]))
    return int(slots[0]), float(fractions[0])


def _effect_of(
    moved: Component, component: Component, table: Floats, now: list[tuple[int, float]]
) -> Floats:
    """Return the part of a table's change that needs all of `moved`, with an axis for each."""
    others = [each for each in component if each not in moved]
    table = table.transpose([component.index(each) for each in (*others, *moved)])
    for place in others:
        table = _read_first_axis(table, *now[place])
    for place in moved:
        table = table - _read_first_axis(table, *now[place])
        table = table.transpose(*range(1, table.ndim), 0)
    return table


def _read_first_axis(table: Floats, slot: int, fraction: float) -> Floats:
    low: Floats = table[slot]
    return low + fraction * (table[slot + 1] - low) if fraction else low


class Moves:
    """All of one row's moves, in flat arrays. A run is the moves from `starts` up to `stops`.

    `rises` add up the steps on which a run gains. So between two of its moves, none gains more than
    the first does plus the difference of their rises. `synergies` are by their number of features.
    """

    def __init__(
        self, by_feature: dict[int, _OwnMoves], synergies: dict[Component, Floats]
    ) -> None:
        own = by_feature.values()
        self.values = np.concatenate([each.values for each in own])
        self.sizes = np.concatenate([each.sizes for each in own])
        self.gains = np.concatenate([each.gains for each in own])
        self.rises = np.diff(self.gains, prepend=0).clip(0).cumsum()
        counts = [len(each.values) for each in own]
        self.features = np.repeat(list(by_feature), counts)
        lengths = np.concatenate([each.lengths for each in own])
        self.stops = lengths.cumsum()
        self.starts = self.stops - lengths
        coordinates = np.concatenate([each.coordinates for each in own])
        is_down = np.concatenate([each.is_down for each in own])
        places = Places.of(self.features, coordinates, is_down, self.starts)
        by_count: dict[int, dict[Component, Floats]] = defaultdict(dict)
        for moved, table in synergies.items():
            by_count[len(moved)][moved] = table
        self.synergies = {count: Synergies(each, places) for count, each in by_count.items()}
        # For each feature, its part of the most that its synergies can add to any change.
        self.bonuses = sum(
            (each.bonuses() for each in self.synergies.values()), np.zeros(len(places.ups))
        )
