"""A banded model is steps, and its printed card is exactly its score."""

import csv
import json
from itertools import combinations, groupby, pairwise

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clearsum
from clearsum.core.features import NumericFeature
from clearsum.editing.banding.cutting import cut_line
from clearsum.editing.banding.edges import roundest
from clearsum.exports.csv_tables import write_tables
from clearsum.format.figures import check_figures
from example_models.renew import STORED, with_formulas
from support import as_records, claims_frame, mixed_frame, trained_model

WHY = {"why": "a test"}


@pytest.fixture(scope="module")
def scorecard(binary, frame):
    return clearsum.band(binary, frame)


@pytest.fixture
def card_of(tmp_path_factory):
    def read(model):
        assert not check_figures(model.file).failure
        folder = tmp_path_factory.mktemp("card") / "tables"
        write_tables(model.file, folder)
        (path,) = folder.glob("*.csv")
        with path.open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file)), path

    return read


def is_in_band(rows, row, side, value):
    """The rule in the card's README.txt."""
    listed = [json.loads(each[f"values_{side}"] or "[]") for each in (row, *rows)]
    if any(value in each for each in listed):
        return value in listed[0]
    if isinstance(value, str):
        return row[f"unseen_{side}"] == "true"
    low, high = row[f"from_{side}"], row[f"below_{side}"]
    return bool(low) and float(low) <= value < float(high)


def look_up(card, record):
    """Return the base, and the one row of each component that the record is in."""
    found = [card[0]]
    for _, rows in groupby(card[1:], key=lambda row: row["component"]):
        rows = list(rows)
        names = {n: rows[0].get(f"feature_{n}", "").removeprefix("'") for n in range(1, 5)}
        (row,) = [
            row
            for row in rows
            if all(is_in_band(rows, row, n, record[name]) for n, name in names.items() if name)
        ]
        found.append(row)
    return found


def awkward_records(model, rows):
    """Add the values on both sides of every edge, and those that training never saw."""
    records, random = as_records(rows[:60]), np.random.default_rng(0)
    for feature in model.metadata.features:
        odd = [*feature.knots, -1e9, 1e9] if isinstance(feature, NumericFeature) else ["new"]
        odd = [0, 1] if feature.kind == "boolean" else odd
        records += [records[random.integers(60)] | {feature.name: each} for each in [*odd, None]]
    return records


def assert_points_are_the_cards(model, card, rows):
    records = awkward_records(model, rows)
    result = model.explain(records)
    for place, record in enumerate(records):
        points = {row["component"]: int(row["points"]) for row in look_up(card, record)}
        assert points.pop("(base)") == result.points.base
        assert points == dict(
            zip(result.components, result.points.contributions[place], strict=True)
        )
    at = [model.metadata.policy.score_at(each) for each in result.points.total]
    np.testing.assert_allclose(result.score, at, atol=1e-12, rtol=0)


def test_a_scorecards_whole_points_are_exactly_the_score(scorecard, card_of, fresh):
    card, path = card_of(scorecard)
    assert_points_are_the_cards(scorecard, card, fresh)
    assert {each.name for each in path.parent.iterdir()} == {
        "scorecard.csv",
        "scorecard.xlsx",
        "README.txt",
    }
    assert len(card) - 1 == scorecard.describe()["bands"]


def test_a_cards_rows_and_rates_are_those_of_the_data(scorecard, card_of, frame):
    card, outcomes = card_of(scorecard)[0], {}
    for record in as_records(frame):
        for row in look_up(card, record):
            outcomes.setdefault(id(row), []).append(record["approved"] == "yes")
    for row in card:
        own = outcomes.get(id(row), [])
        assert int(row["rows"]) == len(own)
        assert (
            float(row["outcome_rate"]) == pytest.approx(np.mean(own))
            if own
            else not row["outcome_rate"]
        )


def test_a_tariff_multiplies_out_against_its_base_bands(claims, card_of):
    rows = claims_frame(3000)
    tariff = clearsum.band(claims, rows)
    card, path = card_of(tariff)
    records = awkward_records(tariff, rows)
    by_hand = [
        np.prod([float(row["relativity"]) for row in look_up(card, each)]) * each["years"]
        for each in records
    ]
    np.testing.assert_allclose(by_hand, tariff.predict(records), rtol=1e-12)
    assert path.name == "tariff.csv" and float(card[0]["exposure"]) == pytest.approx(
        rows.years.sum()
    )
    for name in ("age", "area"):
        base = max(
            (row for row in card if row["component"] == name),
            key=lambda row: float(row["exposure"]),
        )
        assert float(base["relativity"]) == 1
    assert tariff.predict(rows).sum() == pytest.approx(rows.claims.sum(), rel=1e-3)


@pytest.mark.parametrize(
    "name", ["mixed/multiclass", "mixed/regression", "joint", "joint_with_levels"]
)
def test_any_other_model_adds_up_from_its_card(name, frame, card_of):
    model = clearsum.load(STORED / f"{name}.onnx")
    rows = with_formulas(frame) if name == "joint" else frame
    banded = clearsum.band(model, rows)
    card, records = card_of(banded)[0], awkward_records(banded, rows)
    columns = [each for each in card[0] if each.startswith("contribution")]
    by_hand = [
        [sum(float(row[key]) for row in look_up(card, each)) for key in columns] for each in records
    ]
    np.testing.assert_allclose(np.squeeze(by_hand), banded.explain(records).score, atol=1e-12)
    smooth, steps = (each.explain(rows).score.ravel() for each in (model, banded))
    assert np.corrcoef(smooth, steps)[0, 1] > 0.93


def test_a_first_format_file_is_banded_too(first_format, card_of):
    rows = claims_frame(1000) if first_format.link == "log" else mixed_frame(1000)
    assert card_of(clearsum.band(first_format, rows))[0][0]["rows"] == "1000"


@pytest.mark.parametrize(("most", "share"), [(8, 0.02), (3, 0.15)])
def test_bands_are_few_round_and_well_filled_with_codes_apart(binary, frame, card_of, most, share):
    card = pd.DataFrame(card_of(clearsum.band(binary, frame, most, share))[0])
    is_main = card.feature_2.eq("") & card.from_1.ne("")
    ranges = card[is_main]
    assert ranges.groupby("component").size().max() == most
    assert ranges.rows.astype(int).min() >= share * len(frame) and ranges.values_1.eq("").all()
    edges = ranges.from_1.astype(float)
    assert all(float(f"{each:.3g}") == each for each in edges)
    assert np.mean([float(f"{each:.2g}") == each for each in edges]) > 0.9
    assert {"code -9", "code -7", "(missing)"} < set(card.band[card.component == "months"])
    cells = card[card.feature_2.ne("")]
    cells = cells[~cells.band.str.contains("unseen|missing") | cells.rows.ne("0")]
    assert 0 < cells.groupby("component").size().max() <= 49
    assert cells[cells.from_1.ne("") | cells.from_2.ne("")].rows.astype(int).min() >= 20


@pytest.fixture(scope="module")
def crossed():
    """Each of two brands costs far more at some ages. No value is missing."""
    random = np.random.default_rng(0)
    age, brand = random.integers(0, 20, 3000), random.choice(["a", "b", "c"], 3000)
    age[:300] = -1
    cost = 8 * ((age < 5) & (brand == "a")) + 5 * (((age < 0) | (age > 14)) & (brand == "c"))
    rows = pd.DataFrame({"age": age, "brand": brand, "cost": cost + random.normal(size=3000)})
    return trained_model(rows, target="cost", special={"age": [-1]}), rows


def test_what_training_never_saw_is_average_in_pairs_too(crossed):
    model, rows = crossed
    banded = clearsum.band(model, rows)
    assert "age & brand" in banded.explain(rows[:1]).components
    for odd in ({"age": None}, {"brand": None}, {"brand": "new"}, {"age": None, "brand": "new"}):
        for usual in ({"age": 1, "brand": "a"}, {"age": 15, "brand": "b"}):
            smooth, steps = (each.predict([usual | odd])[0] for each in (model, banded))
            assert steps == pytest.approx(smooth, abs=0.3), (usual, odd)


def test_a_code_that_the_data_lacks_keeps_its_values_in_pairs(crossed):
    model, rows = crossed
    records = [{"age": -1, "brand": each} for each in "abc"]
    banded = clearsum.band(model, rows[rows.age >= 0])
    np.testing.assert_allclose(banded.predict(records), model.predict(records), atol=1)


def test_a_curve_that_was_monotone_stays_so(binary, frame, sweep):
    promised = clearsum.edit(binary, [{"monotone": "income", "direction": "increasing"} | WHY])
    banded = clearsum.band(promised, frame, max_bands=30, min_share=0)
    assert np.diff(sweep(binary, "months", np.arange(61))).min() >= 0  # It only happens to be.
    for name, values in {"income": np.linspace(-3, 3, 80), "months": np.arange(61)}.items():
        assert np.diff(sweep(banded, name, values)).min() > -1e-12
    assert [each.monotone for each in banded.metadata.features[:3]] == [1, 0, 0]


def test_edits_survive_banding(binary, frame, sweep, card_of):
    changes = [
        {"flatten": "income", "from": 0.333} | WHY,
        {"set": "months", "from": 20, "to": 20, "value": 4} | WHY,
        {"merge": "region", "levels": ["north", "missing"]} | WHY,
    ]
    banded = clearsum.band(clearsum.edit(binary, changes), frame)
    assert np.ptp(sweep(banded, "income", [0.333, 1, 3]), axis=1).max() < 1e-12
    assert np.ptp(sweep(banded, "region", ["north", None]), axis=1).max() < 1e-12
    points = {
        row["band"]: row["points"] for row in card_of(banded)[0] if row["component"] == "months"
    }
    assert int(points["from 20 up to 20"]) == pytest.approx(-4 * 20 / np.log(2), abs=4)


def test_an_edit_to_one_band_leaves_all_other_points(scorecard, card_of, fresh):
    changes = [{"set": "months", "from": 25, "to": 27, "points": 40} | WHY]
    edited = clearsum.edit(scorecard, changes)
    card = card_of(edited)[0]
    assert_points_are_the_cards(edited, card, fresh)
    before, after = (each.explain(fresh).points for each in (scorecard, edited))
    inside, place = fresh.months.between(25, 27), edited.explain([]).components.index("months")
    assert (after.total == before.total)[~inside].all()
    assert (after.contributions[inside, place] == 40).all()
    assert {row["component"] for row in card if not row["rows"]} == {"months"}
    assert all(row["rows"] for row in card_of(clearsum.edit(scorecard, changes, fresh))[0])


@pytest.mark.parametrize(
    "change",
    [
        {"policy": {"points": {"points_to_double": 50}}},
        {"drop": "income & debt"},
        {"flatten": "income", "to": 0},
        {"monotone": "debt", "direction": "increasing"},
        {"merge": "region", "levels": ["east", "south"]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_an_edited_scorecard_is_still_its_card(scorecard, card_of, frame, fresh, change):
    for data in (None, frame):
        edited = clearsum.edit(scorecard, [change | WHY], data)
        assert_points_are_the_cards(edited, card_of(edited)[0], fresh)


def test_equal_points_get_equal_decisions_at_the_cutoff(scorecard, card_of):
    scale = {"base_score": 500, "base_odds": 1, "points_to_double": 3}
    edited = clearsum.edit(scorecard, [{"policy": {"points": scale}} | WHY])
    result = edited.explain(mixed_frame(5000, seed=3))
    assert (result.points.total == 500).sum() > 30
    assert ((result.prediction == "yes") == (result.points.total <= 499)).all()
    assert "at 499 points or fewer" in card_of(edited)[1].with_name("README.txt").read_text()


def test_many_levels_are_grouped_by_their_effect(card_of):
    random = np.random.default_rng(0)
    codes = random.integers(0, 300, 12_000)
    rows = pd.DataFrame({"town": [f"=town\x07{each}" for each in codes]})
    rows["y"] = 3.0 * (codes % 3) + random.normal(size=len(rows))
    card, path = card_of(clearsum.band(trained_model(rows), rows, max_bands=3))
    groups = [json.loads(row["values_1"]) for row in card[1:4]]
    assert [len({int(level[6:]) % 3 for level in each}) for each in groups] == [1, 1, 1]
    book = openpyxl.load_workbook(path.with_suffix(".xlsx"))
    assert book.sheetnames == ["Card", "About", "Levels"] and book["Levels"].max_row == 301
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    assert card[1]["band"].startswith("'=town")


def test_the_workbook_has_the_csv_files_figures(scorecard, card_of):
    card, path = card_of(scorecard)
    sheet = pd.read_excel(path.with_suffix(".xlsx"), "Scorecard")
    assert list(sheet) == ["component", "band", "rows", "share", "outcome_rate", "points"]
    assert sheet.points.tolist() == [int(row["points"]) for row in card]


@pytest.mark.parametrize(
    ("low", "high", "edge"),
    [
        (29, 31, 30),
        (0, 0.013, 0.01),
        (-0.3, 0.2, 0),
        (41, 47, 45),
        (3, 4, 4),
        (-1260, -1190, -1200),
        (0.29, 0.3, 0.3),
        (95, 104, 104),
    ],
)
def test_an_edge_is_the_roundest_number_that_is_no_code(low, high, edge):
    assert (
        roundest(
            low, high, NumericFeature(name="x", knots=(0.5,), pair_knots=(0.5,), special=(100,))
        )
        == edge
    )


@given(st.integers(0, 10**6))
def test_the_cutting_is_the_best_of_all_cuttings(seed):
    random = np.random.default_rng(seed)
    count, most = random.integers(1, 9), random.integers(2, 5)
    weights, rows = random.uniform(0, 9, (count, 2)), random.integers(1, 9, count).astype(float)
    sums, cuts = (
        weights * random.normal(size=(count, 2)),
        random.choice([0, 0.5, np.inf], count - 1),
    )
    forced = (random.random(count - 1) < 0.1) & (cuts == 0)
    fixed = {0, count, *(np.flatnonzero(forced) + 1)}

    def worth(inner):
        bands = list(pairwise([0, *inner, count]))
        is_thin = any(rows[a:b].sum() < 7 and not {a, b} <= fixed for a, b in bands)
        if is_thin or not fixed <= {0, count, *inner} or len(bands) > max(most, len(fixed) - 1):
            return -np.inf
        gains = sum((sums[a:b].sum(0) ** 2 / weights[a:b].sum(0)).sum() for a, b in bands)
        return gains - len(bands) - sum(cuts[each - 1] for each in inner)

    every = (inner for size in range(count) for inner in combinations(range(1, count), size))
    found = np.flatnonzero(np.diff(cut_line(sums, weights, rows, cuts, forced, most, 7))) + 1
    assert worth(found) == pytest.approx(max(map(worth, every)))
