"""Turn rows of text cells, from a delimited file or a sheet, into parts of a frame."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.core.features import Feature
from clearsum.core.log_columns import DECISION_ID
from clearsum.files.formulas import restore
from clearsum.files.frames import FileFrame
from clearsum.files.grids.header import Header
from clearsum.files.grids.totals import ROWS_COMPARED, ROWS_FOR_CERTAINTY, count_labels, find_totals
from clearsum.files.parts import PART_BYTES, TEXT_CELLS, Malformed, Needs, Part

MISFITS = pa.schema({"line": pa.int64(), "cause": pa.string(), "text": pa.string()})


class Block(NamedTuple):
    """Some of a file's rows, as `merge_rows` gives them."""

    rows: pa.Table
    empty_lines: int = 0
    notes: Sequence[str] = ()


def merge_rows(tables: list[pa.Table], misfits: list[tuple[int, str, str]]) -> pa.Table:
    """Return all rows in order. Only a misfit has a `cause` and a `text`, and it has no cells.

    Each table has columns 0, 1, 2 and so on, for the header's, and then `line`.
    """
    others = pa.table([[row[place] for row in misfits] for place in range(3)], schema=MISFITS)
    rows = pa.concat_tables([*tables, others], promote_options="default")
    return rows if len(rows) == len(tables[0]) else rows.sort_by("line")


def why_misfit(fields: int, width: int) -> str:
    return f"has {fields} fields, but the header names {width} columns"


def read_grid(
    blocks: Iterable[Block],
    header: Header,
    features: Sequence[Feature],
    needs: Needs,
    share_read: Callable[[], float],
) -> Iterator[Part]:
    """Yield at least one part. The last rows are held back, since they may end in totals."""
    width = len(header.names)
    if DECISION_ID in header.names:  # An export of the log, which must score as it was logged.
        header = replace(header, names=restore(pa.array(header.names)).to_pylist())
        blocks = (each._replace(rows=_restored(each.rows, width)) for each in blocks)
    needed = list(map(needs.column, header.names))
    length = max(TEXT_CELLS // width, 1)
    nothing = {str(place): pa.array([], pa.string()) for place in range(width)}
    rows = merge_rows([pa.table(nothing)], [])
    first_row = empty_lines = labels = 0
    notes: list[str] = []
    for block in blocks:
        rows = pa.concat_tables([rows, block.rows])
        empty_lines += block.empty_lines
        labels += count_labels(block.rows.columns[:width])
        notes = notes or list(block.notes[:1])  # One example is enough.
        while (ready := min(length, len(rows) - _rows_held_back(rows))) > 0:
            if ready < length and rows.nbytes < PART_BYTES:
                break
            yield _part(rows[:ready], first_row, header, needed, share_read())
            rows, first_row = rows[ready:], first_row + ready

    if labels and (
        last := find_totals(
            _part(rows, first_row, header, [True] * width, 1).frame, labels > 1, features
        )
    ):
        if last.is_totals:
            cause = "looks like a row of totals; delete it, or move it up if it is data"
            misfit = last.line, cause, header.separator.join(last.cells)
            rows = merge_rows([rows.filter(pc.not_equal(rows["line"], last.line))], [misfit])
        else:
            notes.append(f"line {last.line} was read as data; if it sums up other rows, delete it")
    while len(rows) > length:
        yield _part(rows[:length], first_row, header, needed, 1)
        rows, first_row = rows[length:], first_row + length
    rest = _part(rows, first_row, header, needed, 1)
    yield replace(rest, empty_lines=empty_lines, notes=tuple(notes))


def _restored(rows: pa.Table, width: int) -> pa.Table:
    return pa.table([*map(restore, rows.columns[:width]), *rows.columns[width:]], rows.column_names)


def _rows_held_back(rows: pa.Table) -> int:
    """Of very long rows, fewer are kept to compare with a row of totals."""
    last = rows[-ROWS_COMPARED:]
    if last.nbytes <= PART_BYTES:
        return ROWS_COMPARED
    return int(max(len(last) * PART_BYTES // last.nbytes, ROWS_FOR_CERTAINTY + 1))


def _part(
    rows: pa.Table, first_row: int, header: Header, needed: list[bool], share_read: float
) -> Part:
    fits, row_ids = np.array(pc.is_null(rows["cause"]), bool), first_row + np.arange(len(rows))
    misfits = rows.select(MISFITS.names).filter(~fits).to_pydict().values()
    good = rows if fits.all() else rows.filter(fits)
    frame = FileFrame(
        names=header.names,
        columns=[
            column.combine_chunks() if is_needed else pa.nulls(len(good))
            for column, is_needed in zip(good.columns, needed, strict=False)
        ],
        row_ids=row_ids[fits],
        lines=good["line"].to_numpy(),
        style=header.style,
        other_headers=header.others,
    )
    return Part(frame, share_read, tuple(map(Malformed, row_ids[~fits].tolist(), *misfits)))
