"""What a banded model stores beside its tables: its bands, their data, and any whole points.

A band is a set of slots that have one value. A step at the edge e is two knots, e and the float
just below it, so a banded model's tables are read like any others.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from clearsum.arrays import Ints
from clearsum.core.features import Feature
from clearsum.format.section import Section


class Bands(Section):
    """The band of each of a feature's slots, counted from 0. Each pair band is some main bands."""

    main: tuple[NonNegativeInt, ...]
    pair: tuple[NonNegativeInt, ...]

    def of(self, order: int) -> Ints:
        return np.array(self.main if order == 1 else self.pair)

    def count(self, order: int) -> int:
        return int(self.of(order).max()) + 1

    def fits(self, feature: Feature) -> bool:
        return all(
            len(self.of(order)) == feature.axis(order).size
            and len(set(self.of(order))) == self.count(order)
            for order in (1, 2)
        )


class BandData(Section):
    """For each cell of a component's bands, in row-major order."""

    rows: tuple[int, ...]
    weight: tuple[float, ...] = Field(description="The rows' weights, times any exposure")
    outcome: tuple[float, ...] | None = Field(description="The weighted sum of the target")


class Card(Section):
    """`bands` is keyed by feature, and `data` and `points` by component.

    A component has no `data` if an edit changed its bands with no rows at hand.
    """

    bands: dict[str, Bands]
    data: dict[str, BandData]
    base_points: int | None = None
    points: dict[str, tuple[int, ...]] = Field(default={})

    def shape(self, features: Sequence[str]) -> list[int]:
        return [self.bands[name].count(len(features)) for name in features]

    def fits(self, features: Sequence[Feature], components: dict[str, tuple[str, ...]]) -> bool:
        if not all(
            each.name in self.bands and self.bands[each.name].fits(each) for each in features
        ):
            return False
        cells = {name: prod(self.shape(own)) for name, own in components.items()}
        columns = [(name, each) for name, data in self.data.items() for _, each in data if each]
        return all(
            len(each) == cells.get(name) for name, each in [*columns, *self.points.items()]
        ) and (self.base_points is None or self.points.keys() == cells.keys())


def by_slot(cells: NDArray[Any], bands: Sequence[Bands]) -> NDArray[Any]:
    """Give every slot of a component the value of its band."""
    return cells[np.ix_(*(each.of(len(bands)) for each in bands))]


def by_band(table: NDArray[Any], bands: Sequence[Bands]) -> NDArray[Any]:
    """Give every band of a component the value of its first slot."""
    firsts = (np.unique(each.of(len(bands)), return_index=True)[1] for each in bands)
    return table[np.ix_(*firsts)]
