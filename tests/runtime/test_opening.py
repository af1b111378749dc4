"""Compressed text is read, and formats that are not read are named."""

import bz2
import gzip
import io
import lzma
import os
from functools import partial
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
import pyarrow as pa
import pytest

from clearsum import ClearsumError
from clearsum.files.parts import FileOptions
from clearsum.files.reading import check_unpacked_size, read_file

CONTENTS = {
    "csv": b"a;b\n" + b"1;x\n2;y\n" * 500,
    "jsonl": b'{"a": "1", "b": "x"}\n{"a": "2", "b": "y"}\n' * 500,
}


def zipped(content, names=("export/data.csv", "__MACOSX/export/._data.csv")):
    with ZipFile(archive := io.BytesIO(), "w", ZIP_DEFLATED) as file:
        for name in names:
            file.writestr(name, content)
    return archive.getvalue()


PACKERS = {
    "gz": lambda content: gzip.compress(content[:99]) + gzip.compress(content[99:]),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": partial(pa.compress, codec="zstd", asbytes=True),
    "lz4": partial(pa.compress, codec="lz4", asbytes=True),
    "zip": zipped,
}


def read(path, content):
    path.write_bytes(content)
    return read_file(path, FileOptions())


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize(
    ("name", "kind"), [("a.csv.{}", "csv"), ("a.csv", "csv"), ("a.jsonl.{}", "jsonl")]
)
def test_compressed_text_is_read(tmp_path, packer, name, kind):
    pack = partial(zipped, names=[f"rows.{kind}"]) if packer == "zip" else PACKERS[packer]
    frame = read(tmp_path / name.format(packer), pack(CONTENTS[kind]))
    assert frame.names == ["a", "b"] and frame.column("b").to_pylist() == ["x", "y"] * 500


@pytest.mark.parametrize("packer", PACKERS)
def test_a_compressed_file_that_was_cut_short_is_refused(tmp_path, packer):
    with pytest.raises(ClearsumError, match=r"cut short|Truncated"):
        read(tmp_path / f"a.csv.{packer}", PACKERS[packer](CONTENTS["csv"])[:-6])


@pytest.mark.parametrize("packer", PACKERS)
def test_the_unpacked_size_can_be_limited(tmp_path, packer):
    (path := tmp_path / "a.csv").write_bytes(PACKERS[packer](CONTENTS["csv"]))
    check_unpacked_size(path, 4004)
    with pytest.raises(ClearsumError, match="more than the limit of 4,003 bytes"):
        check_unpacked_size(path, 4003)


def saved(method):
    getattr(pd.DataFrame({"a": [1.5]}), method)(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", zipped(b"a\n1\n", ["a.csv", "b.csv"]), "holds 2 files"),
        ("a.zip", zipped(saved("to_parquet"), ["a.parquet"]), "unpack it first"),
        ("a.sas7bdat", b"\xff", "a SAS file.*read_sas"),
        ("a.sas7bdat.gz", gzip.compress(b"\xff"), "a SAS file"),
        ("a.csv", b"HEADER RECORD*******LIBRARY HEADER RECORD", "a SAS file"),
        ("a.csv", saved("to_stata"), "a Stata file.*read_stata"),
        ("a.csv", b"$FL2@(#) IBM SPSS", "an SPSS file"),
        ("a.csv", saved("to_feather"), "an Arrow file"),
        ("a.rds", gzip.compress(b"X\n\0\0\0\3"), "an R file"),
    ],
    ids=range(9),
)
def test_what_is_not_read_is_named(tmp_path, name, content, message):
    with pytest.raises(ClearsumError, match=message):
        read(tmp_path / name, content)


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="no path names a pipe")
def test_a_pipe_is_refused_and_not_read_in_part():
    source, sink = os.pipe()
    os.write(sink, CONTENTS["csv"])
    with pytest.raises(ClearsumError, match="it is a pipe"):
        read_file(Path(f"/dev/fd/{source}"), FileOptions())
    os.close(source)
    os.close(sink)
