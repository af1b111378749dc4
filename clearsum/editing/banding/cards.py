"""Make a banded model exactly what its card says, and gather what the card prints."""

from collections.abc import Mapping
from math import prod

import numpy as np

from clearsum.core.formula import Component
from clearsum.editing.draft import Draft
from clearsum.editing.fitting.solver import without_falls
from clearsum.editing.rows import Examples
from clearsum.format.card import BandData, Bands, Card, by_band, by_slot

# A total of points can lie exactly on the cut-off, and rounding would then put some of its rows on
# each side. This much off the score, which is far more than any rounding, keeps them together.
TIE_BREAK = 2e-13


def as_on_card(draft: Draft) -> Draft:
    """Give all of a band's slots one value, which for a scorecard is a whole number of points."""
    if not draft.bands:
        return draft
    tables = {
        each: by_slot(by_band(table, _bands_of(draft, each)), _bands_of(draft, each))
        for each, table in draft.tables.items()
    }
    if draft.policy.points is None:
        return draft.with_tables(tables)
    size = abs(draft.policy.points_for_each_unit)
    whole = without_falls(
        draft.with_tables({c: np.rint(size * each) for c, each in tables.items()})
    )
    rounded = {each: table / size for each, table in whole.tables.items()}
    lost = sum(draft.mean_of(each, tables[each] - rounded[each]) for each in tables)
    base = draft.policy.running_points(draft.formula.intercept + lost)[0]
    shift = draft.policy.score_at(base) - TIE_BREAK - draft.formula.intercept
    return draft.with_tables(rounded, shift)


def make_card(draft: Draft, data: Mapping[str, BandData]) -> Card | None:
    """`draft` has been through `as_on_card`."""
    if not draft.bands:
        return None
    bands = {draft.features[each].name: draft.bands[each] for each in draft.formula.used_features}
    if draft.policy.points is None:
        return Card(bands=bands, data=dict(data))
    points = {
        draft.name_of(each): by_band(table, _bands_of(draft, each)).ravel()
        * draft.policy.points_for_each_unit
        for each, table in draft.tables.items()
    }
    return Card(
        bands=bands,
        data=dict(data),
        base_points=int(draft.policy.running_points(draft.formula.intercept)[0]),
        points={name: tuple(np.rint(each).astype(int).tolist()) for name, each in points.items()},
    )


def count_rows(draft: Draft, rows: Examples) -> dict[str, BandData]:
    data = {}
    for component in draft.tables:
        order, bands = len(component), _bands_of(draft, component)
        shape = [each.count(order) for each in bands]
        slots = (
            axis.locate(rows.values[:, place])[0]
            for place, axis in zip(component, draft.formula.axes(component), strict=True)
        )
        cells = np.ravel_multi_index(
            [b.of(order)[s] for b, s in zip(bands, slots, strict=True)], shape
        )
        count, weight, outcome = (
            tuple(np.bincount(cells, each, prod(shape)).tolist())
            for each in (None, rows.volumes, rows.weights * rows.target)
        )
        has_one_outcome = len(draft.formula.intercept) == 1
        data[draft.name_of(component)] = BandData(
            rows=count, weight=weight, outcome=outcome if has_one_outcome else None
        )
    return data


def _bands_of(draft: Draft, component: Component) -> list[Bands]:
    assert draft.bands
    return [draft.bands[each] for each in component]
