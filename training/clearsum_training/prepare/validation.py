"""Read the column that says which rows belong together, or in what order they came."""

import numpy as np
import pyarrow as pa

from clearsum.arrays import Floats, Ints
from clearsum.cells.dates import are_dates_in_digits, read_dates
from clearsum.cells.frame import Frame
from clearsum.cells.levels import distinct_levels, loose_names
from clearsum.cells.numbers import read_numbers
from clearsum.errors import ClearsumError, InputError, quote
from clearsum_training.options import Options
from clearsum_training.prepare.column_kinds import column_kind
from clearsum_training.specification import Validation

FEWEST_GROUPS = 16


def read_validation(frame: Frame, options: Options) -> Validation:
    if options.group is not None:
        return Validation("group", _read_groups(frame, options.group, options.bags))
    if options.time is not None:
        times = _read_times(frame, options.time)
        if np.mean(times == times.max()) > 0.5:
            raise ClearsumError(f"most rows share the latest time in {quote(options.time)}")
        return Validation("time", times)
    return Validation()


def _levels(frame: Frame, name: str) -> tuple[pa.Array, Ints]:
    levels, places = distinct_levels(frame, name)
    _refuse_missing(frame, name, levels.is_null().take(places))
    return levels, places


def _refuse_missing(frame: Frame, name: str, is_missing: pa.Array) -> None:
    missing = is_missing.to_numpy(zero_copy_only=False)
    if problems := frame.problems(missing, name, lambda _: "is missing, and validation needs it"):
        raise InputError(problems)


def _read_groups(frame: Frame, name: str, bags: int) -> Floats:
    levels, places = _levels(frame, name)
    groups = loose_names(levels).dictionary_encode()
    distinct = groups.dictionary
    if len(distinct) < (fewest := max(FEWEST_GROUPS, 2 * bags)):
        raise ClearsumError(
            f"validation by group needs {fewest} groups, and {quote(name)} has {len(distinct)}"
        )
    return np.asarray(groups.indices.take(places), np.float64)


def _read_times(frame: Frame, name: str) -> Floats:
    """Return numbers in the order of the times."""
    column = frame.column(name)
    if pa.types.is_temporal(column.type):
        _refuse_missing(frame, name, column.is_null())
        return np.asarray(column.to_numpy(zero_copy_only=False).astype("datetime64[us]"), float)
    levels, places = _levels(frame, name)
    texts = levels.to_pylist()
    if column_kind(frame, name) == "numbers" and not are_dates_in_digits(texts):
        numbers = read_numbers(frame, name)
        unread = frame.problems(np.isnan(numbers.values), name, lambda _: "is not a time")
        if problems := numbers.problems or unread:
            raise InputError(problems)
        return numbers.values
    return read_dates(frame, name, texts, places)
