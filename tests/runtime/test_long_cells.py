"""Parts are sized by their bytes, in and out, and the results are those of one whole part."""

import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

import clearsum
from clearsum.batch import results
from clearsum.batch.job import score_files
from clearsum.batch.results import ScoreOptions, score_parts
from clearsum.errors import ClearsumError
from clearsum.files import opening, parts
from clearsum.files import parquet as parquet_reader
from clearsum.files.grids import books, grid
from clearsum.files.parts import FileOptions
from clearsum.files.reading import read_file, read_parts
from support import as_records

SMALL_PART, ROWS, LONG = 2**17, 300, "long é" + "x" * 8000
ENDINGS = ("csv", "jsonl", "parquet", "xlsx")


@pytest.fixture
def model(model_folder):
    return clearsum.load(model_folder / "multiclass.onnx")


@pytest.fixture
def shrink(monkeypatch):
    def apply():
        for module in (parts, grid, parquet_reader, books, results):
            monkeypatch.setattr(module, "PART_BYTES", SMALL_PART)
        monkeypatch.setattr(parquet_reader, "TRUSTED_BYTES", SMALL_PART)
        monkeypatch.setattr(parquet_reader, "ROWS_MEASURED", 4)
        monkeypatch.setattr(opening, "BLOCK_CHARACTERS", SMALL_PART // 4)

    return apply


def write_workbook(path, texts, rows):
    """As Excel saves it: each cell is a place in one table of texts, which come as XML."""
    openpyxl.Workbook().save(blank := path.with_suffix(".blank"))
    sheet, table = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
    listed = f'<Override PartName="/{table}" ContentType="{SHARED_STRINGS}"/></Types>'
    cells = ("".join(f'<c t="s"><v>{place}</v></c>' for place in row) for row in rows)
    lines = "".join(f"<row>{each}</row>" for each in cells)
    with zipfile.ZipFile(blank) as members, zipfile.ZipFile(path, "w") as book:
        for name in set(members.namelist()) - {sheet, table}:
            book.writestr(name, members.read(name).replace(b"</Types>", listed.encode()))
        entries = "".join(f"<si>{each}</si>" for each in texts)
        book.writestr(table, f'<sst xmlns="{SHEET_MAIN_NS}">{entries}</sst>')
        data = f"<sheetData>{lines}</sheetData>"
        book.writestr(sheet, f'<worksheet xmlns="{SHEET_MAIN_NS}">{data}</worksheet>')
    return path


def write(rows, path):
    if path.suffix == ".xlsx":
        cells = [list(rows), *rows.astype(object).fillna("").map(str).to_numpy().tolist()]
        places = {text: place for place, text in enumerate({*np.ravel(np.array(cells, object))})}
        texts = [f"<t>{text}</t>" for text in places]
        write_workbook(path, texts, [[places[cell] for cell in row] for row in cells])
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in as_records(rows)))
    elif path.suffix == ".csv":
        rows.to_csv(path, index=False)
    else:
        rows.to_parquet(path)
    return path


def bytes_of(part):
    return sum(column.nbytes for column in part.frame.columns)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("column", ["unused", "region", "kept", "debt"])
def test_long_text_makes_parts_short_and_changes_no_result(
    model, frame, tmp_path, shrink, ending, column
):
    """A long `region` is an unseen level, and a long `debt` has its row rejected."""
    rows = frame[:ROWS].assign(**{"kept": "short", column: LONG})
    path = write(rows, tmp_path / f"rows.{ending}")
    options = ScoreOptions(contributions=True, keep=("kept",), rejects=column == "debt")

    def score():
        scored = list(score_parts(model, path, options))
        sizes = [each.results.nbytes + each.rejects.nbytes for each in scored]
        kinds = ([each.results for each in scored], [each.rejects for each in scored])
        return max(sizes), *map(pa.concat_tables, kinds)

    _, *whole = score()
    shrink()
    largest, scored, rejected = score()
    assert [scored, rejected] == whole and largest < 2 * SMALL_PART
    assert max(map(bytes_of, read_parts(path, FileOptions()))) < 2 * SMALL_PART
    if column == "debt":
        assert [json.loads(each)["debt"] for each in rejected["record"].to_pylist()] == [
            LONG
        ] * ROWS
    else:
        np.testing.assert_array_equal(
            scored["score:top"], model.explain(rows).to_arrow()["score:top"]
        )
        assert scored["kept"].to_pylist() == rows.kept.tolist()


@pytest.mark.parametrize("ending", ENDINGS)
def test_only_the_needed_columns_are_held(model, frame, tmp_path, monkeypatch, ending):
    rows = frame[:20].assign(note=LONG).rename(columns={"debt": "DEBT"})
    path, seen, score = write(rows, tmp_path / f"rows.{ending}"), [], results._score
    monkeypatch.setattr(results, "_score", lambda *all: seen.append(all[2].frame) or score(*all))
    list(score_parts(model, path, ScoreOptions(keep=("Grade",))))
    (held,) = seen
    filled = {name for name in held.names if held.column(name).nbytes}
    assert held.names == list(rows)
    assert filled == {"income", "DEBT", "months", "region", "owner", "grade"}


def test_an_unused_parquet_column_is_never_read(model, frame, tmp_path):
    path = write(frame[:20].assign(note=LONG), tmp_path / "rows.parquet")
    note = parquet.read_metadata(path).row_group(0).column(frame.shape[1])
    with path.open("rb+") as file:
        file.seek(note.dictionary_page_offset)
        file.write(b"\xff" * note.total_compressed_size)
    assert score_files(model, path, tmp_path / "out.csv", ScoreOptions()).scored == 20
    with pytest.raises(ClearsumError, match="cannot read"):
        score_files(model, path, tmp_path / "out.csv", ScoreOptions(keep=("note",)))


BUNCHED = ["a"] * 5000 + [f"{LONG}{row}" for row in range(100)] + ["b"] * 5000
PLAIN = {"use_dictionary": False}
STORED = {
    "a dictionary whose long value comes late": (["a"] * 900 + [LONG] * ROWS, {}),
    "a dictionary type": (pa.array([LONG] * ROWS).dictionary_encode(), {}),
    "a dictionary that overflows": (
        BUNCHED,
        {"dictionary_pagesize_limit": 99, "write_batch_size": 9},
    ),
    "plain and bunched": (BUNCHED, PLAIN),
    "deltas": ([LONG] * ROWS, PLAIN | {"column_encoding": "DELTA_BYTE_ARRAY"}),
    "lengths": (BUNCHED, PLAIN | {"column_encoding": "DELTA_LENGTH_BYTE_ARRAY"}),
    "views": (pa.array([LONG] * ROWS, pa.string_view()), {}),
    "large text": (pa.array([LONG] * ROWS, pa.large_string()), {}),
    "bytes": ([LONG.encode()] * ROWS, {}),
    "bytes of one size": (pa.array([bytes(8000)] * ROWS, pa.binary(8000)), {}),
    "JSON": (pa.array([f'"{LONG}"'] * ROWS, pa.json_()), {}),
    "lists": ([[0] * 1000] * ROWS, {}),
    "structures": ([{"a": 1, "b": [LONG]}] * ROWS, {}),
}


@pytest.mark.parametrize("kind", STORED)
def test_however_parquet_stores_long_cells_parts_stay_small(tmp_path, shrink, kind):
    cells, options = STORED[kind]
    parquet.write_table(pa.table({"a": cells}), path := tmp_path / "a.parquet", **options)
    shrink()
    read = list(read_parts(path, FileOptions()))
    assert max(map(bytes_of, read)) < 2 * SMALL_PART
    joined = [cell for part in read for cell in part.frame.columns[0].to_pylist()]
    assert joined == parquet.read_table(path)["a"].to_pylist()


def test_a_workbooks_texts_are_those_that_openpyxl_reads(tmp_path, shrink):
    texts = [
        "<t>name</t>",
        "<r><t>in </t></r><r><t>runs</t></r>",
        "<t>_x005F_x000D_ &amp; 日本</t>",
    ]
    texts += [f"<t>{LONG}{row}</t>" for row in range(40)]
    path = write_workbook(tmp_path / "a.xlsx", texts, [[place] for place in range(len(texts))])
    shrink()  # The texts go to the disk.
    expected = [cell for (cell,) in openpyxl.load_workbook(path).active.values]
    assert read_file(path, FileOptions()).column("name").to_pylist() == expected[1:]


def test_a_workbook_with_a_huge_row_or_a_lost_text_is_refused(tmp_path):
    texts = ["<t>name</t>", f"<t>{'x' * 10**6}</t>"]
    with pytest.raises(ClearsumError, match="row 2 holds over 16,777,216 bytes"):
        read_file(write_workbook(tmp_path / "a.xlsx", texts, [[0], [1] * 16_000]), FileOptions())
    with pytest.raises(ClearsumError, match="damaged"):
        read_file(write_workbook(tmp_path / "a.xlsx", texts, [[0], [2]]), FileOptions())


def test_a_long_line_of_json_gives_its_lists_as_a_short_one_does(tmp_path):
    lines = [{"a": [[1, "é"], {}], "b": "x" * size} for size in (1, 10**5)]
    path = write(pd.DataFrame(lines), tmp_path / "a.jsonl")
    assert read_file(path, FileOptions()).column("a").to_pylist() == ['[[1,"é"],{}]'] * 2


def test_totals_are_still_found_below_long_rows(tmp_path, shrink):
    rows = pd.DataFrame({"id": [*range(99), "Total"], "paid": [2] * 99 + [198], "note": LONG})
    shrink()
    with pytest.raises(ClearsumError, match=r"line 101.*row of totals"):
        read_file(write(rows, tmp_path / "a.csv"), FileOptions())


def test_many_bad_cells_are_described_a_few_rows_at_a_time(model, frame, tmp_path, shrink):
    rows = frame.astype({"income": str, "debt": str})
    rows.loc[100:1300, ["income", "debt"]] = "?!"
    path, options = write(rows, tmp_path / "a.parquet"), ScoreOptions(rejects=True)
    (whole,) = score_parts(model, path, options)
    shrink()
    pieces = list(score_parts(model, path, options))
    assert len(whole.rejects) == 1201 and max(len(each.rejects) for each in pieces) < 200
    assert pa.concat_tables(each.rejects for each in pieces) == whole.rejects
    assert pa.concat_tables(each.results for each in pieces) == whole.results


def test_parts_allow_for_a_flag_on_every_cell(model, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "RESULT_BYTES", 20_000)
    path = write(frame.assign(**dict.fromkeys(model.encoder.names)), tmp_path / "a.parquet")
    flags = [each.results["flags"] for each in score_parts(model, path, ScoreOptions())]
    assert (
        sum(map(len, flags)) == len(frame) and 10_000 < max(each.nbytes for each in flags) < 20_000
    )


def test_a_row_group_whose_text_starts_with_nulls_is_sized_by_its_dictionary(tmp_path, shrink):
    cells = pa.array([None] * 30_000 + [LONG] * ROWS)
    options = {"data_page_size": 1, "write_batch_size": 1000}
    parquet.write_table(pa.table({"a": cells}), path := tmp_path / "a.parquet", **options)
    shrink()
    assert max(map(bytes_of, read_parts(path, FileOptions()))) < 2 * SMALL_PART


def test_a_few_long_bad_rows_among_short_ones_are_described_apart(model, frame, tmp_path, shrink):
    rows = frame[:100].astype({"debt": str})
    rows.loc[40:49, "debt"] = "\x01" * 8000  # Six times as long in JSON.
    shrink()
    scored = list(score_parts(model, write(rows, tmp_path / "a.csv"), ScoreOptions(rejects=True)))
    assert max(each.rejects.nbytes for each in scored) < 1.5 * SMALL_PART
    assert [row for each in scored for row in each.rejects["row"].to_pylist()] == [*range(41, 51)]
    assert sum(len(each.results) for each in scored) == 90
