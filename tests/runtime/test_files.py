"""The same rows, saved as people save them, give the same data or a message with the cause."""

import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from clearsum import ClearsumError
from clearsum.cells.numbers import read_numbers
from clearsum.files.grids import grid
from clearsum.files.parts import FileOptions
from clearsum.files.reading import read_file
from clearsum_training.options import make_options
from clearsum_training.prepare.dataset import prepare
from support import TASK_OPTIONS, as_records


def each_line(change):
    return lambda rows: "".join(change(line) + "\n" for line in plain(rows).splitlines())


def plain(rows, **style):
    return rows.to_csv(index=False, lineterminator="\n", **style)


def with_missing_numbers(marker):
    return lambda rows: plain(rows.assign(income=rows.income.astype(object).fillna(marker)))


FORMS = {
    "semicolons": lambda rows: plain(rows, sep=";"),
    "tabs": lambda rows: plain(rows, sep="\t"),
    "decimal commas": lambda rows: plain(rows, sep=";", decimal=","),
    "quoted decimal commas": lambda rows: plain(rows, decimal=","),
    "all quoted": lambda rows: plain(rows, quoting=1),
    "byte-order mark": lambda rows: "\ufeff" + plain(rows),
    "CRLF": each_line(lambda line: line + "\r"),
    "spaces": each_line(lambda line: " " + line.replace(",", " , ")),
    "empty rows": each_line(lambda line: f"\n{line}\n,,,,,,,"),
    "title": lambda rows: "Loan book, March\n\n" + plain(rows),
    "padded title": lambda rows: "Loan book,,,,,,,\n,,,,,,,\n" + plain(rows),
    "trailing separator": each_line(lambda line: line + ","),
    "upper-case booleans": lambda rows: plain(rows).replace("True", "TRUE"),
    **{f"missing as {each}": with_missing_numbers(each) for each in ("NA", "n/a", "?", "NULL")},
}


def read(tmp_path, content, **file_options):
    path = tmp_path / "data.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    rows_read = read_file(path, FileOptions(**file_options))
    return prepare(rows_read, make_options(TASK_OPTIONS["regression"]))


def assert_same(first, second):
    assert first.features == second.features
    np.testing.assert_array_equal(first.training.values, second.training.values)
    np.testing.assert_array_equal(first.target.values, second.target.values)


@pytest.mark.parametrize("form", FORMS)
def test_forms(tmp_path, frame, form, monkeypatch):
    clean = read(tmp_path, plain(frame))
    monkeypatch.setattr(grid, "TEXT_CELLS", 1000)
    assert_same(read(tmp_path, FORMS[form](frame)), clean)


def test_parquet_equals_csv(tmp_path, frame):
    frame.astype({"region": "category"}).to_parquet(tmp_path / "data.parquet")
    rows_read = read_file(tmp_path / "data.parquet", FileOptions())
    assert_same(
        prepare(rows_read, make_options(TASK_OPTIONS["regression"])), read(tmp_path, plain(frame))
    )


def with_line(place, line):
    def save(rows):
        lines = plain(rows).splitlines()
        lines.insert(place, line)
        return "\n".join(lines)

    return save


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda rows: "", "it is empty"),
        (lambda rows: plain(rows[:0]), "there are 0"),
        (lambda rows: plain(rows, header=False), "needs a header"),
        (lambda rows: plain(rows).encode("utf-16"), "--encoding"),
        (lambda rows: plain(rows).replace("north", "Nörd").encode("cp1252"), "--encoding"),
        (lambda rows: plain(rows).replace("debt", "income", 1), "more than one column"),
        (with_line(1, "EUR,EUR,months,,,,,1"), "holds units"),
        (with_line(10**6, "Total,1,2,,,,,3"), "row of totals"),
        (with_line(10**6, ",,,Total,,,,3"), "row of totals"),
        (with_line(10**6, "Total (all),1,2,,,,,3\nSource: core,,,,,,,"), "row of totals"),
        *(
            (with_line(1450, f'1,2,3,north,True,yes,low,"1{after}'), "line 1451.*quote")
            for after in ("", "\n", "\nnote", '\nnote\n1,2,3,"north",True,yes,low,1')
        ),
        (with_line(7, "1,2,3"), "line 8 has 3 fields"),
        (with_line(7, '1,2,3,"north,True,yes,low,1'), "line 8.*quote"),
        (with_line(7, '"1,200",2,3,north,True,yes,low,1'), "line 8.*thousands.*--decimal"),
    ],
)
def test_ambiguous_files_name_the_cause(tmp_path, frame, save, message):
    with pytest.raises(ClearsumError, match=message):
        read(tmp_path, save(frame))


@pytest.mark.parametrize(
    "content",
    ['amount,other\n"31,000","1,2"\n', "amount;other\n31.000;2.1\n", "amount\tother\n31.000\t1\n"],
)
def test_another_column_does_not_settle_a_thousand(tmp_path, content):
    (tmp_path / "data.csv").write_text(content)
    (problem,) = read_numbers(read_file(tmp_path / "data.csv", FileOptions()), "amount").problems
    assert "--decimal" in problem.cause


@pytest.mark.parametrize("title", ["", "Loans, March\n"])
@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("a;b;c\n" + "1,5;2,25;3,75\n" * 30, ["1,5", "2,25", "3,75"]),
        ("a\tb\tc\n" + "1,5\t2\t3\n" * 30, ["1,5", "2", "3"]),
        ("a,b,c,d\n" + "x;y,2,3,4\n" * 30, ["x;y", "2", "3", "4"]),
        ("a,b,c,d\n" + '"one\ntwo, three",2,3,4\n' * 30, ["one\ntwo, three", "2", "3", "4"]),
    ],
    ids=range(4),
)
def test_marks_in_every_row_are_not_the_separator(tmp_path, title, text, first_row):
    (tmp_path / "data.csv").write_text(title + text)
    rows_read = read_file(tmp_path / "data.csv", FileOptions())
    assert (rows_read.names, len(rows_read)) == (list("abcd"[: len(first_row)]), 30)
    assert [column[0].as_py() for column in rows_read.columns] == first_row


def test_numbers_stored_as_text_follow_the_decimal_option(tmp_path):
    rows = pd.DataFrame({"text": ["31.000", "850"], "number": [1.234, 2]})
    rows.to_parquet(tmp_path / "data.parquet")
    rows.to_excel(tmp_path / "data.xlsx", index=False)
    for name in ("data.parquet", "data.xlsx"):
        rows_read = read_file(tmp_path / name, FileOptions(decimal=","))
        assert [read_numbers(rows_read, each).values.tolist() for each in rows] == [
            [31000, 850],
            [1.234, 2],
        ]
    rows_read = read_file(tmp_path / "data.xlsx", FileOptions())
    assert [len(read_numbers(rows_read, each).problems) for each in rows] == [1, 0]


def test_text_in_json_lines_follows_the_decimal_option(tmp_path):
    rows = pd.DataFrame({"money": ["5.400 €", "850 €"], "mixed": [1.234, "2,5"], "x": [1.234, 2]})
    rows.to_json(path := tmp_path / "data.jsonl", orient="records", lines=True)
    (problem,) = read_numbers(read_file(path, FileOptions()), "money").problems
    assert "--decimal ," in problem.cause
    rows_read = read_file(path, FileOptions(decimal=","))
    values = [read_numbers(rows_read, each).values.tolist() for each in rows]
    assert values == [[5400, 850], [1.234, 2.5], [1.234, 2]]


def test_any_spelling_of_utf8_drops_the_byte_order_mark(tmp_path, frame):
    assert_same(
        read(tmp_path, "\ufeff" + plain(frame), encoding="UTF8"), read(tmp_path, plain(frame))
    )


def test_one_column_keeps_its_missing_values(tmp_path):
    (tmp_path / "data.csv").write_text('amount\n1\n""\n\n2\n')
    assert len(read_file(tmp_path / "data.csv", FileOptions())) == 3


def test_options_settle_an_ambiguous_file(tmp_path, frame):
    rows = frame.assign(debt=(frame.debt * 10_000).round(1))
    grouped = rows.assign(debt=rows.debt.map("{:,}".format))
    clean = read(tmp_path, plain(rows))
    assert_same(read(tmp_path, plain(grouped), decimal="."), clean)
    assert_same(read(tmp_path, plain(rows).encode("utf-16"), encoding="utf-16"), clean)


def read_other(path, **file_options):
    rows_read = read_file(path, FileOptions(**file_options))
    return prepare(rows_read, make_options(TASK_OPTIONS["regression"]))


def test_a_workbook_with_a_title_and_a_margin_equals_csv(tmp_path, frame):
    rows, path = frame[:200], tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        rows.to_excel(book, sheet_name="Loans", index=False, startrow=2, startcol=1, na_rep="n/a")
        book.sheets["Loans"]["A1"] = "Loan book"
        rows[:2].to_excel(book, sheet_name="Notes")
    with pytest.raises(ClearsumError, match="--sheet, from: 'Loans', 'Notes'"):
        read_other(path)
    assert_same(read_other(path, sheet="loans"), read(tmp_path, plain(rows, na_rep="n/a")))


def test_a_workbook_keeps_the_zeros_that_it_shows(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "data.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"zip": [5081, 10001], "amount": [7, 8]}).to_excel(book, index=False)
        for code, amount in book.sheets["Sheet1"]["A2:B3"]:
            code.number_format, amount.number_format = "00000", "#,##0.00"
    columns = read_file(path, FileOptions()).columns
    assert [each.to_pylist() for each in columns] == [["05081", "10001"], ["7", "8"]]


def test_json_lines_that_leave_out_missing_values_equal_csv(tmp_path, frame):
    records = [
        {key: each for key, each in row.items() if each is not None} for row in as_records(frame)
    ]
    records[0] = dict.fromkeys(frame) | records[0]
    (tmp_path / "data.jsonl").write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, records)))
    assert_same(read_other(tmp_path / "data.jsonl"), read(tmp_path, plain(frame)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"a": 1}\n{"a": \n', "line 2.* not a JSON object"),
        ("a.jsonl", '{"age": 1}\n{"Age": 2}\n', "several ways"),
        ("a.json", '[{"a": 1}]', "one JSON object on each line"),
        ("a.xlsx", "a,b\n1,2\n", "not an xlsx workbook"),
        ("a.xls", "", "save it as xlsx"),
        ("a.tar", "", "unpack it"),
    ],
)
def test_other_formats_name_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ClearsumError, match=message):
        read_other(tmp_path / name)


def test_a_formula_with_no_saved_result_is_not_read_as_missing(tmp_path, frame):
    frame[:50].assign(debt="=1+1").to_excel(tmp_path / "data.xlsx", index=False)
    with pytest.raises(ClearsumError, match="formula in B2 has no saved result"):
        read_other(tmp_path / "data.xlsx")


@pytest.mark.parametrize("encoding", ["utf-9", "hex", "utf\0"])
def test_an_unknown_encoding_is_named(encoding):
    with pytest.raises(ClearsumError, match=r"unknown encoding '(utf|hex).*--encoding cp1252"):
        FileOptions(encoding)


def test_a_workbook_that_lost_its_text_is_called_damaged(tmp_path, frame):
    frame[:5].to_excel(tmp_path / "whole.xlsx", index=False)
    sheet = "xl/worksheets/sheet1.xml"
    lost = b'<sheetData><row r="1"><c r="A1" t="s"><v>999</v></c></row>'
    with ZipFile(tmp_path / "whole.xlsx") as whole, ZipFile(tmp_path / "data.xlsx", "w") as damaged:
        for name in whole.namelist():
            content = whole.read(name)
            damaged.writestr(
                name, content.replace(b"<sheetData>", lost) if name == sheet else content
            )
    with pytest.raises(ClearsumError, match="it is damaged"):
        read_file(tmp_path / "data.xlsx", FileOptions())


def test_a_fault_in_a_reader_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    (tmp_path / "data.csv").write_text("a,b\n1,2\n")
    monkeypatch.setattr(grid, "count_labels", lambda columns: columns[99])
    with pytest.raises(IndexError):
        read_file(tmp_path / "data.csv", FileOptions())
