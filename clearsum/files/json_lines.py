"""Stream JSON Lines. A first pass finds the columns, since any line may leave one out."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from clearsum.cells.frame import NumberStyle
from clearsum.cells.text import loose_name
from clearsum.errors import ClearsumError, quote
from clearsum.files.frames import FileFrame
from clearsum.files.opening import open_text, text_blocks
from clearsum.files.parts import TEXT_CELLS, FileOptions, Malformed, Needs, Part, in_runs

MOST_FIELDS = 10_000
LARGEST_INTEGER = 2**53
# What Python takes for a value, beside its text.
BYTES_A_VALUE = 64
# In a line of more characters, lists and objects could take hundreds of megabytes.
LONG_LINE = 2**16


class _Line(NamedTuple):
    """`record` is None if the text is not a JSON object."""

    number: int
    text: str
    record: dict[str, Any] | None


def read_json_lines(path: Path, options: FileOptions, needs: Needs) -> Iterator[Part]:
    with open_text(path, options.encoding) as (file, _):
        types = _survey(file)
    needed = set(filter(needs.column, types))
    with open_text(path, options.encoding) as (file, share_read):
        rows = enumerate(_lines(file))
        for run in in_runs(rows, TEXT_CELLS // len(types), _bytes_held):
            kept = [(row, line) for row, line in run if line.record is not None]
            records = [line.record for _, line in run if line.record is not None]
            malformed = [
                Malformed(row, line.number, "is not a JSON object", line.text)
                for row, line in run
                if line.record is None
            ]
            frame = FileFrame(
                names=[name.strip() for name in types],
                columns=[
                    _column([record.get(name) for record in records], kind, options.style)
                    if name in needed
                    else pa.nulls(len(records))
                    for name, kind in types.items()
                ],
                row_ids=np.array([row for row, _ in kept], np.int64),
                lines=np.array([line.number for _, line in kept], np.int64),
                style=options.style,
            )
            yield Part(frame, share_read(), tuple(malformed))


def _bytes_held(row: tuple[int, _Line]) -> int:
    """Each comma stands for a value, and Python's objects take far more room than their text."""
    text = row[1].text
    return len(text) + BYTES_A_VALUE * text.count(",")


def _lines(file: IO[str]) -> Iterator[_Line]:
    """Yield each line that is not blank."""
    lines = chain.from_iterable(text.splitlines(keepends=True) for text in text_blocks(file))
    for number, line in enumerate(lines, start=1):
        if text := line.decode().removeprefix("\ufeff").strip():
            yield _Line(number, text, _record(text))


def _record(text: str) -> dict[str, Any] | None:
    try:
        record = from_json(text)
    except ValueError:
        return None
    if not isinstance(record, dict):
        return None
    if len(text) > LONG_LINE:
        return {name: _flat(cell) for name, cell in record.items()}
    return record


def _flat(cell: Any) -> Any:
    return to_json(cell).decode() if isinstance(cell, list | dict) else cell


def _survey(file: IO[str]) -> dict[str, pa.DataType]:
    kinds: defaultdict[str, set[type]] = defaultdict(set)
    in_one_record: set[str] = set()
    for _, _, record in _lines(file):
        if record is not None:
            known = len(kinds)
            for name, cell in record.items():
                is_huge = type(cell) is int and abs(cell) > LARGEST_INTEGER
                kinds[name].add(str if is_huge else type(cell))
            if len(kinds) > known:
                in_one_record |= _lookalikes(list(record))
            if len(kinds) > MOST_FIELDS:
                raise ClearsumError(f"it has over {MOST_FIELDS:,} different fields")
    if not kinds:
        raise ClearsumError("it must hold one JSON object on each line")
    # Each spelling would become a column of its own, missing wherever the other one is used.
    if varied := sorted(_lookalikes(list(kinds)) - in_one_record):
        raise ClearsumError(f"it spells one field in several ways: {', '.join(map(quote, varied))}")
    return {name: _arrow_type(each - {type(None)}) for name, each in kinds.items()}


def _lookalikes(names: list[str]) -> set[str]:
    by_key = defaultdict(list)
    for name in names:
        by_key[loose_name(name)].append(name)
    return {name for alike in by_key.values() if len(alike) > 1 for name in alike}


def _arrow_type(kinds: set[type]) -> pa.DataType:
    if kinds == {bool}:
        return pa.bool_()
    if kinds == {int}:
        return pa.int64()
    return pa.float64() if kinds <= {int, float} else pa.string()


def _column(cells: list[Any], kind: pa.DataType, style: NumberStyle) -> pa.Array:
    if pa.types.is_string(kind):
        cells = [
            to_json(each).decode() if isinstance(each, list | dict) else style.write(each)
            for each in cells
        ]
    return pa.array(cells, kind)
