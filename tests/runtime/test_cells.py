"""One value is one level or one number, however it is stored or spelled."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from clearsum import InputError
from clearsum.cells.frame import NumberStyle, as_frame
from clearsum.cells.numbers import read_numbers
from clearsum.core.features import UNSEEN_CODE, CategoricalFeature, NumericFeature
from clearsum.scoring.encoding import Encoder

COMMA, DOUBTFUL = NumberStyle(","), NumberStyle(doubtful=frozenset("c"))


def category(*levels):
    return Encoder([CategoricalFeature(name="c", levels=levels, pair_levels=0)])


def number(*knots, **fields):
    return Encoder([NumericFeature(name="c", knots=knots, pair_knots=knots, **fields)])


def encoded(encoder, column):
    return encoder.encode_frame(as_frame({"c": column}))[:, 0].tolist()


def numbers(cells, style=None, **options):
    frame = replace(as_frame({"c": cells}), style=style or NumberStyle())
    return read_numbers(frame, "c", **options)


@pytest.mark.parametrize(
    "kind", [pa.binary(), pa.large_binary(), pa.binary(5), pa.binary_view(), pa.string_view()]
)
def test_text_is_text_in_any_of_arrows_types(kind):
    column = pa.array([b"Sales", "Café".encode(), None], pa.binary()).cast(kind)
    for each in (column, pa.DictionaryArray.from_arrays([0, 1, None], column[:2])):
        np.testing.assert_equal(encoded(category("Café", "Sales"), each), [1, 0, np.nan])


def test_bytes_from_python_are_text():
    cells = [b"Sales   ", "Sales", np.nan, bytearray()]
    encoder, expected = category("Other", "Sales"), [1, 1, np.nan, np.nan]
    np.testing.assert_equal(encoded(encoder, pd.Series(cells)), expected)
    np.testing.assert_equal(encoder.encode_records([{"c": each} for each in cells])[:, 0], expected)
    assert numbers([b"1.5", b"2"]).values.tolist() == [1.5, 2]


def test_bytes_in_another_encoding_are_refused_only_where_they_are_read():
    encoder, cells = category("Café"), ["Café".encode(), "Café".encode("latin-1")]
    with pytest.raises(InputError, match=r"row 2.*not UTF-8"):
        encoded(encoder, cells)
    with pytest.raises(InputError, match=r"row 2.*not UTF-8"):
        encoder.encode_records([{"c": each} for each in cells])
    assert encoder.encode_frame(as_frame({"c": ["Café"], "unused": cells[1:]})).tolist() == [[0]]


def test_a_number_is_one_level_however_training_and_scoring_store_it():
    random = np.random.default_rng(0)
    values = [Decimal(0), Decimal(100), Decimal("0.1"), Decimal("0.00001")]
    values += [Decimal(each) / 100 for each in random.integers(-(10**6), 10**6, 60).tolist()]
    decimals = pa.array(values, pa.decimal128(38, 10))
    floats = [float(each) for each in values]
    forms = [
        decimals,
        pa.array(floats),
        pa.array(floats, pa.float32()),
        pa.array([f"{each:.6f}" for each in values]),
        pa.array([f"{each:.8e}" for each in values]),
        decimals.cast(pa.string()),
    ]
    for trained_on in forms:
        encoder = category(*map(str, trained_on.to_pylist()))
        for form in forms:
            assert encoded(encoder, form) == list(range(len(values)))
            records = [{"c": each} for each in form.to_pylist()]
            assert encoder.encode_records(records)[:, 0].tolist() == list(range(len(values)))


@pytest.mark.parametrize(
    ("levels", "cell", "code"),
    [
        (("1.1", "1.10"), "1.10", 1),
        (("1.1", "1.10"), "1.1000", UNSEEN_CODE),
        (("1", "2"), "1.000", 0),
        (("1", "1000"), "1.000", UNSEEN_CODE),
        (("1", "2"), "1,000", UNSEEN_CODE),
        (("1.5", "2"), "1,50", 0),
        (("1000", "2"), "1E3", UNSEEN_CODE),
        (("café", "Café"), "Cafe\u0301", 1),
        (("05081", "10001"), 5081.0, 0),
        (("05081", "10001"), "05000", UNSEEN_CODE),
        (("05081", "005081"), 5081, UNSEEN_CODE),
        (("b'Other'", "b'Caf\\xc3\\xa9 '"), "Café ".encode(), 1),
    ],
)
def test_a_stored_models_levels_are_found_unless_two_could_be_meant(levels, cell, code):
    assert encoded(category(*levels), [cell]) == [code]


def test_a_decimal_in_a_record_is_a_number():
    records = [{"c": Decimal(each)} for each in ("0.1", "0E-10", "NaN")]
    np.testing.assert_equal(number(0, 5).encode_records(records)[:, 0], [0.1, 0, np.nan])
    with pytest.raises(InputError, match="infinity"):
        number(0, 5).encode_records([{"c": Decimal("Infinity")}])


@pytest.mark.parametrize(
    ("cells", "style", "values"),
    [
        (["13.5%", "-2 %", "0", "(4%)", "n/a"], None, [0.135, -0.02, 0, -0.04, np.nan]),
        (["13.125%"], None, [0.13125]),
        (["13,5\u00a0%", "13,125 %"], None, [0.135, 0.13125]),
        (["$18,500"], None, [18500]),
        (["$18,500"], DOUBTFUL, [18500]),
        (["-$5", "$-5", "($5)", "$ (5)", "$5-", "USD 5", "5 USD"], None, [-5] * 5 + [5, 5]),
        (["$.50", " $ -   ", "$1,234,567.89"], None, [0.5, 0, 1234567.89]),
        (["1.234,50 €", "18.500 €", "EUR 7", "5,- €"], None, [1234.5, 18500, 7, 5]),
        (["18.500 €"], COMMA, [18500]),
        (["1\u202f234,50\u00a0€", "−3 €"], COMMA, [1234.5, -3]),
        (["CHF 1'234.50"], None, [1234.5]),
        (["Rs.500", "Rs. 12,34,567"], None, [500, 1234567]),
        (["$3.459"], NumberStyle(declared=True), [3.459]),
    ],
)
def test_percentages_and_money(cells, style, values):
    read = numbers(cells, style)
    assert read.problems == []
    np.testing.assert_array_equal(read.values, values)


def test_an_amount_is_the_very_float_that_its_plain_number_is():
    cents = np.random.default_rng(0).integers(-(10**9), 10**9, 500) // 10 ** (np.arange(500) % 9)
    amounts = [Decimal(each) / 100 for each in cents.tolist()]
    european = str.maketrans(",.", ".,")
    for write in (
        lambda each: f"${each:,.2f}",
        lambda each: f"{each:,.2f} €".translate(european),
        lambda each: f"{each * 100:.0f}%",
    ):
        assert numbers(list(map(write, amounts))).values.tolist() == list(map(float, amounts))


@pytest.mark.parametrize(
    ("cells", "style", "cause"),
    [
        (["$5", "$6", "€7"], None, "not in the same unit as '$5'"),
        (["$5", "$6", "C$7"], None, "same unit"),
        (["5%", "6%", "7"], None, "not in the same unit as '5%'"),
        (["5", "6", "7%"], None, "not in the same unit as '5'"),
        (["$5", "$6", "7%"], None, "same unit"),
        (["$18,500", "$19,500", "$18,50"], None, "--decimal"),
        (["5 €", "18.500 €"], None, "--decimal"),
        (["5 €", "18,500 €"], DOUBTFUL, "--decimal"),
        (["$5", "$18,500"], COMMA, "--decimal"),
        (["$3.45", "$3.459"], None, "--decimal"),
        (["5%", "1,250%"], None, "--decimal"),
        *((["$5", odd], None, "not a number") for odd in ("$5k", "$5-$9", "-$-5", "$#", "$1,2,3")),
        (["5%", "<5%"], None, "not a number"),
        (["5", "TOP 10"], None, "not a number"),
    ],
)
def test_a_doubtful_amount_is_named(cells, style, cause):
    (problem,) = numbers(cells, style).problems
    assert problem.row == len(cells) - 1
    assert cause in problem.cause


def test_a_special_code_needs_no_unit():
    assert encoded(number(0, 1, special=(-9,)), ["5%", "-9"]) == [0.05, -9]


def test_a_model_that_learned_from_percentage_points_refuses_the_sign():
    assert encoded(number(0.05, 0.13, 0.3), ["13.5%"]) == [0.135]
    assert encoded(number(1, 3.5, 6), ["350%"]) == [3.5]
    with pytest.raises(InputError, match="training saw numbers around 45"):
        encoded(number(0, 45, 100), ["13.5%", "99%"])
