"""A failed job's message names neither the command's flags nor the server's folders."""

import gzip
import io
import shutil
from datetime import UTC, datetime

import pandas as pd
import pytest

from clearsum_service.jobs.job import Job, JobOptions, Order
from clearsum_service.jobs.runner import run


@pytest.fixture
def job(tmp_path, model_folder):
    shutil.copy(model_folder / "binary.onnx", Job(tmp_path).model)
    return Job(tmp_path)


def failure(job, content, most_bytes=None, **options):
    options, model = JobOptions(**options), {"name": "binary", "id": "0", "link": "logit"}
    job.file("input", options).write_bytes(content)
    job.place(
        Order(
            owner=None,
            created=datetime.now(UTC),
            model=model,
            options=options,
            most_bytes=most_bytes,
        )
    )
    state = run(job, "cpu")
    assert (state.status, state.error.code) == ("failed", "job_failed")
    assert str(job.folder) not in state.error.message
    return state.error.message


def test_options_are_written_as_in_the_query_string(job, frame):
    assert failure(job, "région\n1\n".encode("cp1252")) == (
        "cannot read input.csv: it is not utf-8 text; name its encoding, as in encoding=cp1252 or "
        "encoding=utf-16; for another format, pass input=parquet or input=xlsx"
    )
    assert "'utf-9'; name one as in encoding=cp1252" in failure(job, b"a\n1\n", encoding="utf-9")

    with pd.ExcelWriter(book := io.BytesIO()) as sheets:
        for name in ("a", "b"):
            frame[:2].to_excel(sheets, sheet_name=name)
    assert failure(job, book.getvalue(), input="xlsx").endswith("with sheet=, from: 'a', 'b'")


def test_a_cell_that_looks_like_a_flag_is_quoted_as_it_is(job, frame):
    rows = frame[:3].assign(debt=["1,200", "--sheet 2", "0.5"])
    message = failure(job, rows.to_csv(index=False).encode())
    assert "settle it with decimal=. or decimal=,)" in message and "'--sheet 2'" in message


def test_a_second_header_row_is_pointed_out_and_can_be_named(job, frame):
    content = ("a,b,c,d,e,f,g,h\n" + frame[:3].assign(debt="x").to_csv(index=False)).encode()
    assert failure(job, content).endswith("If line 2 names the columns, pass header_row=2")
    assert "row 1 (line 3), column 'debt'" in failure(job, content, header_row=2)


def test_a_compressed_upload_keeps_to_the_limit_once_unpacked(job):
    content = gzip.compress(b"a\n" * 10_000)
    assert "unpacks to more than the limit of 1,000 bytes" in failure(job, content, most_bytes=1000)


def test_a_damaged_model_is_named_without_its_folder(job):
    job.model.write_bytes(b"damaged")
    assert failure(job, b"a\n1\n").startswith("cannot load model.onnx:")
