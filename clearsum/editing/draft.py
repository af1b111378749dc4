"""A model while it is being changed. Its tables need not be centred."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.core.features import CategoricalFeature, Feature, NumericFeature
from clearsum.core.formula import JOINER, Component, Formula, coarse_shares, read_along
from clearsum.core.policy import Policy
from clearsum.format.card import Bands
from clearsum.format.history import Hold
from clearsum.format.model_file import ModelFile
from clearsum.format.printed import printed_formula

# Centring gives a slot with no share the average. So one that has a value of its own, though no
# row reads it, keeps this much.
TOKEN_SHARE = 1e-15
# As a share of the score's scale. A table that differs by less is the same table.
ROUNDING = 1e-11
TINY = float(np.finfo(np.float64).tiny)

T = TypeVar("T")


@dataclass(frozen=True)
class Draft:
    """`shares` and any `bands` go by feature. Features keep their places, even once unused."""

    formula: Formula
    shares: tuple[Floats, ...]
    policy: Policy
    holds: tuple[Hold, ...]
    bands: tuple[Bands, ...] | None

    @classmethod
    def of(cls, file: ModelFile) -> Self:
        """A card's own tables are taken, so that a change to one band leaves the others' points."""
        metadata, card = file.metadata, file.metadata.card
        names = [each.name for each in metadata.features]
        return cls(
            printed_formula(file),
            tuple(np.array(metadata.shares[name]) for name in names),
            metadata.policy,
            metadata.holds,
            tuple(card.bands[name] for name in names) if card else None,
        )

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.formula.features

    @property
    def tables(self) -> dict[Component, Floats]:
        return dict(zip(self.formula.components, self.formula.tables, strict=True))

    def name_of(self, component: Component) -> str:
        return JOINER.join(self.features[each].name for each in component)

    def shares_on(self, place: int, order: int) -> Floats:
        return coarse_shares(self.features[place], order, self.shares[place])

    def average_along(self, component: Component, along: int, table: Floats) -> Floats:
        """Average a table over one of the component's features. The axis stays, with one slot."""
        shares = self.shares_on(component[along], len(component))
        return np.expand_dims(np.tensordot(shares, table, (0, along)), along)

    def mean_of(self, component: Component, table: Floats) -> Floats:
        for along in range(len(component)):
            table = self.average_along(component, along, table)
        return table.ravel()

    def held(self, place: int, order: int, kind: str) -> Iterator[Bools]:
        """Yield the slots of each of the feature's holds of one kind."""
        feature = self.features[place]
        for hold in self.holds:
            if (hold.feature, hold.kind) == (feature.name, kind):
                yield hold.covers(feature, order)

    def pinned(self, place: int, order: int) -> Bools:
        none = np.zeros(self.features[place].axis(order).size, bool)
        return np.asarray(np.any([none, *self.held(place, order, "pinned")], axis=0))

    def within_holds(self, place: int, order: int, change: Floats) -> Floats:
        """Return what the feature's bands and holds let through of a change, [slots, ...]."""
        change, shares = change.copy(), self.shares_on(place, order) + TOKEN_SHARE
        bands = self.bands[place].of(order) if self.bands else np.arange(0)
        for slots in (*(bands == each for each in set(bands)), *self.held(place, order, "tied")):
            if slots.any():
                change[slots] = np.average(change[slots], axis=0, weights=shares[slots])
        change[self.pinned(place, order)] = 0
        return change

    def with_tables(self, tables: Mapping[Component, Floats], shift: Floats | float = 0) -> Self:
        """`shift` is added to the intercept."""
        intercept = self.formula.intercept + shift
        formula = Formula(self.features, tuple(tables), tuple(tables.values()), intercept)
        return replace(self, formula=formula)

    def with_feature(self, place: int, feature: Feature) -> Self:
        """Give a feature other slots. If they include its present ones, no score changes."""
        old, tables = self.features[place], self.tables

        def values(order: int) -> Floats:
            return feature.axis(order).slot_values()

        for component, table in tables.items():
            if place in component:
                order, along = len(component), component.index(place)
                tables[component] = read_along(table, along, old.axis(order), values(order))
        slots = feature.axis().locate(old.axis().slot_values())[0]
        shares = np.bincount(slots, self.shares[place], feature.axis().size).astype(float)
        bands = self.bands
        if bands:
            main, pair = (bands[place].of(n)[old.axis(n).locate(values(n))[0]] for n in (1, 2))
            bands = _put(bands, place, numbered_bands(feature, main, pair))
        formula = replace(self.formula, features=_put(self.features, place, feature))
        changed = replace(
            self, formula=formula, shares=_put(self.shares, place, shares), bands=bands
        )
        return changed.with_tables(tables)

    def with_hold(self, place: int, hold: Hold) -> Self:
        """In a banded model, the part that is held becomes a band of its own."""
        feature, bands = self.features[place], self.bands
        if hold.kind == "smooth":
            return replace(self, holds=(*self.holds, hold))
        if bands:
            own = (np.where(hold.covers(feature, n), -1, bands[place].of(n)) for n in (1, 2))
            bands = _put(bands, place, numbered_bands(feature, *own))
        shares = np.maximum(self.shares[place], TOKEN_SHARE * hold.covers(feature, 1))
        return replace(
            self, holds=(*self.holds, hold), shares=_put(self.shares, place, shares), bands=bands
        )


def numbered_bands(feature: Feature, main: Ints, pair: Ints) -> Bands:
    """Number bands as their slots come. A number's band that was cut in two becomes two bands."""

    def numbered(labels: Ints, order: int) -> tuple[int, ...]:
        keys = [(label, 0) for label in labels.tolist()]
        if not isinstance(feature, CategoricalFeature):
            runs: dict[int, int] = {}
            for slot, label in enumerate(labels[: feature.axis(order).ordered].tolist()):
                if not slot or label != labels[slot - 1]:
                    runs[label] = runs.get(label, -1) + 1
                keys[slot] = label, runs[label]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        return tuple(numbers[key] for key in keys)

    return Bands(main=numbered(main, 1), pair=numbered(pair, 2))


def next_number(feature: NumericFeature, value: float, direction: int) -> float:
    """Return the nearest float on one side that can be a knot: not a code, and not subnormal."""
    while True:
        after = float(np.nextafter(value, direction * np.inf))
        value = after if abs(after) >= TINY else 0.0 if value else direction * TINY
        if value not in feature.special:
            return value


def _put(items: tuple[T, ...], place: int, item: T) -> tuple[T, ...]:
    return (*items[:place], item, *items[place + 1 :])
