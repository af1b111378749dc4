"""Data as other systems export it, through every command that reads rows."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest

import clearsum
from clearsum.cells.numbers import read_numbers
from clearsum.files.parts import FileOptions
from clearsum.files.reading import read_file


@pytest.fixture
def model(model_folder):
    return model_folder / "binary.onnx"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def score(cli, model, tmp_path):
    return lambda data, *flags: cli("score", model, data, "--out", tmp_path / "out.csv", *flags)


@pytest.fixture
def dry_run(cli, tmp_path):
    flags = "--target", "amount", "--out", tmp_path / "new.onnx", "--dry-run"
    return lambda data, *more: cli("train", data, *flags, *more)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        parquet.write_table(pa.table(content), path)


def test_a_partitioned_folder_is_its_rows(cli, score, dry_run, model, frame, folder, tmp_path):
    rows = frame.sort_values("grade", kind="stable").reset_index(drop=True)
    rows = rows[[*rows.columns.drop("grade"), "grade"]]
    rows.to_parquet(whole := tmp_path / "whole.parquet")
    for place, (grade, part) in enumerate(rows.groupby("grade")):
        columns = rows.columns[:-1][:: -1 if place else 1]
        put(folder / f"grade={grade}" / "part-0.snappy.parquet", part[columns].to_dict("series"))
        put(folder / f"grade={grade}" / ".part-0.snappy.parquet.crc", "crc")
    put(folder / "_SUCCESS", "")

    assert score(folder)[::2] == (0, "")
    scores = pd.read_csv(tmp_path / "out.csv", engine="pyarrow").score
    np.testing.assert_array_equal(scores, clearsum.load(model).explain(rows).score)
    assert dry_run(folder)[:2] == (0, dry_run(whole)[1])
    assert dry_run(whole, "--validation", folder)[:2] == dry_run(whole, "--validation", whole)[:2]
    assert cli("drift", model, folder)[:2] == (0, cli("drift", model, whole)[1])
    assert cli("report", model, "--data", folder, "--out", tmp_path / "report.html")[0] == 0


def test_partition_values_are_unescaped_and_may_be_missing(folder):
    put(folder / "_k%3Dey=a%2Fb%20c+d" / "year=007" / "000000_0", {"x": [1]})
    put(
        folder / "_k%3Dey=__HIVE_DEFAULT_PARTITION__" / "year=8" / "a.parquet",
        {"year": ["8"], "x": [2]},
    )
    put(folder / "_k%3Dey=z" / "year=9" / "part-00000.csv", "")
    rows = read_file(folder, FileOptions())
    assert [rows.column(name).to_pylist() for name in ("_k=ey", "year", "x")] == [
        [None, "a/b c+d"],
        ["8", "007"],
        [2, 1],
    ]


@pytest.mark.parametrize(
    ("second", "values"),
    [
        ({"x": pa.array([2**40])}, [2**40]),
        ({"X": [0.5]}, [0.5]),
        ({"x": pa.array([0.1], pa.float32())}, [0.1]),
        ({"x": [None]}, [np.nan]),
        ({"x": ["2.5"]}, [2.5]),
        ({"other": pa.array([], pa.string())}, []),
    ],
)
def test_parts_may_differ_in_type(folder, second, values):
    put(folder / "a.parquet", {"x": pa.array([1], pa.int8())})
    put(folder / "b.parquet", second)
    numbers = read_numbers(read_file(folder, FileOptions()), "x")
    np.testing.assert_array_equal(numbers.values, [1, *values])


def test_one_file_s_decimal_mark_does_not_settle_another_s_thousands(folder):
    put(folder / "a.csv", "x;y\n1,5;2\n")
    put(folder / "b.csv", 'x,y\n3,0.5\n"1,200",0.5\n')
    (problem,) = read_numbers(read_file(folder, FileOptions()), "x").problems
    assert (problem.row, problem.line) == (1, 3)
    assert "--decimal" in problem.cause and "b.csv" in problem.cause


@pytest.mark.parametrize("lacking", ["a", "b"])
def test_a_part_that_lacks_a_column_is_named(dry_run, frame, folder, lacking):
    for name in "ab":
        frame.drop(columns=["debt"] * (name == lacking)).to_parquet(folder / f"{name}.parquet")
    status, _, error = dry_run(folder)
    assert status == 2 and "'debt': is not in" in error and f"{lacking}.parquet" in error


def test_a_kept_column_may_be_all_null_in_some_parts(score, frame, folder, tmp_path):
    for name, note in zip("abc", [None, "x", None], strict=True):
        frame[:1].assign(note=note).to_parquet(folder / f"{name}.parquet")
    assert score(folder, "--keep", "note")[0] == 0
    assert pd.read_csv(tmp_path / "out.csv").note.fillna("").tolist() == ["", "x", ""]


def test_a_linked_subfolder_is_read_and_takes_no_output(cli, score, model, frame, folder, tmp_path):
    for path in (folder / "a.csv", tmp_path / "elsewhere" / "b.csv"):
        put(path, frame[:3].to_csv(index=False))
    (folder / "more").symlink_to(tmp_path / "elsewhere")
    assert "6 rows" in score(folder)[1]
    for inside in (folder, tmp_path / "elsewhere"):
        status, _, error = cli("score", model, folder, "--out", inside / "out.csv")
        assert status == 2 and "inside the folder of inputs" in error


SPOILERS = {
    "count twice": lambda folder: (folder / "b.csv").symlink_to(folder / "a.csv"),
    "b.csv are linked": lambda folder: (folder / "b.csv").hardlink_to(folder / "a.csv"),
    "loop are linked": lambda folder: (folder / "loop").symlink_to(folder),
    "leads nowhere": lambda folder: (folder / "gone").symlink_to(folder / "absent"),
    "a Delta table": lambda folder: put(folder / "_delta_log" / "0.json", "{}"),
    "an Iceberg table": lambda folder: put(folder / "metadata" / "v1.metadata.json", "{}"),
    "a Hudi table": lambda folder: put(folder / "sub" / ".hoodie" / "hoodie.properties", ""),
    "still writing": lambda folder: put(folder / "_temporary" / "0" / "000000_0", "a\n1\n"),
    "b.dat: it does not end in": lambda folder: put(folder / "b.dat", "a\n1\n"),
    "a Stata file": lambda folder: put(folder / "b.dta", "?"),
}


@pytest.mark.parametrize("cause", SPOILERS)
def test_a_folder_whose_rows_are_in_doubt_is_refused(score, dry_run, frame, folder, cause):
    put(folder / "a.csv", frame[:50].to_csv(index=False))
    SPOILERS[cause](folder)
    for status, _, error in (score(folder), dry_run(folder)):
        assert status == 2 and cause in error


def test_validation_rows_may_not_lie_in_the_training_folder(dry_run, frame, folder):
    put(folder / "a.parquet", frame[:100])
    put(folder / "test" / "a.parquet", frame[100:200])
    status, _, error = dry_run(folder, "--validation", folder / "test")
    assert status == 2 and "is for validation, so move it out" in error


def test_a_partition_of_a_delta_table_is_refused_too(score, frame, folder):
    put(folder / "year=2024" / "a.parquet", frame[:3])
    put(folder / "_delta_log" / "0.json", "{}")
    status, _, error = score(folder / "year=2024")
    assert status == 2 and "a Delta table" in error


@pytest.mark.parametrize("name", ["_old.csv", ".backup/a.csv", "_temporary/0/part-1.csv"])
def test_hidden_data_is_skipped_with_a_warning(score, dry_run, frame, folder, tmp_path, name):
    for each in ("a.csv", name):
        put(folder / each, frame[:100].to_csv(index=False))
    put(folder / "_SUCCESS", "")
    warning = f"skipped {folder / name.split('/')[0]}"
    for status, output, error in (score(folder), dry_run(folder)):
        assert status == 0 and "100 rows" in output and warning in error
    assert (
        warning
        in json.loads((tmp_path / "out.csv.receipt.json").read_text())["rows"]["warnings"][0]
    )


@pytest.mark.parametrize("name", ["data.csv.gz", "data.xlsx"])
def test_a_second_header_row(cli, score, dry_run, model, frame, tmp_path, name):
    rows, data = frame[:120], tmp_path / name
    codes = [f"X{place}" for place in range(rows.shape[1])]
    if name.endswith("xlsx"):
        pd.DataFrame([list(rows), *rows.to_numpy()], columns=codes).to_excel(data, index=False)
    else:
        data.write_bytes(gzip.compress(f"{','.join(codes)}\n{rows.to_csv(index=False)}".encode()))
    (tmp_path / "config.yaml").write_text("header_row: 2")
    for run in (score, dry_run, lambda *more: cli("drift", model, *more)):
        status, _, error = run(data)
        assert status == 2 and "line 2" in error and "--header-row 2" in error
        assert "120 rows" in run(data, "--header-row", 2)[1]
    assert "120 rows" in dry_run(data, "--config", tmp_path / "config.yaml")[1]


def test_a_second_header_row_draws_no_advice_that_would_train_on_it(dry_run, folder):
    rows = "".join(f"{row},{row % 9},{row % 2}\n" for row in range(60))
    put(folder / "a.csv", f",X1,amount\nID,children,bad\n{rows}")
    status, _, error = dry_run(folder / "a.csv")
    assert status == 2 and "--header-row 2" in error
    assert "multiclass" not in error and "--categorical" not in error


WITHOUT_PANDAS = """
import sys

class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoPandas())
from clearsum_cli.main import main
sys.exit(main(sys.argv[1:]))
"""


def test_nanoseconds_are_written_without_pandas(model, frame, tmp_path):
    nanos, kind = [10**18 + 123, 10**18, 10**18 + 5], pa.timestamp("ns")
    times = {
        "at": pa.array(nanos, kind),
        "zoned": pa.array(nanos, pa.timestamp("ns", "+01:00")),
        "took": pa.array([-1500, None, 1], pa.duration("ns")),
        "clock": pa.array([7, 0, 0], pa.time64("ns")),
        "nested": pa.array([{"all": [each]} for each in nanos], pa.struct({"all": pa.list_(kind)})),
    }
    data, out, rejects = (tmp_path / name for name in ("a.parquet", "out.jsonl", "rejects.jsonl"))
    put(data, frame[:3].assign(debt=[0.1, 0.2, np.inf]).to_dict("series") | times)
    flags = [f"--keep={name}" for name in times] + ["--out", out, "--rejects", rejects]
    subprocess.run([sys.executable, "-c", WITHOUT_PANDAS, "score", model, data, *flags], check=True)

    first, second = map(json.loads, out.read_text().splitlines())
    assert [first[name] for name in times] == [
        "2001-09-09T01:46:40.000000123",
        "2001-09-09T02:46:40.000000123+01:00",
        "-PT0.000001500S",
        "00:00:00.000000007",
        {"all": ["2001-09-09T01:46:40.000000123"]},
    ]
    assert (second["at"], second["took"]) == ("2001-09-09T01:46:40", None)
    assert "01:46:40.000000005" in rejects.read_text()
