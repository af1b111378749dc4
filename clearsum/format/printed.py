"""A model's tables as they are printed. The score is the same as that of the centred tables."""

from dataclasses import replace

import numpy as np

from clearsum.core.formula import Formula, coarse_shares, read_along
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile


def printed_formula(file: ModelFile) -> Formula:
    """A banded scorecard is in whole points, and a banded tariff is against its base bands."""
    formula, metadata = file.formula, file.metadata
    if whole := metadata.whole_points():
        base, tables = whole
        return replace(
            formula,
            tables=tuple(each[..., None] / metadata.policy.points_for_each_unit for each in tables),
            intercept=np.array([metadata.policy.score_at(base)]),
        )
    if metadata.card and metadata.link == "log":
        return _against_base_bands(formula, metadata)
    return formula


def base_slot(metadata: Metadata, place: int) -> int:
    """Return a slot of the feature's base band, which is the one with the most exposure."""
    assert metadata.card
    feature = metadata.features[place]
    bands = metadata.card.bands[feature.name].of(1)
    shares = coarse_shares(feature, 1, np.array(metadata.shares[feature.name]))
    return int(np.argmax(bands == np.bincount(bands, shares).argmax()))


def _against_base_bands(formula: Formula, metadata: Metadata) -> Formula:
    """Make every table 0 at the base bands, and a pair 0 along them where main effects allow."""
    tables = dict(zip(formula.components, formula.tables, strict=True))
    slots = [each.axis().slot_values() for each in formula.features]
    bases = [own[[base_slot(metadata, place)]] for place, own in enumerate(slots)]
    intercept = formula.intercept
    for component in sorted(tables, key=len, reverse=True):
        axes = formula.axes(component)
        for along, feature in enumerate(component):
            if len(component) == 2 and (feature,) in tables:
                other = 1 - along
                line = read_along(tables[component], other, axes[other], bases[component[other]])
                tables[component] = tables[component] - line
                fine = read_along(line, along, axes[along], slots[feature])
                tables[feature,] = tables[feature,] + fine.squeeze(other)
        corner = tables[component]
        for along, feature in enumerate(component):
            corner = read_along(corner, along, axes[along], bases[feature])
        tables[component], intercept = tables[component] - corner, intercept + corner.ravel()
    return replace(formula, tables=tuple(tables.values()), intercept=intercept)
