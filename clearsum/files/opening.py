"""Tell what kind of file a path holds, and open it, unpacked if it is compressed."""

import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from clearsum.errors import ClearsumError, quote

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], "text"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm"], "xlsx"),
}
PACKED_ENDINGS = (".gz", ".gzip", ".bz2", ".zst", ".zstd", ".lz4", ".xz", ".zip")
# By their first bytes, since an upload has no name.
CODECS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\0",
    "zip": rb"PK\x03\x04",
}
START_BYTES = 512
BLOCK_CHARACTERS = 2**20
# With no limit, one endless line or one open quote could fill the memory.
LONGEST_ROW = 2**24


def _convert(name: str, call: str) -> str:
    return f"it is {name} file; export it as CSV or Parquet, as {call}.to_parquet(NEW) does"


# The endings of formats that are not read, a pattern for their first bytes, and what to do.
NOT_READ = [
    (".sas7bdat", rb"\0{12}\xc2\xea\x81\x60", _convert("a SAS", "pandas.read_sas(FILE)")),
    (".xpt .xport", rb"HEADER RECORD\*{7}LIB", _convert("a SAS", "pandas.read_sas(FILE)")),
    (
        ".dta",
        rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\0",
        _convert("a Stata", "pandas.read_stata(FILE)"),
    ),
    (".sav .zsav .por", rb"\$FL[23]@", _convert("an SPSS", "pandas.read_spss(FILE)")),
    (".feather .arrow", rb"ARROW1\0", _convert("an Arrow", "pandas.read_feather(FILE)")),
    (".orc", rb"ORC[\0-\x08\x11]", _convert("an ORC", "pandas.read_orc(FILE)")),
    (".avro", rb"Obj\x01", "it is an Avro file; export it as CSV or Parquet"),
    (".rds .rda .rdata", rb"RDX[23]\n|X\n\0\0\0", "it is an R file; export it with write.csv"),
    (".pkl .pickle", rb"\x80[\x02-\x05]", "it is a Python pickle; export it as CSV or Parquet"),
    (".h5 .hdf5 .mat", rb"\x89HDF", "it is an HDF5 or MATLAB file; export it as CSV or Parquet"),
    (
        ".sqlite .duckdb .mdb .accdb .dbf",
        rb"SQLite format 3\0",
        "it is a database; export one table as CSV or Parquet",
    ),
    (
        ".xls .xlsb .ods",
        rb"\xd0\xcf\x11\xe0",
        "it is an encrypted workbook, or of another kind than xlsx; save it as xlsx or CSV",
    ),
    (
        ".tar .tgz .7z .rar .snappy .deflate .br",
        rb"(?s).{257}ustar(\0|  \0)|7z\xbc\xaf|Rar!\x1a",
        "it is packed in a way that is not read; unpack it first",
    ),
]


class Opened(NamedTuple):
    """`ending` is that of the content, such as .csv for a.csv.gz."""

    content: BufferedReader
    ending: str
    is_packed: bool
    share_read: Callable[[], float]


def format_of(path: Path) -> str | None:
    """Return one of the values of `FORMATS`, or None if neither the name nor the bytes tell."""
    with _open(path) as file:
        start = file.content.peek(START_BYTES)
    for endings, pattern, advice in NOT_READ:
        if file.ending in endings.split() or re.match(pattern, start):
            raise ClearsumError(advice)
    # Hive and Trino give their Parquet files no ending.
    kind = FORMATS.get(file.ending, "parquet" if start.startswith(b"PAR1\x15") else None)
    if file.is_packed and kind in ("parquet", "xlsx"):
        raise ClearsumError("only text is read while it is compressed; unpack it first")
    return kind


def unpacks_to_over(path: Path, most_bytes: int) -> bool:
    """Find out by unpacking, since the size that an archive declares can be false."""
    with _open(path) as file:
        while file.is_packed and most_bytes >= 0 and (piece := file.content.read(2**20)):
            most_bytes -= len(piece)
    return most_bytes < 0


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[tuple[IO[str], Callable[[], float]]]:
    """Also yield a function that gives the share of the file that has been read."""
    with _open(path) as file, TextIOWrapper(file.content, encoding, newline="") as text:
        yield text, file.share_read


def text_blocks(file: IO[str]) -> Iterator[bytes]:
    """Yield whole lines in UTF-8, many at a time. Each has a line break, even the file's last."""
    while text := file.read(BLOCK_CHARACTERS):
        if len(rest := file.readline(LONGEST_ROW)) == LONGEST_ROW:
            raise ClearsumError(f"it has a line of over {LONGEST_ROW:,} characters")
        text += rest
        yield (text if text[-1] in "\r\n" else text + "\n").encode()


@contextmanager
def _open(path: Path) -> Iterator[Opened]:
    with ExitStack() as stack:
        raw = stack.enter_context(path.open("rb"))
        if not raw.seekable():
            raise ClearsumError("it is a pipe, which can be read only once; save it as a file")
        raw.seek(0)  # On macOS, /dev/stdin opens where it was last left.
        size, start = max(path.stat().st_size, 1), raw.peek(START_BYTES)
        name = path.with_suffix("") if path.suffix.lower() in PACKED_ENDINGS else path
        content: Any = raw  # The unpackers share no type.
        try:
            match next((each for each in CODECS if re.match(CODECS[each], start)), None):
                case "zip" if path.suffix.lower() not in (".xlsx", ".xlsm", ".xlsb", ".ods"):
                    content = _only_member(stack.enter_context(ZipFile(raw))) or raw
                    name = Path(content.name)
                    raw.seek(0)
                case "xz":
                    content = stack.enter_context(lzma.open(raw))
                case "gzip" | "bz2" | "zstd" | "lz4" as codec:
                    content = pa.CompressedInputStream(raw, codec)
            buffered = stack.enter_context(BufferedReader(content))
            yield Opened(
                buffered, name.suffix.lower(), content is not raw, lambda: raw.tell() / size
            )
        except (BadZipFile, EOFError, lzma.LZMAError, zlib.error) as error:
            raise ClearsumError("it is compressed, and damaged or cut short") from error


def _only_member(archive: ZipFile) -> IO[bytes] | None:
    """Return None for a workbook, which is a zip file too."""
    if "xl/workbook.xml" in archive.namelist():
        return None
    members = [
        each
        for each in archive.infolist()
        if not each.is_dir() and not Path(each.filename).name.startswith(".")  # As macOS adds.
    ]
    if len(members) != 1:
        raise ClearsumError(f"the archive holds {len(members)} files, not one; unpack it first")
    try:
        return archive.open(members[0])
    except RuntimeError as error:
        cause = "is encrypted, or packed in a way that is not read"
        raise ClearsumError(f"{quote(members[0].filename)} {cause}; unpack it first") from error
