"""What training makes of columns as they are really exported, and the hints that it gives."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from clearsum import ClearsumError
from clearsum.cells.frame import as_frame
from clearsum.core.features import UNSEEN_CODE
from clearsum.review.outcomes import usable_rows
from clearsum.scoring.encoding import Encoder
from support import prepared

ROWS = 400


def table(**columns):
    random = np.random.default_rng(0)
    return pd.DataFrame({"x": random.normal(size=ROWS), "y": random.normal(size=ROWS), **columns})


def cycle(*cells, first=()):
    return [*first, *(cells[row % len(cells)] for row in range(ROWS - len(first)))]


def amounts(low=1000, high=90_000, first=()):
    return [*first, *np.random.default_rng(1).integers(low, high, ROWS - len(first)).tolist()]


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (cycle("Café", "Café", "Cafe\u0301", "Bar"), ("Café", "Bar")),
        (cycle("Cafe\u0301", "Cafe\u0301", "Bar"), ("Café", "Bar")),
        (cycle("New York", "New York", "New\u00a0York", "Rome"), ("New York", "Rome")),
        (cycle("north", "north", "south", first=["North", "NORTH"]), ("north", "south")),
        (cycle(b"Sales", b"Sales", b"Office"), ("Sales", "Office")),
        (cycle("1.50", "1.5", "0E-10"), ("1.5", "0")),
        (cycle(Decimal("1.000"), Decimal(1), Decimal("0E-10")), ("1", "0")),
        (np.float32(cycle(0.1, 0.1, 0.2)), ("0.1", "0.2")),
    ],
)
def test_spellings_of_a_level_are_one_level(cells, levels):
    data = prepared(table(c=cells), categorical="c")
    assert (data.features[1].levels, data.features[1].rare) == (levels, ())
    assert set(data.training.values[:, 1]) == {0, 1}


def test_letter_cases_stay_apart_if_both_are_common_and_a_note_says_which():
    data = prepared(table(c=cycle("a", "A", "b", first=["B"])))
    assert sorted(data.features[1].codes) == ["A", "a", "b"]
    assert data.notes == (
        "'c': read 'B' as 'b'",
        "'c' has levels that are spelled alike, and kept apart: 'A', 'a'",
    )


def test_no_mix_of_spellings_is_unseen_in_its_own_training():
    random = np.random.default_rng(0)
    spellings = [
        "é",
        "É",
        "e\u0301",
        "E\u0301",
        "a b",
        "a\u00a0b",
        "A  B",
        "1",
        "01",
        "1.0",
        "true",
    ]
    spellings += ["1.000", "1000", "1.0000", "1.5", "1,50", "1.500", "01.50", "b'x'", "x", "0E-10"]
    for _ in range(40):
        cells = random.choice(spellings, ROWS, p=random.dirichlet([0.3] * len(spellings)))
        assert UNSEEN_CODE not in prepared(table(c=cells), categorical="c").training.values[:, 1]


def test_a_slip_in_a_label_is_the_same_class():
    target = prepared(table(y=cycle("good", "bad", first=["Good"]))).target
    assert (target.labels, target.values[0]) == (("bad", "good"), 1)


def test_bytes_that_are_not_text_are_left_out():
    assert "not UTF-8" in prepared(table(c=cycle(b"\xe9", b"a"))).left_out["c"]


def test_padded_codes_are_a_category():
    data = prepared(table(zip=cycle("05081", "10001", "02139", first=["5081"])))
    assert sorted(data.features[1].codes) == ["02139", "05081", "10001"]
    assert "--numeric" in data.notes[-1]
    encoder = Encoder(data.features)
    values = encoder.encode_records([{"x": 0, "zip": each} for each in ("05081", 5081, "05000")])
    assert values[0, 1] == values[1, 1]
    assert encoder.flags(values)[:, 1].astype(bool).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (cycle("01", "02", "12"), {"numeric": "c"}),
        (cycle("01", "02", "12"), {"increasing": "c"}),
        (cycle("01", "02", "99"), {"special": {"c": 99}}),
        (cycle("012.50", "100.00", "007"), {}),
        (cycle("00125", "-0045", "10000"), {}),
        (cycle("0", "5", "25", "300", first=["007"]), {}),
    ],
)
def test_padded_amounts_stay_numbers(cells, options):
    assert prepared(table(c=cells), **options).features[1].kind == "numeric"


def test_units_are_read_in_every_role():
    whole = np.array(amounts())
    plain = table(y=whole, rate=whole % 300 / 1000, w=whole // 7, share=(whole % 99 + 1) / 100)
    dressed = plain.assign(
        y=plain.y.map("${:,}".format),
        rate=plain.rate.map("{:.1%}".format),
        w=plain.w.map("{} €".format),
        share=plain.share.map("{:.0%}".format),
    )
    options = {"task": "gamma", "weight": "w", "exposure": "share"}
    assert prepared(dressed, **options).fingerprint() == prepared(plain, **options).fingerprint()
    assert prepared(dressed).target.task == "regression"


def test_every_bad_column_is_named_at_once_and_none_is_advised_as_levels():
    names = ["y", "w", *(f"c{each}" for each in range(6))]
    cells = [f"${each}" if row % 9 else f"€{each}" for row, each in enumerate(amounts())]
    with pytest.raises(ClearsumError) as caught:
        prepared(table(**dict.fromkeys(names, cells)), weight="w")
    assert all(repr(name) in str(caught.value) for name in names)
    assert "--" not in str(caught.value)


def test_many_amounts_never_become_levels_for_the_way_they_are_written():
    assert (
        prepared(table(c=[f"USD{each}" for each in amounts(0, 90)])).features[1].kind == "numeric"
    )
    with pytest.raises(ClearsumError, match=r"'\$\d+k' is not a number"):
        prepared(table(c=[f"${each}k" for each in amounts(0, 90)]))


def test_a_few_values_may_be_levels():
    with pytest.raises(ClearsumError, match="pass --categorical 'c'"):
        prepared(table(c=cycle("1", "2", "3", "4+")))
    with pytest.raises(ClearsumError, match="pass --task multiclass"):
        prepared(table(y=cycle("1", "2", "3", "4+")))


@pytest.mark.parametrize(
    ("cells", "task"),
    [
        (cycle("0", "1", "2", first=["claims"]), None),
        (cycle("0,5", "1,5", "2"), None),
        (cycle("$5", "$10", "€20"), None),
        (cycle("0", "1", "2", first=["3+"]), "poisson"),
    ],
)
def test_a_few_amounts_are_not_advised_as_levels_or_classes(cells, task):
    with pytest.raises(ClearsumError, match=r"(?s)column 'y'.*column 'c'") as caught:
        prepared(table(y=cells, c=cells), task=task)
    assert "--categorical" not in str(caught.value) and "multiclass" not in str(caught.value)


def test_a_stated_task_is_not_advised_away():
    with pytest.raises(ClearsumError, match=r"'4\+' is not a number") as caught:
        prepared(table(y=cycle("1", "2", "3", "4+")), task="poisson")
    assert "multiclass" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("ID", lambda each: each * 977),
        ("policy_no", lambda each: each * 977),
        ("applicant", lambda each: each + 5000),
        ("applicant", lambda each: f"A-{each}"),
        ("applicant", lambda each: f"{each:06}"),
    ],
)
def test_an_id_with_a_few_repeats_is_left_out(name, write):
    ids = [write(row % (ROWS * 93 // 100)) for row in range(ROWS)]
    assert "--group" in prepared(table(**{name: ids})).left_out[name]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, amounts(0, 3000)) for name in ("income", "price_index", "number_of_visits")),
        ("PAID", range(0, 7 * ROWS, 7)),
        ("days", amounts(0, ROWS)),
        ("branch_id", cycle(*range(60))),
        ("dealer_id", cycle(*(f"D{each}" for each in range(60)))),
    ],
)
def test_amounts_and_useful_categories_are_no_ids(name, cells):
    assert prepared(table(**{name: cells})).left_out == {}


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        (amounts(first=[99999999]), "99999999"),
        (amounts(first=[-99999]), "-99999"),
        (amounts(0, 12, first=[96, 98, 98]), "96,98"),
        (amounts(-9000, 0, first=[365243] * 30), "365243"),
        (amounts(1900, 2020, first=[0] * 30), "0"),
        (amounts(0, 80, first=[-9, -8, -7] * 9 + [9999]), "-9,-8,-7,9999"),
        (amounts(0, 400, first=[-1] * 90), "-1"),
    ],
)
def test_a_sentinel_draws_a_hint_until_it_is_declared(cells, codes):
    (note,) = prepared(table(c=cells)).notes
    assert note.endswith(f"--special c={codes}")
    assert prepared(table(c=cells), special={"c": codes.split(",")}).notes == ()


def test_ordinary_amounts_draw_no_hint():
    random = np.random.default_rng(0)
    columns = {"percent": amounts(0, 100), "change": amounts(-3, 9), "rich": amounts(first=[10**7])}
    for each in range(1, 12):
        columns[f"skewed{each}"] = random.lognormal(each, each / 5, ROWS).round()
        columns[f"signed{each}"] = random.normal(2.5 * each, each, ROWS).round()
    assert prepared(table(**columns)).notes == ()


def test_one_flag_declares_codes_for_every_numeric_column():
    coded = {
        name: amounts(0, 50, first=[code] * 9) for name, code in {"a": -9, "b": -8, "c": -7}.items()
    }
    data = table(**coded, kind=cycle("p", "q"))
    (note,) = prepared(data).notes
    assert note.endswith("--special '*=-9,-8,-7'")
    declared = prepared(data, special={"*": [-9, -8, -7], "a": [49]})
    shared = (-9, -8, -7)
    assert [each.special for each in declared.features] == [
        shared,
        (*shared, 49),
        shared,
        shared,
        (),
    ]
    assert declared.notes == ()
    # Here -9 is an amount, so the hints name their columns.
    assert len(prepared(data.assign(change=amounts(-20, 20))).notes) == 3


@pytest.mark.parametrize(
    "cells", [cycle(1, 2, first=[0]), cycle(1, 2, 3, first=[99]), cycle(0, 1, first=[0.5])]
)
def test_a_stray_value_in_the_target_is_named(cells):
    with pytest.raises(ClearsumError, match=r"(?s)row 1, column 'y'.*stray.*--task regression"):
        prepared(table(y=cells))
    assert prepared(table(y=cells), task="regression").target.task == "regression"


@pytest.mark.parametrize("first", [[], ["$750"]])
def test_a_few_sums_of_money_are_no_classes(first):
    target = prepared(table(y=cycle("$500", "$1,000", "$2,000", first=first))).target
    assert (target.task, target.values.max()) == ("regression", 2000)


def test_the_tail_of_a_count_is_no_stray():
    assert prepared(table(y=cycle(0, 0, 1, first=[2] * 12 + [3]))).target.task == "regression"


@pytest.mark.parametrize("word", ["NA", "n/a", "null", "NaN"])
def test_a_label_that_reads_as_missing_is_named(word):
    with pytest.raises(ClearsumError, match=f"'{word}' counts as none"):
        prepared(table(y=cycle(word, "EU")))
    assert f"'{word}' counts as none" in prepared(table(y=cycle(word, "EU", "US"))).notes[0]


def test_a_label_that_is_plainly_a_class_is_kept():
    assert prepared(table(y=cycle("None", "Some"))).target.labels == ("None", "Some")
    data = table(y=cycle("NA", "EU"))
    labels = prepared(data, positive="NA").target.labels
    assert labels == ("EU", "NA")
    assert len(usable_rows(as_frame(data), "y", None, (), [], labels).frame) == ROWS


@pytest.mark.parametrize("threads", [1, 3])
def test_columns_read_side_by_side_hold_what_scoring_would_make_of_them(threads):
    rows = table(
        constant=1,
        text=cycle("1.5", "NA", "-0", "7"),
        row_id=range(ROWS),
        zip=cycle("01234", "05678"),
        region=cycle("north", "NA", "south", first=["east"]),
        months=amounts(0, 60, first=[-9] * 20),
    )
    dataset = prepared(rows, threads=threads)
    assert [each.name for each in dataset.features] == ["x", "text", "zip", "region", "months"]
    assert list(dataset.left_out) == ["constant", "row_id"]
    assert [note.split("'")[1] for note in dataset.notes] == ["zip", "region", "months"]
    encoded = Encoder(dataset.features).encode_frame(as_frame(rows))
    assert dataset.training.values.tobytes() == encoded.tobytes()
