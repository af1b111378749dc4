"""The changes to tables. Each reaches all of a feature's components, and so holds for the score."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from clearsum.arrays import Floats
from clearsum.core.features import Direction, NumericFeature
from clearsum.core.formula import Component, read_along
from clearsum.core.monotone import falls_along
from clearsum.editing.draft import TOKEN_SHARE, Draft
from clearsum.editing.holds import reconcile_holds
from clearsum.format.history import Hold

# Lets a knot that no row reads follow its neighbours, and not be left undefined.
LEAST_WEIGHT = 1e-9
# Makes a curve bend around a value that was set, and not move it.
PINNED_WEIGHT = 1e12


def level_out(draft: Draft, place: int, hold: Hold, at: float | None = None) -> Draft:
    """Give the whole part the feature's values `at` one number, or else their average."""
    feature = draft.features[place]
    inside = hold.covers(feature, 1)
    values, weights = feature.axis().slot_values()[inside], draft.shares[place][inside]

    def level(component: Component, along: int, table: Floats) -> Floats:
        axis = feature.axis(len(component))
        if at is not None:
            return read_along(table, along, axis, np.array([at]))
        lines = read_along(table, along, axis, values)
        return np.asarray(np.average(lines, along, weights + TOKEN_SHARE, keepdims=True))

    return _fill(draft, place, hold, level)


def pin(draft: Draft, place: int, hold: Hold, value: Floats) -> Draft:
    """Make `value` the feature's whole effect in the part, so that its pairs add nothing there."""
    tables = draft.tables
    bearer = next(each for each in tables if place in each)

    def effect(component: Component, along: int, table: Floats) -> Floats:
        others = [(each,) for each in component if each != place]
        # A component that stands in for another feature's main effect must go on doing so.
        rest = 0 if all(each in tables for each in others) else 1
        return rest * draft.average_along(component, along, table) + (component == bearer) * value

    return _fill(draft, place, hold, effect)


def _fill(
    draft: Draft, place: int, hold: Hold, make: Callable[[Component, int, Floats], Floats]
) -> Draft:
    tables = draft.tables
    for component, table in tables.items():
        if place in component:
            along = component.index(place)
            inside = hold.covers(draft.features[place], len(component))
            shape = [-1 if axis == along else 1 for axis in range(table.ndim)]
            tables[component] = np.where(
                inside.reshape(shape), make(component, along, table), table
            )
    return reconcile_holds(draft.with_tables(tables), place)


def smooth(draft: Draft, place: int, hold: Hold, over: float) -> Draft:
    """Fit a straight line around each knot of the main effect, to about `over` of the rows."""
    feature, tables = draft.features[place], draft.tables
    assert isinstance(feature, NumericFeature)
    count = len(feature.knots)
    curve, weights = tables[place,][:count], draft.shares[place][:count] + LEAST_WEIGHT
    # By knots as well as by rows, so that a value which many rows share still has neighbours.
    ranks = ((weights.cumsum() - weights / 2) / weights.sum() + np.linspace(0, 1, count)) / 2
    near = np.exp(-0.5 * ((ranks - ranks[:, None]) / (over / 4)) ** 2) * weights
    near /= near.sum(axis=1, keepdims=True)
    knots = np.array(feature.knots) / np.abs(feature.knots).max()
    apart = knots - (near @ knots)[:, None]
    slopes = (near * apart) @ curve / ((near * apart**2).sum(axis=1, keepdims=True) + 1e-300)
    smoothed = near @ curve + slopes * apart.diagonal()[:, None]

    change = np.zeros_like(tables[place,])
    change[:count] = smoothed.clip(curve.min(axis=0), curve.max(axis=0)) - curve
    change[~hold.covers(feature, 1)] = 0
    tables[place,] = tables[place,] + draft.within_holds(place, 1, change)
    draft = draft.with_tables(tables)
    return _mend_main_effect(draft, place) if feature.monotone else draft


def make_monotone(draft: Draft, place: int, direction: Direction) -> Draft:
    """Each line of each pair gets an equal part of the main effect to lean on.

    Isotonic regression keeps the order between two lines, so a partner that was monotone still is.
    """
    feature = replace(draft.features[place], monotone=direction)
    draft = draft.with_feature(place, feature)
    tables, count = draft.tables, feature.axis(2).ordered
    others = [each for each in tables if place in each and len(each) > 1]
    lean = np.zeros(count)
    if (place,) in tables and others:
        main = tables[place,][:, 0].copy()
        main[: feature.axis().ordered] = _isotonic(draft, place, 1, main)
        knots = feature.axis(2).slot_values()[:count]
        lean = read_along(main, 0, feature.axis(), knots) / len(others)
        if draft.bands:  # A pair can only step at the edges of its own bands.
            is_edge = np.diff(draft.bands[place].of(2)[:count]) != 0
            lean = np.append(0, (np.diff(lean) * is_edge).cumsum())

    def mended(line: Floats) -> Floats:
        return np.append(_isotonic(draft, place, 2, line[:count] + lean) - lean, line[count:])

    for component in others:
        tables[component] = np.apply_along_axis(mended, component.index(place), tables[component])
    draft = draft.with_tables(tables)
    return _mend_main_effect(draft, place) if (place,) in tables else draft


def _mend_main_effect(draft: Draft, place: int) -> Draft:
    """Return the nearest main effect that makes up for every fall of the feature's pairs."""
    feature, tables = draft.features[place], draft.tables
    pairs = {each: table for each, table in tables.items() if len(each) > 1}
    needed = feature.monotone * np.append(0, falls_along(draft.features, pairs, place).cumsum())
    main = tables[place,].copy()
    main[: len(needed), 0] = needed + _isotonic(draft, place, 1, main[: len(needed), 0] - needed)
    return draft.with_tables(tables | {(place,): main})


def _isotonic(draft: Draft, place: int, order: int, line: Floats) -> Floats:
    feature = draft.features[place]
    count = feature.axis(order).ordered
    weights = draft.shares_on(place, order)[:count] + LEAST_WEIGHT
    weights[draft.pinned(place, order)[:count]] = PINNED_WEIGHT
    fitted = isotonic_regression(line[:count], weights=weights, increasing=feature.monotone > 0)
    return np.asarray(fitted.x)


def drop(draft: Draft, dropped: list[Component]) -> Draft:
    """Each leaves its averages behind, in the main effects that stay and in the intercept."""
    kept = {each: table for each, table in draft.tables.items() if each not in dropped}
    shift = np.zeros_like(draft.formula.intercept)
    for component in dropped:
        table = draft.tables[component]
        shift += (mean := draft.mean_of(component, table))
        for along, place in enumerate(component):
            if len(component) == 2 and (place,) in kept:
                feature = draft.features[place]
                line = draft.average_along(component, 1 - along, table - mean).squeeze(1 - along)
                fine = read_along(line, 0, feature.axis(2), feature.axis().slot_values())
                kept[place,] = kept[place,] + fine
    return draft.with_tables(kept, shift)
