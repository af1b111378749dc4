"""Split whole lines into cells with Arrow's parser."""

from codecs import BOM_UTF8
from typing import Any

import pyarrow as pa
import pyarrow.csv as arrow_csv

from clearsum.files.grids.header import Header


def split_cells(text: bytes, header: Header, **parse_options: Any) -> pa.Table:
    """Return columns of text named 0, 1, 2 and so on. `text` must be valid UTF-8."""
    names = list(map(str, range(len(header.names))))
    if text.startswith(BOM_UTF8):  # Arrow drops one, so a cell would depend on where blocks start.
        text = BOM_UTF8 + text
    return arrow_csv.read_csv(
        pa.BufferReader(text),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=header.separator, newlines_in_values=True, **parse_options
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
