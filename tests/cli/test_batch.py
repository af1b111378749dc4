"""`clearsum score` beyond one clean file: formats, folders, rejects and receipts."""

import hashlib
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest

import clearsum
from clearsum.batch import results as batch_results
from clearsum.files.grids import grid
from support import as_records


def write_lines(rows, path):
    path.write_text("".join(json.dumps(record) + "\n" for record in as_records(rows)))


WRITERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "tsv": lambda rows, path: rows.to_csv(path, index=False, sep="\t"),
    "parquet": lambda rows, path: rows.to_parquet(path, row_group_size=70),
    "jsonl": write_lines,
    "xlsx": lambda rows, path: rows.to_excel(path, index=False),
}
READERS = {
    "csv": lambda path: pd.read_csv(path, engine="pyarrow"),
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.DataFrame(map(json.loads, path.read_text().splitlines())),
}


@pytest.fixture
def model(model_folder):
    return model_folder / "binary.onnx"


def receipt_of(out):
    return json.loads(out.with_name(f"{out.name}.receipt.json").read_text())


@pytest.mark.parametrize("ending", READERS)
def test_a_folder_of_every_format_is_scored_in_order(cli, model, frame, tmp_path, ending):
    folder, out = tmp_path / "in", tmp_path / f"out.{ending}"
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    for place, (kind, write) in enumerate(WRITERS.items()):
        write(frame[place * 300 : (place + 1) * 300], folder / f"{place}.{kind}")
    assert cli("score", model, folder, "--out", out, "--contributions", "--keep", "grade")[0] == 0

    result, local = READERS[ending](out), clearsum.load(model).explain(frame)
    np.testing.assert_array_equal(result.score, local.score)
    np.testing.assert_array_equal(result.filter(like="contribution:"), local.contributions)
    assert result.grade.tolist() == frame.grade.tolist()

    receipt = receipt_of(out)
    files = [*sorted(folder.glob("[0-9]*")), out]
    hashes = [each["sha256"] for each in (*receipt["inputs"], receipt["output"])]
    assert hashes == [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]
    assert receipt["model"]["id"] == clearsum.load(model).id
    counts = {"read": 1500, "scored": 1500, "rejected": 0, "flagged": sum(map(bool, local.flags))}
    assert receipt["rows"].items() >= counts.items()


def test_no_row_vanishes(cli, model, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "TEXT_CELLS", 90)
    rows = frame[:100].astype({"debt": object}).assign(id=range(1, 101))
    rows.loc[[0, 55], "debt"] = ["=1+1", "inf"]
    rows.loc[20:39, "debt"] = "abc"  # Whole parts with no good row.
    lines = rows.to_csv(index=False).splitlines()
    lines[100] = "cut,short"
    data, out, rejects = (tmp_path / f"{name}.csv" for name in ("data", "out", "rejects"))
    data.write_text("\n".join(lines))

    status, _, error = cli("score", model, data, "--out", out, "--keep", "id")
    assert status == 2 and "row 1" in error and list(tmp_path.iterdir()) == [data]
    status, _, error = cli("score", model, data, "--out", out, "--keep", "id", "--rejects", rejects)
    assert status == 0 and "rejected 23 of 100 rows" in error
    refused = pd.read_csv(rejects).set_index("row")
    assert sorted([*pd.read_csv(out).id, *refused.index]) == list(range(1, 101))
    assert "'debt'" in refused.cause[56] and "has 2 fields" in refused.cause[100]
    assert json.loads(refused.record[1])["debt"] == "=1+1" and refused.line[1] == 2
    assert receipt_of(out)["rows"].items() >= {"read": 100, "scored": 77, "rejected": 23}.items()


def test_a_missing_column_is_an_error_even_with_rejects(cli, model, frame, tmp_path):
    frame.rename(columns={"income": "incom"}).to_csv(tmp_path / "data.csv", index=False)
    flags = ["--out", tmp_path / "out.csv", "--rejects", tmp_path / "rejects.csv"]
    status, _, error = cli("score", model, tmp_path / "data.csv", *flags)
    assert status == 2 and "'income'" in error and "'incom'" in error


def test_a_stray_file_in_the_folder_is_not_skipped(cli, model, frame, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("a.csv", "b.dat"):
        frame.to_csv(folder / name, index=False)
    status, _, error = cli("score", model, folder, "--out", tmp_path / "out.csv")
    assert status == 2 and "b.dat" in error


def test_reading_stays_only_a_few_parts_ahead(model, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "TEXT_CELLS", 80)
    frame.to_csv(tmp_path / "data.csv", index=False)
    read, read_parts = [], batch_results.read_parts

    def counted(*arguments):
        for part in read_parts(*arguments):
            read.append(part)
            yield part

    monkeypatch.setattr(batch_results, "read_parts", counted)
    scored = batch_results.score_parts(
        clearsum.load(model), tmp_path / "data.csv", batch_results.ScoreOptions(), 2
    )
    ahead = [len(read) - done for done, _ in enumerate(scored)]
    assert len(ahead) == 150 and max(ahead) <= 3


def test_kept_bytes_are_spelled_in_csv(cli, model_folder, frame, tmp_path):
    rows = pa.table(frame[:1]).append_column("raw", [[b"=\xff"]])
    parquet.write_table(
        rows.append_column("id", pa.array([bytes(16)], pa.uuid())), tmp_path / "a.parquet"
    )
    flags = "--out", tmp_path / "out.csv", "--keep", "raw", "--keep", "id"
    assert cli("score", model_folder / "binary.onnx", tmp_path / "a.parquet", *flags)[0] == 0
    assert '"3dff","00000000-0000-' in (tmp_path / "out.csv").read_text()
