"""One component's table as Arrow, in the terms of the user's own data."""

from itertools import permutations

import numpy as np
import pyarrow as pa

from clearsum.core.features import Feature, NumericFeature
from clearsum.core.formula import JOINER
from clearsum.core.slots import slot_label, slots_of
from clearsum.errors import ClearsumError, quote, suggest
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile

# Goes before the name of a feature that one of the table's own columns has taken.
FEATURE_PREFIX = "feature:"


def component_table(file: ModelFile, name: str) -> pa.Table:
    """`Model.table` describes the result."""
    metadata, place = file.metadata, find_component(file.metadata, name)
    table = file.formula.tables[place]
    features = [file.formula.features[each] for each in file.formula.components[place]]
    *slots, outputs = np.indices(table.shape).reshape(table.ndim, -1)

    own = {"class": pa.array(metadata.labels).take(outputs)} if metadata.outputs > 1 else {}
    own["contribution"] = pa.array(table.ravel())
    if len(features) == 1:
        margins = metadata.margins(features[0].name)
        shares = np.array(metadata.shares[features[0].name])[slots[0]]
        # A slot outside the order with no training rows has a conventional value, not an estimate.
        is_unknown = (shares == 0) & (slots[0] >= features[0].axis().ordered)
        for bound, sign in (("lower", -1), ("upper", 1)):
            own[bound] = (
                pa.nulls(table.size, pa.float64())
                if margins is None
                else pa.array((table + sign * margins).ravel(), mask=is_unknown)
            )
        own["share"] = pa.array(shares)

    columns: dict[str, pa.Array] = {}
    for feature, rows in zip(features, slots, strict=True):
        title = feature.name
        while title in own or title in columns:
            title = FEATURE_PREFIX + title
        columns[title] = _slot_values(feature, len(features)).take(rows)
    return pa.table(columns | own)


def find_component(metadata: Metadata, name: str) -> int:
    """A name may list its features in any order."""
    spellings = {
        JOINER.join(features): place
        for place, component in enumerate(metadata.components)
        for features in permutations(component.features)
    }
    spellings |= {component.name: place for place, component in enumerate(metadata.components)}
    if name in spellings:
        return spellings[name]
    if holders := [each.name for each in metadata.components if name in each.features]:
        raise ClearsumError(
            f"{quote(name)} has no main effect; it is in {', '.join(map(quote, holders))}"
        )
    raise ClearsumError(f"the model has no component {quote(name)}{suggest(str(name), spellings)}")


def _slot_values(feature: Feature, order: int) -> pa.Array:
    slots = slots_of(feature, order)
    if isinstance(feature, NumericFeature):
        return pa.array([slot.value for slot in slots], pa.float64())
    return pa.array(
        [slot_label(kind) if kind in ("rare", "unseen") else value for kind, value in slots],
        pa.string(),
    )
