"""How columns and targets are understood."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from clearsum import ClearsumError
from clearsum.cells.frame import as_frame
from clearsum.scoring.encoding import Encoder
from clearsum_training.options import make_options, read_config
from support import prepared, train_to

ROWS = 200


def table(**columns):
    random = np.random.default_rng(0)
    return pd.DataFrame({"x": random.normal(size=ROWS), "y": random.normal(size=ROWS), **columns})


def cycle(*cells):
    return [cells[row % len(cells)] for row in range(ROWS)]


@pytest.mark.parametrize(
    ("cells", "why"),
    [
        (cycle(3), "constant"),
        (cycle("same"), "constant"),
        (cycle(None), "every value is missing"),
        (cycle(np.nan), "every value is missing"),
        (range(ROWS), "row id"),
        ([f"C-{row:05}" for row in range(ROWS)], "id or free text"),
        ([f"called about bill {row}, very cross" for row in range(ROWS)], "id or free text"),
        (pd.date_range("2020-01-01", periods=ROWS), "dates"),
        (cycle("2020-01-31", "2021-02-28"), "dates"),
        (cycle("31/01/2020", "28/02/2021"), "dates"),
        (cycle("3 Jan 2020", "4 Feb 2021"), "dates"),
        (pd.Series(cycle([1], [2, 3]), dtype=pd.ArrowDtype(pa.list_(pa.int8()))), "type list"),
    ],
)
def test_a_column_that_cannot_serve_is_left_out_with_a_note(cells, why):
    data = prepared(table(odd=cells))
    assert [feature.name for feature in data.features] == ["x"]
    assert why in data.left_out["odd"]


@pytest.mark.parametrize("odd", ["abc", "1,200", "12%", "$5", "inf"])
def test_one_odd_cell_does_not_turn_numbers_into_levels(odd):
    cells = [str(row % 17) for row in range(ROWS)]
    cells[41] = odd
    with pytest.raises(ClearsumError, match="row 42, column 'count'"):
        prepared(table(count=cells))
    assert prepared(table(count=cells), categorical="count").features[1].kind == "categorical"


def test_rare_levels_share_a_slot_and_pairs_stay_small(tmp_path):
    random = np.random.default_rng(0)
    codes = random.zipf(1.2, 20_000) % 3000
    data = pd.DataFrame(
        {"shop": [f"s{code}" for code in codes], "y": (codes == 1) + random.normal(size=len(codes))}
    )
    (feature,) = prepared(data).features
    assert len(feature.levels) == (np.bincount(codes) >= 5).sum() > 250
    assert feature.axis(2).size < 40
    result = train_to(tmp_path / "m.onnx", data).explain({"shop": [*feature.rare[:2], "s1"]})
    assert result.score[0] == result.score[1] < result.score[2] - 0.8
    assert result.flags == [[], [], []]


@pytest.mark.parametrize(("levels", "rare"), [(5000, 0), (20_000, 0), (20_003, 3)])
def test_thousands_of_levels_get_slots_up_to_the_limit(levels, rare):
    codes = np.concatenate([np.arange(levels).repeat(5), np.arange(rare, levels)])
    dataset = prepared(pd.DataFrame({"shop": [f"s{code}" for code in codes], "y": codes % 2}))
    (feature,) = dataset.features
    assert len(feature.levels) == levels - rare
    assert feature.rare == tuple(f"s{code}" for code in range(rare))
    assert len(np.unique(dataset.training.values)) == levels - rare + bool(rare)
    assert any("the 3 least common count as rare" in note for note in dataset.notes) == bool(rare)


def test_levels_below_the_threshold_are_rare():
    cells = ["a"] * 190 + ["b"] * 6 + ["c"] * 4
    assert prepared(table(kind=cells)).features[1].rare == ("c",)
    assert prepared(table(kind=cells), min_level_rows=7).features[1].rare == ("b", "c")


@pytest.mark.parametrize(
    ("cells", "options", "task", "labels"),
    [
        (cycle("good", "Bad"), {}, "binary", ("Bad", "good")),
        (cycle("good", "Bad"), {"positive": "bad"}, "binary", ("good", "Bad")),
        (cycle(True, False), {}, "binary", (False, True)),
        (cycle("10", "9", "2"), {}, "multiclass", (2, 9, 10)),
        (cycle(1, 2, 3), {"task": "regression"}, "regression", ()),
        (cycle(*range(30)), {}, "regression", ()),
    ],
)
def test_tasks_and_labels(cells, options, task, labels):
    target = prepared(table(y=cells), **options).target
    assert (target.task, target.labels) == (task, labels)


def test_rows_without_a_target_or_a_weight_are_counted():
    data = prepared(table(y=cycle("a", "b", "a", None), w=[0] + [1] * (ROWS - 1)), weight="w")
    assert len(data.training.values) == 149
    assert "dropped 50 of 200 rows, which have no target: row 4, 8" in data.notes[0]
    assert "weight of 0: row 1" in data.notes[1]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (table(y=cycle("a")), {}, "one class only"),
        (table(y=cycle(1.5)), {"task": "regression"}, "one value only"),
        (table(y=cycle("Yes", "yes", "no")), {}, "spells one class as"),
        (table(y=["typo", *cycle("a", "b")[1:]]), {}, "row 1, column 'y'.*fewer than 3"),
        (table(y=cycle("a", "b")), {"positive": "c"}, "neither 'a' nor 'b'"),
        (table(y=cycle("a", "b", "c")), {"task": "binary"}, "3 classes"),
        (table(y=cycle(1.5, 2.5, np.inf)), {}, "row 3, column 'y': infinity"),
        (table(w=cycle(1, -1)), {"weight": "w"}, "row 2, column 'w'.*0 or more"),
        (table(w=cycle(1, None)), {"weight": "w"}, "row 2, column 'w'"),
        (table(w=1e6)[:10], {"weight": "w"}, "40 or more usable rows, whatever their weights"),
        (table(w=[1e9] + [1] * 199), {"weight": "w"}, "so uneven"),
        (table(), {"ignore": "x"}, "no column can serve"),
        (table(income=cycle(1, 2)), {"ignore": "incom"}, "did you mean 'income'"),
        (table(), {"special": {"x": ["none"]}}, "is not a number"),
        (table(), {"weight": "y"}, "both target and weight"),
        (table(**{"a": cycle(1, 2), "x & a": cycle(1, 3)}), {}, "could be named 'x & a'"),
        (
            table(**dict.fromkeys(["a & b", "a", "b & c", "c"], cycle(1, 2))),
            {},
            "named 'a & b & c'",
        ),
        (table(), {"weight": ""}, "option weight"),
        (table(y=cycle(1e200, 2.5, 3.5)), {}, "beyond"),
        (table(), {"max_component": 3}, "did you mean 'max_components'"),
        (table(), {"bags": 1}, "option bags"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(ClearsumError, match=message):
        prepared(data, **options)


def test_special_codes_that_look_like_something_else(tmp_path):
    data = table(grade=cycle("a", "b", "NA"), late=np.float32(cycle(1, 2, 5, -999.9)))
    data["y"] += 5 * (data.grade == "NA") + 5 * (data.late < 0)
    model = train_to(tmp_path / "m.onnx", data, special={"grade": "NA", "late": -999.9})
    assert model.explain(data).flags[11] == [
        {"feature": each, "kind": "special"} for each in ("grade", "late")
    ]


def test_columns_that_share_a_name_can_be_ignored():
    data = table(a=cycle(1, 2), b=cycle(1, 3)).rename(columns={"b": "a"})
    assert [feature.name for feature in prepared(data, ignore="a").features] == ["x"]


def test_a_config_keeps_labels_as_they_are_typed(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("target: y\npositive: no\nmax-components: 7\nspecial:\n  x: [-9, 010]\n")
    options = make_options(read_config(path))
    assert (options.positive, options.max_components) == ("no", 7)
    assert options.special == {"x": ("-9", "010")}
    path.write_text("target: y\ntarget: z\n")
    with pytest.raises(ClearsumError, match="given twice"):
        read_config(path)


def test_a_feature_does_not_borrow_its_namesakes_column(frame):
    encoder = Encoder(
        prepared(pd.DataFrame({"B": frame.income, "b": frame.debt, "y": frame.amount})).features
    )
    with pytest.raises(ClearsumError, match=r"'b'.* absent"):
        encoder.encode_records([{"B": 1.5}])
    with pytest.raises(ClearsumError, match=r"'b'.* not in the data"):
        encoder.encode_frame(as_frame({"B": [1.5]}))


def test_smooth_features_are_found_by_name_and_may_be_left_out():
    data = table(constant=[1] * 200, Age=np.arange(200) % 50)
    dataset = prepared(data, smooth=["age", "constant"])
    assert [dataset.features[each].name for each in dataset.structure.smooth] == ["Age"]
    assert prepared(data).structure.smooth == frozenset()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smooth": "agee"}, "did you mean 'age'"),
        ({"smooth": "y"}, "both target and smooth"),
        ({"detail": "off"}, "'auto' or 'none'"),
    ],
)
def test_bad_options_for_detail_are_refused(options, message):
    with pytest.raises(ClearsumError, match=message):
        prepared(table(age=np.arange(200) % 50), **options)
