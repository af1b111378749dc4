"""Arrow's reading of a column's levels gives just what the rules for one cell give."""

import random
from decimal import Decimal

import pyarrow as pa
import pytest

from clearsum.cells import levels
from clearsum.cells.frame import as_frame
from clearsum.cells.text import MISSING_NUMBER, loose_name
from clearsum.review.outcomes import missing_targets

PIECES = [
    *"000119--+..,eE_aZ ",
    *("\n", "\t", "\x1c", "\u00a0", "\uff11", "\u212a", "ß", "e\u0301", "e-", ".00", "True"),
    *("false", "NULL", *sorted(MISSING_NUMBER)),
]


def random_texts():
    chance = random.Random(0)
    return ["".join(chance.choices(PIECES, k=chance.randint(1, 4))) for _ in range(30_000)]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([*random_texts(), None]),
        pa.array([b"a", b" a", b"nan", None]),
        pa.array([-(2**63), 0, None, 7, 7]),
        pa.array([2**64 - 1], pa.uint64()),
        pa.array([1.0, -0.0, 1e300, float("nan"), None], pa.float64()),
        pa.array([Decimal("1.50"), None]),
        pa.array([True, None]),
        pa.nulls(2),
        pa.array([], pa.string()),
    ],
    ids=lambda column: str(column.type),
)
def test_each_row_has_its_cells_level(column):
    frame = as_frame({"x": column})
    expected = [levels.read_level(cell) for cell in frame.readable("x").to_pylist()]
    distinct, places = levels.distinct_levels(frame, "x")
    assert distinct.take(places).to_pylist() == expected
    gone = [
        each is None or each.casefold() in ("n/a", "#n/a", "<na>", "?", "\\n") for each in expected
    ]
    assert missing_targets(frame, "x", ["NA"])[0].tolist() == gone


def test_each_level_has_its_loose_name():
    texts = [*random_texts(), "0" * 20_000, "00" + "7" * 20_000]
    actual = levels.loose_names(pa.array(texts, pa.large_string()))
    assert actual.to_pylist() == [loose_name(each) for each in texts]


def test_ids_and_amounts_are_not_read_one_by_one(monkeypatch):
    for rule in ("read_level", "loose_name"):
        monkeypatch.setattr(levels, rule, pytest.fail)
    frame = as_frame({"id": ["P-001", "00042"], "number": [1, 2], "amount": [0.5, 12.25]})
    assert levels.loose_names(levels.distinct_levels(frame, "id")[0]).to_pylist() == ["p-001", "42"]
    assert levels.distinct_levels(frame, "number")[0].to_pylist() == ["1", "2"]
    assert not missing_targets(frame, "amount", ())[0].any()
