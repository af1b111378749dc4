"""Stream JSON Lines. A first pass finds the columns, since any line may leave one out."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from clearsum.cells.frame import NumberStyle
from clearsum.cells.text import loose_name
from clearsum.errors import ClearsumError, quote
from clearsum.files.frames import FileFrame
from clearsum.files.opening import line_blocks, open_text
from clearsum.files.parts import TEXT_CELLS, FileOptions, Malformed, Part

MOST_FIELDS = 10_000
LARGEST_INTEGER = 2**53


def read_json_lines(path: Path, options: FileOptions) -> Iterator[Part]:
    with open_text(path, options.encoding) as (file, _):
        types = _survey(file)
    with open_text(path, options.encoding) as (file, share_read):
        lines = enumerate(_lines(file))
        while chunk := list(islice(lines, max(1, TEXT_CELLS // len(types)))):
            kept = [(row, line, each) for row, (line, each) in chunk if isinstance(each, dict)]
            malformed = [
                Malformed(row, line, "is not a JSON object", each)
                for row, (line, each) in chunk
                if isinstance(each, str)
            ]
            frame = FileFrame(
                names=[name.strip() for name in types],
                columns=[
                    _column([record.get(name) for _, _, record in kept], kind, options.style)
                    for name, kind in types.items()
                ],
                row_ids=np.array([row for row, _, _ in kept], np.int64),
                lines=np.array([line for _, line, _ in kept], np.int64),
                style=options.style,
            )
            yield Part(frame, share_read(), tuple(malformed))


def _lines(file: IO[str]) -> Iterator[tuple[int, dict[str, Any] | str]]:
    """Yield each line that is not blank, with its number: as a record, or else as its text."""
    for number, line in enumerate(chain.from_iterable(line_blocks(file)), start=1):
        if text := line.decode().removeprefix("\ufeff").strip():
            try:
                record = from_json(text)
            except ValueError:
                record = None
            yield number, record if isinstance(record, dict) else text


def _survey(file: IO[str]) -> dict[str, pa.DataType]:
    kinds: defaultdict[str, set[type]] = defaultdict(set)
    in_one_record: set[str] = set()
    for _, record in _lines(file):
        if isinstance(record, dict):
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
