"""Stream a Parquet file, or one of its row groups."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as parquet

from clearsum.cells.frame import from_arrow
from clearsum.files.frames import FileFrame
from clearsum.files.parts import TYPED_CELLS, FileOptions, Part

MOST_ROWS = 2**15
# Without a buffer, a row group is read whole, however large it is.
BUFFER_BYTES = 2**16


def count_row_groups(path: Path) -> int:
    with path.open("rb") as source:
        return int(parquet.read_metadata(source).num_row_groups)


def read_parquet(path: Path, options: FileOptions, only_group: int | None) -> Iterator[Part]:
    with (
        path.open("rb") as source,
        parquet.ParquetFile(source, buffer_size=BUFFER_BYTES, pre_buffer=False) as file,
    ):
        metadata, rows_before = file.metadata, 0
        length = min(MOST_ROWS, TYPED_CELLS // max(metadata.num_columns, 1) + 1)
        if not metadata.num_rows:
            yield Part(_frame(file.schema_arrow.empty_table(), 0, options), 1.0)
        for group in range(metadata.num_row_groups):
            if only_group not in (None, group):
                rows_before += metadata.row_group(group).num_rows
                continue
            for batch in file.iter_batches(length, [group], use_threads=False):
                frame = _frame(batch, rows_before, options)
                rows_before += len(frame)
                yield Part(frame, rows_before / metadata.num_rows)


def _frame(rows: pa.Table | pa.RecordBatch, first_row: int, options: FileOptions) -> FileFrame:
    frame = from_arrow(rows, first_row)
    return FileFrame(frame.names, frame.columns, frame.row_ids, style=options.style)
