"""Turn a frame's columns into features and their values, several columns at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clearsum.arrays import Floats
from clearsum.cells.frame import Frame
from clearsum.core.features import Feature
from clearsum.core.log_columns import log_columns
from clearsum.errors import ClearsumError, quote
from clearsum.scoring.encoding import Encoder
from clearsum.threads import map_on_threads
from clearsum_training.options import Options
from clearsum_training.prepare.feature_builder import Built, LeftOut, build_feature
from clearsum_training.prepare.roles import roles_of
from clearsum_training.recipe import SlotRecipe

MOST_FEATURES = 2000


class Columns(NamedTuple):
    """`values` is [rows, features]. `left_out` says why each other column is no feature."""

    features: list[Feature]
    values: Floats
    left_out: dict[str, str]
    likely_codes: dict[str, Sequence[float]]


def read_columns(frame: Frame, options: Options, recipe: SlotRecipe, notes: list[str]) -> Columns:
    def read(name: str) -> tuple[tuple[Built, Floats] | str, list[str]]:
        # A frame keeps the numbers that were read from its text, and this one is soon dropped.
        own_frame = replace(frame, names=[name], columns=[frame.column(name)])
        own_notes: list[str] = []
        try:
            built = build_feature(own_frame, name, options, recipe, own_notes)
        except LeftOut as reason:
            return str(reason), own_notes
        return (built, Encoder([built.feature]).encode_frame(own_frame)[:, 0]), own_notes

    names = _candidates(frame, options, notes)
    features: list[Feature] = []
    left_out, likely_codes = {}, {}
    # The last columns take no memory if they are never filled.
    values = np.empty((len(frame), len(names)), order="F")
    results = map_on_threads(read, names, options.data_threads)
    for name, (result, own_notes) in zip(names, results, strict=True):
        notes += own_notes
        if isinstance(result, str):
            left_out[name] = result
            continue
        built, values[:, len(features)] = result
        features.append(built.feature)
        if built.likely_codes:
            likely_codes[name] = built.likely_codes
    if not features:
        reasons = [f"left out {quote(name)}: {reason}" for name, reason in left_out.items()]
        raise ClearsumError("\n".join(["no column can serve as a feature", *reasons, *notes]))
    return Columns(features, values[:, : len(features)], left_out, likely_codes)


def _candidates(frame: Frame, options: Options, notes: list[str]) -> list[str]:
    roles = roles_of(options)
    if logs_own := [name for name in log_columns(frame.names) if name not in roles]:
        notes.append(f"left out the decision log's own columns: {', '.join(logs_own)}")
    names = [name for name in frame.names if name not in roles and name not in logs_own]
    if len(names) > MOST_FEATURES:
        raise ClearsumError(f"the table has {len(names)} features; the limit is {MOST_FEATURES}")
    if "" in names:
        notes.append("left out a column that has no name")
    return frame.find([name for name in names if name])
