"""Read the column that says which rows belong together, or in what order they came."""

import numpy as np
import pyarrow as pa

from clearsum.arrays import Floats, Ints
from clearsum.cells.dates import are_dates_in_digits, read_dates
from clearsum.cells.frame import Frame
from clearsum.cells.levels import distinct_cells, read_level
from clearsum.cells.numbers import read_numbers
from clearsum.cells.text import loose_name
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


def _levels(frame: Frame, name: str) -> tuple[list[str], Ints]:
    cells, places = distinct_cells(frame, name)
    levels = [read_level(cell) or "" for cell in cells]
    missing = np.array([not level for level in levels])[places]
    if problems := frame.problems(missing, name, lambda _: "is missing, and validation needs it"):
        raise InputError(problems)
    return levels, places


def _read_groups(frame: Frame, name: str, bags: int) -> Floats:
    levels, places = _levels(frame, name)
    distinct, groups = np.unique([loose_name(level) for level in levels], return_inverse=True)
    if len(distinct) < (fewest := max(FEWEST_GROUPS, 2 * bags)):
        raise ClearsumError(
            f"validation by group needs {fewest} groups, and {quote(name)} has {len(distinct)}"
        )
    return np.asarray(groups[places], np.float64)


def _read_times(frame: Frame, name: str) -> Floats:
    """Return numbers in the order of the times."""
    column = frame.column(name)
    levels, places = _levels(frame, name)
    if pa.types.is_temporal(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False).astype("datetime64[us]"), float)
    if column_kind(frame, name) == "numbers" and not are_dates_in_digits(levels):
        numbers = read_numbers(frame, name)
        unread = frame.problems(np.isnan(numbers.values), name, lambda _: "is not a time")
        if problems := numbers.problems or unread:
            raise InputError(problems)
        return numbers.values
    return read_dates(frame, name, levels, places)
