"""Turn a model's curves into steps.

1. Cut each feature into small pieces at round edges.                          pieces.py
2. Join the pieces into the bands that keep most of the feature's effect.      cutting.py
3. Join those into a small grid for the pairs, and drop the weak pairs.        grids.py
4. Fit the bands' values to the smooth model's predictions, monotone as it is.

Every band and every cell has the same price, and is there only if it keeps more than that.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.core.features import Direction, Feature, NumericFeature
from clearsum.core.formula import Component, Formula, is_allowed, read_table
from clearsum.core.monotone import falls_along
from clearsum.editing.banding.cutting import cut_line
from clearsum.editing.banding.grids import MOST_PAIR_BANDS, MOST_PAIR_CODES, Cells, Grids, Side
from clearsum.editing.banding.pieces import Pieces
from clearsum.editing.draft import TOKEN_SHARE, Draft, numbered_bands
from clearsum.editing.fitting.imitation import imitate
from clearsum.editing.fitting.losses import loss_on_outcomes, loss_on_predictions
from clearsum.editing.rows import Examples
from clearsum.format.metadata import Metadata

# As a share of the variance of the scores, or of a few times the outcomes' noise if that is less.
# Past so many rows, which can bear a finer card, it falls with their square root.
PRICE, MOST_OVER_NOISE, ROWS_AT_FULL_PRICE = 4e-4, 4, 10_000
# Unless the user says otherwise, a band needs this share of the rows, or this many if fewer.
USUAL_SHARE, AMPLE_ROWS = 0.02, 3000
# No band or cell has fewer rows, and a pair's cell needs this part of what a band does.
FEWEST_BAND_ROWS, CELL_PART = 20, 0.02
MOST_ROWS = 200_000
# While a feature's bands are chosen, a partner counts as this many.
PARTNER_BANDS = 4
# Stands for the rows that a slot has had before, so that one with none here keeps its value.
PAST_WEIGHT = 1e-6


@dataclass(frozen=True)
class Limits:
    most_bands: int
    least_share: float | None

    def fewest_rows(self, rows: int) -> int:
        share = self.least_share
        wanted = min(USUAL_SHARE * rows, AMPLE_ROWS) if share is None else share * rows
        return max(math.ceil(wanted), FEWEST_BAND_ROWS)


def make_bands(draft: Draft, rows: Examples, metadata: Metadata, limits: Limits) -> Draft:
    """`draft` must be centred."""
    banding = _Banding(draft, rows, metadata, limits)
    kept = list(draft.tables)
    while True:
        main = {place: banding.cut(place, kept) for place in sorted(set().union(*kept))}
        grids = banding.grids(main, kept)
        weak = [
            each
            for each in kept
            if len(each) == 2
            and grids.worth(each) < 1
            and not _was_asked_for(each, draft, metadata)
        ]
        if not weak or len(weak) == len(kept):
            break
        kept = [each for each in kept if each not in weak]
    pair = {at: banding.pair_bands(at, own, grids.sides[at]) for at, own in main.items()}
    kept = _without_flat_main_effects(kept, main, banding, metadata)
    stepped = banding.stepped(kept, main, pair)

    # A curve that only happens to be monotone stays so too, though it is still no promise.
    guided = [
        replace(each, monotone=each.monotone or _direction_of(draft, place))
        for place, each in enumerate(stepped.features)
    ]
    fitted = imitate(_with_features(stepped, guided), draft.formula, kept, rows, metadata)
    return banding.with_averages(_with_features(fitted, list(stepped.features)))


class _Banding:
    """The smooth model's contributions at the rows, from which every choice is made."""

    def __init__(self, draft: Draft, rows: Examples, metadata: Metadata, limits: Limits) -> None:
        self.draft, self.limits, self.all_rows = draft, limits, rows
        self.fewest_rows = limits.fewest_rows(len(rows))
        self.pieces = {
            place: Pieces.of(draft, place, rows.values[:, place])
            for place in draft.formula.used_features
        }
        sample = rows.sample(MOST_ROWS)
        self.values, self.row_count = sample.values, len(rows) / len(sample)
        self.located = {at: each.locate(sample.values[:, at]) for at, each in self.pieces.items()}
        scores = draft.formula.scores(sample.values)
        # An error costs most where the loss curves most.
        weights = loss_on_predictions(metadata, sample, scores).derivatives(scores)[1].mean(axis=1)
        spread = (weights @ (scores - weights @ scores) ** 2).sum()
        noise = 1 / loss_on_outcomes(metadata, sample, scores).derivatives(scores)[1].mean()
        price = PRICE * min(ROWS_AT_FULL_PRICE / len(rows), 1) ** 0.5
        self.weights = weights / (price * min(spread, MOST_OVER_NOISE * noise) or 1)

    def cells(self, component: Component, bands: list[Ints]) -> Cells:
        """`bands` has, for each of the component's features, the band of each piece."""
        table, formula = self.draft.tables[component], self.draft.formula
        values = read_table(table, formula.axes(component), self.values[:, component])
        shape, weights = [each.max() + 1 for each in bands], self.weights
        of_rows = [own[self.located[place]] for place, own in zip(component, bands, strict=True)]
        cells = np.ravel_multi_index(of_rows, shape)
        rows = np.bincount(cells, minlength=np.prod(shape)) * self.row_count
        if len(component) == 1:
            slots = self.pieces[component[0]].locate(formula.axes(component)[0].slot_values())
            past = PAST_WEIGHT * weights.sum() * (self.draft.shares[component[0]] + TOKEN_SHARE)
            cells, weights = np.append(cells, bands[0][slots]), np.append(weights, past)
            values = np.vstack([values, table])
        sums = [np.bincount(cells, weights * each, len(rows)) for each in values.T]
        own = np.column_stack(sums), np.bincount(cells, weights, len(rows)), rows
        return Cells(*(each.astype(float).reshape(*shape, -1) for each in own))

    def cut(self, place: int, kept: list[Component]) -> Ints:
        """Return each piece's band: the line's, each code's, and one for all that is unread."""
        pieces, sums, weights = self.pieces[place], [], []
        for component in (each for each in kept if place in each):
            bands = [self._rough_bands(each) for each in component]
            bands[component.index(place)] = np.arange(pieces.count)
            cells = self.cells(component, bands).along(component.index(place))
            sums.append(cells.sums.reshape(pieces.count, -1))
            weights.append(np.broadcast_to(cells.weights, cells.sums.shape).reshape(sums[-1].shape))
        rows = np.bincount(pieces.locate(self.all_rows.values[:, place]), minlength=pieces.count)
        labels = pieces.count + np.where(pieces.unread, pieces.count, np.arange(pieces.count))
        if len(line := pieces.line):
            own_sums, own_weights = np.hstack(sums)[line], np.hstack(weights)[line]
            labels[line] = cut_line(
                own_sums,
                own_weights,
                rows[line].astype(float),
                pieces.costs((own_sums**2 / (own_weights + 1e-300)).sum()),
                pieces.forced,
                self.limits.most_bands,
                self.fewest_rows,
            )
        return np.unique(self._with_ties(place, labels), return_inverse=True)[1]

    def _with_ties(self, place: int, labels: Ints) -> Ints:
        """Codes that were merged with each other, or with levels, share their band."""
        of_slots = self.pieces[place].locate(self.draft.features[place].axis().slot_values())
        for slots in self.draft.held(place, 1, "tied"):
            tied = of_slots[slots & ~self.draft.pinned(place, 1)]
            apart = np.setdiff1d(tied, self.pieces[place].line)
            labels[apart] = labels[tied].min(initial=labels.max())
        return labels

    def _rough_bands(self, place: int) -> Ints:
        pieces = self.pieces[place]
        rows = np.bincount(self.located[place], minlength=pieces.count)[pieces.line]
        bands = np.full(pieces.count, PARTNER_BANDS)
        bands[pieces.line] = PARTNER_BANDS * (rows.cumsum() - rows / 2) // (rows.sum() + 1)
        return bands

    def _side(self, place: int, bands: Ints, is_joined: bool) -> Side:
        """A joint lattice is all that its features have, and so may keep all of their bands."""
        pieces, count = self.pieces[place], bands.max() + 1
        ordinary = bands[pieces.line].max(initial=-1) + 1
        rows = np.bincount(bands[self.located[place]], minlength=count) * self.row_count
        apart = (np.arange(count) >= ordinary) & (rows >= self.fewest_rows)
        pinned = np.bincount(bands, pieces.pinned) > 0
        most = MOST_PAIR_BANDS + min(apart.sum(), MOST_PAIR_CODES) + pinned.sum()
        return Side(ordinary, pieces.has_order, apart, pinned, count if is_joined else most)

    def grids(self, main: dict[int, Ints], kept: list[Component]) -> Grids:
        joined = {place for each in kept if len(each) > 2 for place in each}
        sides = {place: self._side(place, bands, place in joined) for place, bands in main.items()}
        cells = {each: self.cells(each, [main[f] for f in each]) for each in kept if len(each) > 1}
        for component, own in cells.items():
            own.remove_means([axis for axis, place in enumerate(component) if (place,) in kept])
        grids = Grids(sides, cells)
        grids.coarsen(max(CELL_PART * self.fewest_rows, FEWEST_BAND_ROWS))
        return grids

    def pair_bands(self, place: int, main: Ints, side: Side) -> Ints:
        """Return each piece's band in the grids. One with no rows joins any other at no loss, and
        would get that one's values, so it is taken out again."""
        bands = np.where(
            self._is_empty(place, main), main.max() + 1 + main, side.of_main_bands()[main]
        )
        return np.unique(bands, return_inverse=True)[1]

    def _is_empty(self, place: int, bands: Ints) -> Bools:
        """For each piece, whether its band has only codes or missing values, and no rows."""
        filled = bands[np.append(self.located[place], self.pieces[place].line)]
        return ~np.isin(bands, filled)

    def stepped(self, kept: list[Component], main: dict[int, Ints], pair: dict[int, Ints]) -> Draft:
        """Return the model with each band at the mean of its rows' contributions."""
        features, shares = list(self.draft.features), list(self.draft.shares)
        of_slots = [[np.zeros(each.axis(n).size, np.int64) for n in (1, 2)] for each in features]
        for place in main:
            features[place], *of_slots[place] = self.pieces[place].stepped(main[place], pair[place])
            shares[place] = np.maximum(self.all_rows.shares(place, features[place]), TOKEN_SHARE)
        tables = []
        for component in kept:
            order = min(len(component), 2)
            means = self.cells(component, [(main, pair)[order - 1][f] for f in component]).means
            if order > 1:
                self._keep_values(component, [pair[each] for each in component], means)
            tables.append(means[np.ix_(*(of_slots[each][order - 1] for each in component))])
        formula = Formula(tuple(features), tuple(kept), tuple(tables), self.draft.formula.intercept)
        bands = tuple(
            numbered_bands(each, *own) for each, own in zip(features, of_slots, strict=True)
        )
        return replace(self.draft, formula=formula, shares=tuple(shares), bands=bands)

    def _keep_values(self, component: Component, bands: list[Ints], means: Floats) -> None:
        """For a band that was set, or has no rows, average its cells as if all rows were in it."""
        table, axes = self.draft.tables[component], self.draft.formula.axes(component)
        for along, place in enumerate(component):
            slots = self.draft.features[place].axis().slot_values()
            pieces = self.pieces[place].locate(slots)
            kept = self.draft.pinned(place, 1) | self._is_empty(place, bands[along])[pieces]
            own = bands[along][pieces[kept]]
            for band, value in dict(zip(own.tolist(), slots[kept], strict=True)).items():
                values = self.values[:, component].copy()
                values[:, along] = value
                cells = [of[self.located[each]] for each, of in zip(component, bands, strict=True)]
                cells[along] = np.full(len(values), band)
                sums, weights = np.zeros_like(means), np.zeros_like(means)
                contributions = read_table(table, axes, values)
                np.add.at(sums, tuple(cells), self.weights[:, None] * contributions)
                np.add.at(weights, tuple(cells), self.weights[:, None])
                np.divide(sums, weights, out=means, where=weights > 0)

    def with_averages(self, draft: Draft) -> Draft:
        """What no row has ever had counts as average, as in the smooth model."""
        tables = {component: table.copy() for component, table in draft.tables.items()}
        for component, table in tables.items():
            for along, axis in enumerate(draft.formula.axes(component)):
                pieces = self.pieces[component[along]]
                unread = pieces.unread[pieces.locate(axis.slot_values())]
                average = draft.average_along(component, along, table)
                table.swapaxes(0, along)[unread] = average.swapaxes(0, along)
        return draft.with_tables(tables)


def _was_asked_for(component: Component, draft: Draft, metadata: Metadata) -> bool:
    names = {draft.features[each].name for each in component}
    return any(set(each) == names for each in metadata.training.options.get("keep", ()))


def _without_flat_main_effects(
    kept: list[Component], main: dict[int, Ints], banding: _Banding, metadata: Metadata
) -> list[Component]:
    """A main effect that keeps less than one band's price goes, unless something needs it."""
    for component in [each for each in kept if len(each) == 1]:
        (place,), others = component, [each for each in kept if each != component]
        cells, mains = (
            banding.cells(component, [main[place]]),
            {c[0] for c in others if len(c) == 1},
        )
        gain = (cells.sums * cells.means).sum() - (
            cells.sums.sum(0) ** 2
        ).sum() / cells.weights.sum()
        is_needed = (
            not others
            or banding.pieces[place].pinned.any()
            or _was_asked_for(component, banding.draft, metadata)
            or not all(is_allowed(each, mains, metadata.hierarchy) for each in others)
        )
        kept = kept if is_needed or gain >= 1 else others
    return kept


def _direction_of(draft: Draft, place: int) -> Direction:
    feature = draft.features[place]
    if not isinstance(feature, NumericFeature) or len(draft.formula.intercept) > 1:
        return 0
    rounding = 1e-12 * sum(np.abs(each).max() for each in draft.formula.tables)
    directions: tuple[Direction, ...] = (1, -1)
    for direction in directions:
        features = [*draft.features]
        features[place] = replace(feature, monotone=direction)
        if falls_along(features, draft.tables, place).max(initial=0) <= rounding:
            return direction
    return 0


def _with_features(draft: Draft, features: list[Feature]) -> Draft:
    return replace(draft, formula=replace(draft.formula, features=tuple(features)))
