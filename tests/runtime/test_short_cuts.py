"""Each short cut in reading gives just what the general rules give, or leaves the input to them."""

import random
from collections import Counter
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from clearsum import ClearsumError
from clearsum.cells import numbers, plain
from clearsum.cells.frame import Frame, NumberStyle
from clearsum.cells.text import MISSING_NUMBER
from clearsum.files import opening
from clearsum.files.grids import delimited, grid
from clearsum.files.grids.regular import read_regular
from clearsum.files.parts import FileOptions
from clearsum.files.reading import read_parts
from clearsum.threads import map_on_threads
from clearsum_training.prepare import column_kinds

USUAL_CELLS = ["1", "-2.5", "north", "High St", '"a,b;c"', '"x, y"', '"5"" pipe"', "", "é", "NA"]
ODD_CELLS = [
    *(" x", "x ", ' "a,b"', '" x"', " ", '""', '" "', "\t", "\u00a0", "\u2003", "\ufeffx", "\x0c"),
    *('"', 'a"b', '"a"b', '"a" "b, c"', '"x\ny"', '"x\r\n"', '"\r"', '"x\n1,2,3\ny"', "\x85"),
    *("1,5", "1;5", "Total", "\x7f", "y" * 150, '\ufeff"a,b"'),
]
STYLES = [
    NumberStyle(mark, declared, frozenset(doubtful))
    for mark in ".,"
    for declared, doubtful in [(False, ""), (False, "x"), (True, "")]
]
ODD_NUMBERS = [
    *MISSING_NUMBER,
    *(each.upper() for each in MISSING_NUMBER),
    *("inf", "-Infinity", "+nan", "nan(1)", "1e999", "1e-999", "-0", "0x10", "1_000", "1d5", "1f"),
    *(
        " 1",
        "1 ",
        "1\n",
        "1\x002",
        "\uff11",
        "1 000",
        "1'000",
        "1.234",
        "1,234",
        "1.234,5",
        "1,234.5",
    ),
    *("007", "00.5", "true", "5%", "$5", "(5)", "−5", "5.", "2024-01", "1.2.2024", None),
    *("9007199254740993", "0.1000000000000000055511151231257827", "4.9e-324", "9" * 400),
]


def random_file(draw):
    """Return bytes and options. Most lines are regular, so that both readers get their turn."""
    mark, width, oddness = draw.choice(",;\t|"), draw.choice([1, 2, 3, 5]), draw.choice([0.01, 0.1])
    ends = draw.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]])
    titles = draw.choice([[], [], ["Loans", ""]])
    lines = [*titles, mark.join(f"name{place}" for place in range(width))]
    for _ in range(draw.randrange(1, 40)):
        fields = width + (draw.choice([-width, -1, 1]) if draw.random() < oddness else 0)
        cells = draw.choices(USUAL_CELLS, k=fields)
        if draw.random() < oddness:
            cells = draw.choices(["", '""', " ", "\u00a0"], k=fields)
        lines.append(
            mark.join(draw.choice(ODD_CELLS) if draw.random() < oddness else each for each in cells)
        )
    lines += draw.choice([[], [], [mark.join(["Total", *["999"] * (width - 1)])]])
    text = "".join(line + draw.choice(ends) for line in lines)
    encoding = draw.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])
    content = draw.choice([text, text.rstrip("\r\n")]).encode(encoding, "replace")
    header_row = draw.choice([None, len(titles) + 1])
    return content, FileOptions(encoding.removesuffix("-sig"), header_row=header_row)


def all_that_is_read(path, options, threads=1):
    try:
        parts = list(read_parts(path, options, allow_malformed=True, threads=threads))
    except ClearsumError as error:
        return str(error)
    return [
        (
            [each.to_pylist() for each in part.frame.columns],
            (part.frame.row_ids.tolist(), part.frame.lines.tolist(), part.frame.style),
            (part.malformed, part.empty_lines, part.notes),
        )
        for part in parts
    ]


@pytest.mark.parametrize("seed", range(3))
def test_any_file_is_read_alike_with_and_without_the_short_cut(tmp_path, monkeypatch, seed):
    draw, path, taken = random.Random(seed), tmp_path / "data.csv", Counter()

    def counting(text, header):
        taken[(cells := read_regular(text, header)) is not None] += 1
        return cells

    for _ in range(60):
        content, options = random_file(draw)
        path.write_bytes(content)
        monkeypatch.setattr(opening, "BLOCK_CHARACTERS", draw.choice([20, 60, 150, 10_000]))
        longest_row, cells_in_a_part = draw.choice([120, 2**24, 2**24]), draw.choice([20, 2**18])
        for module in (delimited, opening):
            monkeypatch.setattr(module, "LONGEST_ROW", longest_row)
        for module in (delimited, grid):
            monkeypatch.setattr(module, "TEXT_CELLS", cells_in_a_part)
        monkeypatch.setattr(delimited, "read_regular", lambda text, header: None)
        expected = all_that_is_read(path, options)
        monkeypatch.setattr(delimited, "read_regular", counting)
        assert all_that_is_read(path, options, draw.choice([1, 3])) == expected, content
    assert min(taken[True], taken[False]) > 50


@pytest.mark.parametrize("block", [1, 1000])
@pytest.mark.parametrize(
    ("content", "cells"),
    [("a,b\n1,x\n\ufeff2,y\n3,z\n", ["1", "\ufeff2", "3"]), ('a,b\r1,x\r 2,y\r "3",z\r', [*"123"])],
)
def test_a_cell_does_not_depend_on_where_a_block_starts(
    tmp_path, monkeypatch, block, content, cells
):
    monkeypatch.setattr(opening, "BLOCK_CHARACTERS", block)
    (tmp_path / "data.csv").write_bytes(content.encode())
    (part,) = read_parts(tmp_path / "data.csv", FileOptions())
    assert part.frame.column("a").to_pylist() == cells


def frame_of(column, style):
    return Frame(["x"], [column], np.arange(len(column)), style=style)


def is_read_alike(column, style):
    """Check the short cut against the general rules, and say whether it was taken."""
    frame = frame_of(column, style)
    if plain.plain_numbers(frame, "x") is None:
        return False
    quick, general = numbers.read_numbers(frame, "x"), numbers._read_text(frame, "x", False, ())
    assert quick.values.tobytes() == general.values.tobytes(), column
    assert (quick.bad.tolist(), quick.unit) == (general.bad.tolist(), general.unit), column
    assert list(map(str, quick.problems)) == list(map(str, general.problems)), column
    assert column_kinds.column_kind(frame, "x") == column_kinds._kind_of_text(column), column
    return True


@pytest.mark.parametrize("style", STYLES)
def test_every_short_text_and_odd_number_is_read_alike(style):
    texts = ["".join(each) for size in range(1, 5) for each in product("01.,+-e", repeat=size)]
    taken = [is_read_alike(pa.array([text], pa.string()), style) for text in texts + ODD_NUMBERS]
    assert sum(taken) > 80


@pytest.mark.parametrize("style", STYLES)
def test_any_column_of_numbers_is_read_alike(monkeypatch, style):
    draw, taken = random.Random(0), 0
    monkeypatch.setattr(plain, "LONG_COLUMN", 10)
    monkeypatch.setattr(plain, "FIRST_CELLS", 3)
    for _ in range(150):
        form = draw.choice(["{:.0f}", "{:05.0f}", "{:+.2f}", "{:.3f}", "{!r}", "{:E}"])
        scale, rows = 10 ** draw.randrange(8), draw.randrange(30)
        amounts = [draw.uniform(draw.choice([0, 0, -1]), 1) * scale for _ in range(rows)]
        cells = [form.format(each).replace(".", style.decimal) for each in amounts]
        cells += draw.choices([None, "", "NA", "null"], k=draw.choice([0, 3]))
        cells += draw.choices(sorted(ODD_NUMBERS, key=str), k=draw.choice([0, 0, 1]))
        draw.shuffle(cells)
        column = pa.array(cells, draw.choice([pa.string(), pa.large_string()]))
        taken += is_read_alike(column[draw.randrange(3) : draw.randrange(20, 40)], style)
    assert taken > 30


@pytest.mark.parametrize("threads", [1, 2])
def test_an_error_in_fetching_work_waits_for_the_earlier_results(threads):
    def items():
        yield from range(3)
        raise UnicodeError

    results = map_on_threads(str, items(), threads)
    assert [next(results) for _ in range(3)] == ["0", "1", "2"]
    with pytest.raises(UnicodeError):
        next(results)


def test_threads_take_only_a_few_items_ahead():
    items = iter(range(1000))
    assert next(map_on_threads(str, items, 2)) == "0" and next(items) < 10
