"""A feature cut into the smallest pieces that its bands can be made of."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.core.features import CategoricalFeature, Feature, NumericFeature
from clearsum.editing.banding.edges import digits_of, round_edges
from clearsum.editing.draft import TOKEN_SHARE, Draft, next_number

# Each digit of an edge past the first costs as much as a band. Each past the second also costs this
# share of its feature's effect, so that a strong feature does not buy itself odd edges.
ODD_DIGIT_SHARE = 0.003


@dataclass(frozen=True)
class Pieces:
    """A number's pieces are the stretches between its `edges`, then its codes and missing. A
    category's are its slots.

    line: the pieces that may share bands, in their order. Each other piece stays apart.
    cuts: [line - 1], an edge's digits past the first, and infinity where no band may end
    forced: [line - 1], where a band must end
    pinned, unread: [pieces], those whose value was set, and those that no row has ever had
    """

    feature: Feature
    edges: Floats
    line: Ints
    cuts: Floats
    forced: Bools
    pinned: Bools
    unread: Bools

    @classmethod
    def of(cls, draft: Draft, place: int, column: Floats) -> Self:
        feature = draft.features[place]
        edges = _edges(draft, place, column) if isinstance(feature, NumericFeature) else np.zeros(0)
        size = feature.axis().size
        if isinstance(feature, NumericFeature):
            size += len(edges) + 1 - len(feature.knots)
        of_slots = _locate(feature, edges, feature.axis().slot_values())

        def pieces_with(slots: Bools) -> Bools:
            return np.bincount(of_slots, slots, size) > 0

        pinned = pieces_with(draft.pinned(place, 1))
        has_rows = np.bincount(_locate(feature, edges, column), minlength=size) > 0
        unread = ~(pieces_with(draft.shares[place] > 2 * TOKEN_SHARE) | has_rows | pinned)
        holds = [pieces_with(each) for each in draft.held(place, 1, "tied")]
        for held in holds:
            unread &= ~held
        line = _line(draft, place, len(edges), pinned | unread)
        unread[line] = False

        cuts = np.zeros(max(len(line) - 1, 0))
        cuts[: len(edges)] = [max(digits_of(each) - 1, 0) for each in edges.tolist()]
        for held in holds:
            cuts[held[line[:-1]] & held[line[1:]]] = np.inf
        forced = np.zeros(len(cuts), bool)
        for held in map(pieces_with, draft.held(place, 1, "pinned")):
            forced |= held[line[:-1]] != held[line[1:]]
        cuts[forced] = 0
        return cls(feature, edges, line, cuts, forced, pinned, unread)

    @property
    def count(self) -> int:
        return len(self.pinned)

    @property
    def has_order(self) -> bool:
        return self.feature.axis().ordered > 0

    def costs(self, effect: float) -> Floats:
        """Return the cost of a band's ending at each place. All are in prices of a band."""
        odd_digits = np.where(np.isfinite(self.cuts), np.maximum(self.cuts - 1, 0), 0)
        return np.asarray(self.cuts + ODD_DIGIT_SHARE * effect * odd_digits)

    def locate(self, values: Floats) -> Ints:
        return _locate(self.feature, self.edges, values)

    def stepped(self, main: Ints, pair: Ints) -> tuple[Feature, Ints, Ints]:
        """Given each piece's bands, return the feature with steps, and each of its slots' bands."""
        feature = self.feature
        if isinstance(feature, CategoricalFeature):
            return replace(feature, pair_levels=len(feature.levels)), main, pair

        def knots(bands: Ints) -> tuple[float, ...]:
            edges = self.edges[np.diff(bands[self.line]) != 0].tolist()
            below = [next_number(feature, each, -1) for each in edges]
            return tuple(sorted({feature.knots[0], *below, *edges, feature.knots[-1]}))

        stepped = replace(feature, knots=knots(main), pair_knots=knots(pair))
        on_main, on_pair = (self.locate(stepped.axis(order).slot_values()) for order in (1, 2))
        return stepped, main[on_main], pair[on_pair]


def _locate(feature: Feature, edges: Floats, values: Floats) -> Ints:
    slots = feature.axis().locate(values)[0]
    if isinstance(feature, CategoricalFeature):
        return slots
    past = slots - len(feature.knots)
    return np.where(past < 0, np.searchsorted(edges, values, "right"), len(edges) + 1 + past)


def _edges(draft: Draft, place: int, column: Floats) -> Floats:
    """An edit's range is never cut, and its ends are edges, however round."""
    feature = draft.features[place]
    assert isinstance(feature, NumericFeature)
    edges = np.array(round_edges(feature, column))
    for hold in draft.holds:
        if hold.feature == feature.name and hold.span and hold.kind != "smooth":
            low, high = hold.span
            ends = [*[low] * (low is not None)]
            ends += [] if high is None else [next_number(feature, high, 1)]
            outside = (edges <= (-np.inf if low is None else low)) | (
                edges > (np.inf if high is None else high)
            )
            edges = np.union1d(edges[outside], np.array(ends, float))
    return edges


def _line(draft: Draft, place: int, edges: int, is_apart: Bools) -> Ints:
    """Levels with no order of their own are put in the order of their effect."""
    feature = draft.features[place]
    if isinstance(feature, NumericFeature):
        return np.arange(edges + 1)
    if feature.monotone:
        return np.arange(feature.axis().ordered)
    codes = np.setdiff1d(np.arange(feature.axis().codes), feature.special_values)
    codes = codes[~is_apart[codes]].astype(np.int64)
    if not len(codes):
        return codes
    component = next(each for each in draft.tables if place in each)
    table = np.moveaxis(draft.tables[component], component.index(place), 0)
    lines = table[feature.axis(len(component)).locate(codes.astype(float))[0]].reshape(
        len(codes), -1
    )
    weighted = lines * np.sqrt(draft.shares[place][codes, None])
    effect = lines @ np.linalg.svd(weighted, full_matrices=False)[2][0]
    return codes[np.argsort(effect, kind="stable")]
