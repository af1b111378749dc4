"""Valid CSV is read, whatever its cells hold. A broken quote or a row of totals is not."""

import csv
import io
import random

import pytest

from clearsum import ClearsumError
from clearsum.cells.numbers import read_numbers
from clearsum.core.features import CategoricalFeature
from clearsum.files import opening
from clearsum.files.grids import delimited, grid
from clearsum.files.parts import FileOptions
from clearsum.files.reading import read_file, read_parts


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.csv"


def read(path, text, features=(), **options):
    path.write_bytes(text.encode())
    return read_file(path, FileOptions(**options), features)


def cells_of(frame):
    return [list(row) for row in zip(*(each.to_pylist() for each in frame.columns), strict=True)]


def test_a_quoted_cell_may_hold_what_looks_like_a_row(path, capsys):
    frame = read(path, 'id,address,amount\n1,"12 High St\nFlat 2, Leeds, UK",5\n2,Elm Rd,6\n')
    assert cells_of(frame) == [["1", "12 High St\nFlat 2, Leeds, UK", "5"], ["2", "Elm Rd", "6"]]
    assert frame.lines.tolist() == [2, 4] and capsys.readouterr().err == ""


@pytest.mark.parametrize("seed", range(12))
def test_written_rows_come_back_with_their_lines(path, monkeypatch, seed):
    """Blocks are made so small that they end inside cells, and between CR and LF."""
    draw = random.Random(seed)
    monkeypatch.setattr(opening, "BLOCK_CHARACTERS", draw.choice([1, 13, 1000]))
    for module in (delimited, grid):
        monkeypatch.setattr(module, "TEXT_CELLS", draw.choice([1, 20]))
    pieces = ["é", " ", ",", ";", '"', "\n", "\r\n", "\t", ", ", '""']
    rows = [
        ["x" + "".join(draw.choices(pieces, k=draw.randrange(5))) for _ in "abc"] for _ in range(30)
    ]
    text, lines = io.StringIO(), []
    writer = csv.writer(text, delimiter=",;\t"[seed % 3], quoting=seed % 2)
    writer.writerow("abc")
    for row in rows:
        writer.writerows(draw.choice([[], [], [[]], [[""] * 3]]))
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow(row + [""] * draw.choice([0, 0, 1, 2]))
    frame = read(path, text.getvalue().removesuffix("\r\n"))
    assert (cells_of(frame), frame.lines.tolist()) == (rows, lines)


def test_spaces_before_a_cell_go_and_those_inside_quotes_stay(path):
    frame = read(path, 'a, b, c\n 1, " x, y",  5" pipe\n2, "p,\n q" , z\n')
    assert cells_of(frame) == [["1", " x, y", '5" pipe'], ["2", "p,\n q ", "z"]]


def test_a_long_cell_is_read(path):
    assert cells_of(read(path, f'a,b\n1,"{"x" * 2**21}"\n2,y\n')) == [
        ["1", "x" * 2**21],
        ["2", "y"],
    ]


def test_a_long_cell_does_not_hide_the_header_below_a_title(path):
    assert read(path, f"Loans\na,b,c\n1,2,3\n4,5,{'x' * 2**21}\n").names == ["a", "b", "c"]


def test_long_cells_make_parts_shorter(path, monkeypatch):
    monkeypatch.setattr(opening, "BLOCK_CHARACTERS", 10_000)
    monkeypatch.setattr(grid, "PART_BYTES", 30_000)
    path.write_text("a,b\n" + f"1,{'x' * 100}\n" * 2000)
    parts = [part.frame.row_ids.tolist() for part in read_parts(path, FileOptions())]
    assert max(map(len, parts)) < 300 and [row for part in parts for row in part] == [*range(2000)]


def test_a_stray_nul_is_not_taken_for_utf16(path):
    with pytest.raises(ClearsumError, match="line 3 holds a NUL"):
        read(path, "a,b\n1,x\n2,y\0\n")


def test_a_misfit_after_a_row_of_several_lines_is_named_by_its_line(path):
    path.write_text('a,b\n1,"x\ny"\n\n"p\nq",2,3\n4,z\n5,z\n')
    (part,) = read_parts(path, FileOptions(), allow_malformed=True)
    assert [(each.row, each.line, each.text) for each in part.malformed] == [(1, 5, '"p\nq",2,3')]
    assert (part.frame.row_ids.tolist(), part.frame.lines.tolist()) == ([0, 2, 3], [2, 7, 8])


@pytest.mark.parametrize("rest", ["", "\n", "\n3,z\n", '\n3,"z"\n4,z\n', '\n3,5" pipe\n'])
def test_a_quote_that_is_left_open_is_refused(path, rest):
    with pytest.raises(ClearsumError, match="line 3 opens a quote"):
        read(path, f'a,b\n1,x\n2,"y{rest}')


def test_neither_an_open_quote_nor_an_endless_line_fills_the_memory(path, monkeypatch):
    monkeypatch.setattr(opening, "BLOCK_CHARACTERS", 50)
    for module in (delimited, opening):
        monkeypatch.setattr(module, "LONGEST_ROW", 100)
    with pytest.raises(ClearsumError, match="line 3 opens a quote"):
        read(path, 'a,b\n1,x\n2,"' + "y\n" * 200 + '"\n')
    with pytest.raises(ClearsumError, match="a line of over 100 characters"):
        read(path, "a,b\n1," + "y" * 200)


def test_two_stray_quotes_that_make_valid_csv_draw_a_warning(path, capsys):
    assert len(read(path, 'a,b,c\n1,x,2\n3,",4\n5,y,6\n7,",8\n')) == 2
    assert "lines 3 to 5 were read as one row" in capsys.readouterr().err


LOSSES = "loss,amount,age\n" + "".join(f"Partial,{100 + row},{30 + row % 9}\n" for row in range(20))
REGIONS = "firm,region,amount\nShell,north,1\nBP,south,2\n"
MODEL = [CategoricalFeature(name="Loss", levels=("Partial", "Total"), pair_levels=2)]


@pytest.mark.parametrize(
    ("text", "features", "warns"),
    [
        ("loss,amount\nPartial,100\nPartial,250\nTotal,9000\n", (), True),
        ("loss,amount\nPartial,100\nPartial,200\nTotal,300\n", MODEL, False),
        ("loss\nPartial\nPartial\nTotal\n", (), True),
        (LOSSES + "Total,9000,41\n", (), True),
        (LOSSES + "Total,9000,\n", MODEL, False),
        (LOSSES.replace("Partial", "Total", 1) + "Total,9000,\n", (), False),
        (REGIONS + "Total,south,3\n", (), True),
    ],
    ids=range(7),
)
def test_total_can_be_a_level(path, capsys, text, features, warns):
    frame = read(path, text, features)
    assert len(frame) == text.count("\n") - 1 and cells_of(frame)[-1][0] == "Total"
    assert ("was read as data" in capsys.readouterr().err) == warns


@pytest.mark.parametrize(
    ("text", "features"),
    [
        ("loss,amount\nPartial,100\nPartial,200\nTotal,300\n", ()),
        ("id,amount\n1,100\n2,200\nTotal,150\n", ()),
        (LOSSES + "Total,2190,33.7\n", ()),
        (LOSSES + "Grand total:,9000,\n", ()),
        (LOSSES + "Total,2190,673\n", MODEL),
        (REGIONS + "Total,All,3\n", ()),
    ],
    ids=range(6),
)
def test_a_row_of_totals_is_refused_or_set_aside(path, text, features):
    line = text.count("\n")
    with pytest.raises(ClearsumError, match=f"line {line} looks like a row of totals"):
        read(path, text, features)
    (part,) = read_parts(path, FileOptions(), features, allow_malformed=True)
    assert [each.line for each in part.malformed] == [line] and len(part.frame) == line - 2


def test_totals_are_found_below_many_parts(path, monkeypatch):
    monkeypatch.setattr(grid, "TEXT_CELLS", 20)
    with pytest.raises(ClearsumError, match="line 1002 looks like a row of totals"):
        read(path, "loss,amount\n" + "Partial,5\n" * 1000 + "Total,5000\n")


TWO_HEADERS = ",X1,X2,Y\nID,limit,age,bad\n1,2000,24,1\n2,9000,37,0\n"


def test_a_second_header_is_pointed_out_under_either_row_s_names(path):
    frame = read(path, TWO_HEADERS)
    with pytest.raises(ClearsumError, match=r"'bad': is not in the data\n.*--header-row 2"):
        frame.find(["bad"])
    assert "--header-row 2" in read_numbers(frame, "X1").problems[0].cause
    with pytest.raises(ClearsumError, match=r"is not in the data$"):
        frame.find(["income"])


@pytest.mark.parametrize(("title", "line"), [("", 2), ('\ufeffA "title\n\n', 4)])
def test_header_row_counts_lines(path, title, line):
    frame = read(path, title + TWO_HEADERS, header_row=line)
    assert frame.names == ["ID", "limit", "age", "bad"]
    assert frame.lines.tolist() == [line + 1, line + 2]


@pytest.mark.parametrize("line", [1, 99])
def test_header_row_must_name_a_line_that_holds_something(path, line):
    with pytest.raises(ClearsumError, match=f"--header-row {line} names a line that is empty"):
        read(path, "\n" + TWO_HEADERS, header_row=line)


def test_a_bad_first_row_is_not_taken_for_a_header(path):
    (problem,) = read_numbers(read(path, "a,b,c\nabc,north,3\n1,south,4\n"), "a").problems
    assert "header" not in problem.cause


def test_header_row_settles_names_that_look_like_values(path):
    with pytest.raises(ClearsumError, match=r"needs a header.*--header-row 1"):
        read(path, "name,2020,2025\nx,1,2\n")
    assert read_file(path, FileOptions(header_row=1)).names == ["name", "2020", "2025"]
