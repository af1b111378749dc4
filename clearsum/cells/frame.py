"""Users' rows as named Arrow columns, from a file or from a data frame of any library."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from clearsum.arrays import Bools, Floats, Ints
from clearsum.caching import cached_property
from clearsum.cells.text import NameMatcher, cell_text
from clearsum.errors import PROBLEMS_SHOWN, ClearsumError, InputError, Problem, quote, suggest

DecimalMark = Literal[".", ","]

Bytes = bytes | bytearray


@dataclass(frozen=True)
class NumberStyle:
    """How text writes numbers. Thousands separators are read only if the user named the mark."""

    decimal: DecimalMark = "."
    declared: bool = False
    # The columns in which nothing shows whether 1.234 is about one or over a thousand.
    doubtful: frozenset[str] = frozenset()

    def write(self, cell: object) -> str | None:
        """Return a cell as text, in which a float has this style's mark."""
        text = cell_text(cell)
        return text.replace(".", self.decimal) if text and isinstance(cell, float) else text


@dataclass(frozen=True)
class Frame:
    """`row_ids` and `lines` say where each row stood in the source, for messages."""

    names: list[str]
    columns: list[pa.Array]
    row_ids: Ints
    lines: Ints | None = None
    style: NumberStyle = field(default_factory=NumberStyle)
    # For each column. One more than is shown tells the message that there are more.
    most_problems: int | None = PROBLEMS_SHOWN + 1

    def __len__(self) -> int:
        return len(self.row_ids)

    @cached_property
    def _matcher(self) -> NameMatcher:
        return NameMatcher(self.names)

    @cached_property
    def plain_columns(self) -> dict[str, Floats | None]:
        """What `plain.plain_numbers` has found, since training asks it for each column often."""
        return {}

    def find(self, names: Sequence[str], unique: bool = True) -> list[str]:
        """Return the frame's own spelling of each name, or raise an error listing the absent."""
        matches = self._matcher.candidates_for_each(names)
        counts = Counter(self.names)
        problems = []
        for name, found in zip(names, matches, strict=True):
            if not found:
                others = set(self.names) - set(names)
                problems.append(Problem(None, name, "is not in the data" + suggest(name, others)))
            elif len(found) > 1 or (unique and counts[found[0]] > 1):
                problems.append(Problem(None, name, "matches more than one column"))
        if problems:
            raise InputError(problems)
        return [found[0] for found in matches]

    def column(self, name: str) -> pa.Array:
        return self.columns[self.names.index(name)]

    def readable(self, name: str) -> pa.Array:
        """Return a column with any bytes as text. `column` keeps them, for copying to output."""
        column = self.column(name)
        if not is_bytes(column):
            return column
        try:
            return column.cast(pa.large_binary()).cast(pa.large_string())
        except pa.ArrowInvalid:
            bad = np.array([not _is_utf8(cell or b"") for cell in column.to_pylist()])
            raise InputError(self.problems(bad, name, why_not_text)) from None

    def filter(self, rows: Bools) -> "Frame":
        columns = [column.filter(pa.array(rows)) for column in self.columns]
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, columns=columns, row_ids=self.row_ids[rows], lines=lines)

    def slice(self, first: int, length: int) -> "Frame":
        columns = [column.slice(first, length) for column in self.columns]
        lines = None if self.lines is None else self.lines[first : first + length]
        return replace(self, columns=columns, row_ids=self.row_ids[first:][:length], lines=lines)

    def problems(self, bad: Bools, name: str, cause: Callable[[Any], str]) -> list[Problem]:
        """Describe the first few bad cells of a column; `cause` is given each one's value."""
        return [
            Problem(
                row=int(self.row_ids[row]),
                column=name,
                cause=cause(self.column(name)[row].as_py()),
                line=None if self.lines is None else int(self.lines[row]),
            )
            for row in np.flatnonzero(bad)[: self.most_problems].tolist()
        ]


def from_arrow(data: pa.Table | pa.RecordBatch, first_row: int = 0) -> Frame:
    names = [name.strip() for name in data.schema.names]
    columns = [_plain(column) for column in data.columns]
    return Frame(names, columns, first_row + np.arange(data.num_rows))


def as_frame(data: Any) -> Frame:
    """Accept a pandas or Polars frame, an Arrow table or a dict of columns."""
    if isinstance(data, Frame):
        return data
    # A pandas frame goes column by column, since Arrow refuses a column of mixed types.
    if hasattr(data, "items") and not isinstance(data, pa.Table):
        names = [str(name).strip() for name, _ in data.items()]
        columns = [_to_column(name, cells) for name, cells in data.items()]
        if len(lengths := {len(column) for column in columns}) > 1:
            raise ClearsumError("the columns differ in length")
        return Frame(names, columns, np.arange(max(lengths, default=0)))
    if hasattr(data, "__arrow_c_stream__"):
        return from_arrow(pa.table(data))
    raise ClearsumError(
        "expected a data frame, an Arrow table or a dict of columns, not "
        f"{type(data).__name__}: features are matched by name, never by position"
    )


def _to_column(name: object, cells: Any) -> pa.Array:
    if isinstance(cells, str) or not hasattr(cells, "__len__"):
        raise ClearsumError(f"{quote(name)} is not a column; put a single value in a list")
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return _plain(cells)
    if getattr(cells, "dtype", np.dtype(object)) != np.dtype(object):
        with suppress(pa.ArrowException, TypeError):  # Arrow lacks some types, such as intervals.
            return _plain(pa.array(cells, from_pandas=False))
        cells = cells.astype(object)
    # Arrow would turn True among floats into 1.0, so loose cells go by way of text.
    kinds = {type(cell) for cell in cells if cell is not None}
    if kinds <= {str} or kinds <= {float} or kinds <= {bool}:
        return pa.array(cells, from_pandas=True)
    is_missing = cells.isna() if hasattr(cells, "isna") else [False] * len(cells)
    texts = [
        None if gone else cell_text(cell) for cell, gone in zip(cells, is_missing, strict=True)
    ]
    if any(issubclass(kind, Bytes) for kind in kinds):
        mixed = zip(cells, texts, strict=True)
        return pa.array(
            [cell if isinstance(cell, Bytes) else text for cell, text in mixed], pa.large_binary()
        )
    return pa.array(texts, pa.string())


def _plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return one contiguous array, of a type that is neither a dictionary nor a view."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        kind = pa.large_string() if pa.types.is_string_view(kind) else pa.large_binary()
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.dictionary(column.type.index_type, kind))
    column = column if column.type == kind else column.cast(kind)
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_bytes(column: pa.Array) -> bool:
    checks = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary)
    return any(check(column.type) for check in checks)


def _is_utf8(cell: bytes) -> bool:
    return cell.decode(errors="replace").encode() == cell


def why_not_text(cell: bytes) -> str:
    return f"{quote(cell)} is not UTF-8 text; decode the bytes with their own encoding first"


def is_number(column: pa.Array) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(check(column.type) for check in checks)
