"""Stream a Parquet file, or one of its row groups.

Arrow reads a number of rows, whatever their size, and a value that is stored once may fill every
row. So the size of a row group's rows is found out first, and long ones are read a few at a time.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as parquet

from clearsum.cells.frame import from_arrow
from clearsum.files.frames import FileFrame
from clearsum.files.parts import PART_BYTES, TYPED_CELLS, FileOptions, Needs, Part, in_runs

MOST_ROWS = 2**15
# Without a buffer, a row group is read whole, however large it is.
BUFFER_BYTES = 2**16
# Where the metadata cannot tell the size of rows, they are read this many at a time to measure it.
ROWS_MEASURED = 32
# The metadata gives only the total of a row group's text, which may be bunched in a few rows. Up
# to this much is read on trust.
TRUSTED_BYTES = 3 * PART_BYTES


def count_row_groups(path: Path) -> int:
    with path.open("rb") as source:
        return int(parquet.read_metadata(source).num_row_groups)


def read_parquet(
    path: Path, options: FileOptions, needs: Needs, only_group: int | None
) -> Iterator[Part]:
    with path.open("rb") as source, _open(source) as file:
        metadata, schema, rows_before = file.metadata, file.schema_arrow, 0
        length = min(MOST_ROWS, TYPED_CELLS // max(metadata.num_columns, 1) + 1)
        needed = [name for name in dict.fromkeys(schema.names) if needs.column(name)]
        columns = None if all(map(needs.column, schema.names)) else needed
        gauge = _Gauge(source, file, needed)
        if not metadata.num_rows:
            yield Part(_frame(schema.empty_table(), schema, 0, options), 1.0)
        for group in range(metadata.num_row_groups):
            if only_group not in (None, group):
                rows_before += metadata.row_group(group).num_rows
                continue
            step = _step(length, gauge.row_bytes(group))
            batches = file.iter_batches(step, [group], columns, use_threads=False)
            for run in in_runs(map(_expanded, batches), length // step, _bytes_held):
                rows = run[0] if len(run) == 1 else pa.Table.from_batches(run)
                frame = _frame(rows, schema, rows_before, options)
                rows_before += len(frame)
                yield Part(frame, rows_before / metadata.num_rows)


def _open(source: BinaryIO, **options: object) -> parquet.ParquetFile:
    return parquet.ParquetFile(source, buffer_size=BUFFER_BYTES, pre_buffer=False, **options)


def _step(length: int, row_bytes: float) -> int:
    """Return how many rows to read at a time. A few steps make a part, if they turn out short."""
    while length > 1 and length * row_bytes > PART_BYTES:
        length //= 2
    return length


def _expanded(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Undo dictionaries and views, which hide how much their rows will take."""
    if not batch.num_columns:
        return batch
    return pa.record_batch(from_arrow(batch).columns, batch.schema.names)


def _bytes_held(batch: pa.RecordBatch) -> int:
    return int(batch.get_total_buffer_size())


def _frame(
    rows: pa.Table | pa.RecordBatch, schema: pa.Schema, first_row: int, options: FileOptions
) -> FileFrame:
    frame = from_arrow(rows, first_row)
    columns = frame.columns
    if rows.schema.names != schema.names:
        read, unread = dict(zip(rows.schema.names, columns, strict=True)), pa.nulls(len(frame))
        columns = [read.get(name, unread) for name in schema.names]
    names = [name.strip() for name in schema.names]
    return FileFrame(names, columns, frame.row_ids, style=options.style)


class _Gauge:
    """Tells how many bytes a row takes once it is read, in the worst stretch of a row group."""

    def __init__(self, source: BinaryIO, file: parquet.ParquetFile, names: list[str]) -> None:
        self._file, self._names = file, names
        # Where each column is among those that Parquet stores. A nested one has several places.
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        for place, path in enumerate(file.reader.column_paths):
            self._places[path[0]].append(place)
        self._types = {field.name: field.type for field in file.schema_arrow}
        everything = list(range(file.metadata.num_columns))
        self._as_dictionaries = _open(source, metadata=file.metadata, read_dictionary=everything)

    def row_bytes(self, group: int) -> float:
        stored = self._file.metadata.row_group(group)
        if not stored.num_rows:
            return 0
        fixed_bytes, repeated_bytes, texts, unknown = 0, 0.0, {}, []
        for name in self._names:
            kind, (place, *others) = self._types[name], self._places[name]
            column = stored.column(place)
            if others or pa.types.is_nested(getattr(kind, "storage_type", kind)):
                unknown.append(name)
            elif column.physical_type != "BYTE_ARRAY":
                fixed_bytes += self._file.schema.column(place).length or 8
            # A delta leaves out what the cell above holds too, and cannot be read as a dictionary.
            elif any(each.startswith("DELTA") for each in column.encodings):
                unknown.append(name)
            else:
                texts[name] = column.total_uncompressed_size
                if any(each.endswith("DICTIONARY") for each in column.encodings):
                    repeated_bytes += self._longest_in_dictionary(group, name)

        text_bytes = repeated_bytes + sum(texts.values()) / stored.num_rows
        if sum(texts.values()) > TRUSTED_BYTES:
            text_bytes = self._measure(group, [*texts], _step(ROWS_MEASURED, text_bytes))
        unknown_bytes = sum(self._measure(group, [name], ROWS_MEASURED) for name in unknown)
        return float(fixed_bytes + text_bytes + unknown_bytes)

    def _longest_in_dictionary(self, group: int, name: str) -> float:
        """Any of its values may fill every row. The first cell comes with the whole of it."""
        batch = next(self._as_dictionaries.iter_batches(1, [group], [name], use_threads=False))
        if not isinstance(first := batch[name], pa.DictionaryArray):
            return self._measure(group, [name], ROWS_MEASURED)
        return int(pc.max(pc.binary_length(first.dictionary.cast(pa.large_binary()))).as_py() or 0)

    def _measure(self, group: int, names: list[str], step: int) -> float:
        batches = self._file.iter_batches(step, [group], names, use_threads=False)
        if any(_hides_its_size(self._types[name]) for name in names):
            batches = map(_expanded, batches)
        return max(map(_bytes_held, batches)) / step


def _hides_its_size(kind: pa.DataType) -> bool:
    checks = (pa.types.is_dictionary, pa.types.is_string_view, pa.types.is_binary_view)
    return any(check(kind) for check in checks)
