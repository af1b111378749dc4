"""An edit still holds after whatever comes next: another edit, banding or a refit."""

import numpy as np
import openpyxl
import pytest

import clearsum
from clearsum import ClearsumError
from clearsum.exports.csv_tables import write_tables
from clearsum.format.finishing import seal
from clearsum_training import refit
from example_models.renew import STORED
from support import ROOT, claims_frame


def edit(model, *changes):
    return clearsum.edit(model, [each | {"why": "a test"} for each in changes])


def assert_flat(scores):
    assert np.ptp(scores, axis=1).max() < 1e-9


@pytest.fixture(scope="module")
def steeper(fresh):
    north = fresh.region == "north"
    return fresh.assign(amount=fresh.amount + fresh.months.clip(0) / 10 + 2 * north)


def test_overlapping_ranges_with_one_value_stay_one_in_a_refit(regression, steeper, sweep):
    first = {"flatten": "months", "from": 10, "to": 40}
    edited = edit(regression, first, {"flatten": "months", "from": 30})
    assert_flat(sweep(refit(edited, steeper), "months", [10, 20, 35, 59]))


def test_a_later_range_takes_its_part_of_an_earlier_one(regression, frame, steeper, sweep):
    edited = edit(
        regression,
        {"set": "months", "from": 10, "to": 30, "value": 2},
        {"flatten": "months", "from": 20, "to": 55, "at": "to"},
    )
    values = [10, 19.9, 20, 55]
    steps = np.diff(sweep(edited, "months", values))
    banded = clearsum.band(edited, frame)
    np.testing.assert_allclose(np.diff(sweep(banded, "months", values)), steps, atol=0.05)
    moved = np.diff(sweep(refit(edited, steeper), "months", values)) - steps
    assert np.abs(moved[:, [0, 2]]).max() < 1e-9 and moved[:, 1].min() > 0.5


def test_banding_keeps_a_set_value_that_has_no_rows_and_no_main_effect(frame, sweep):
    model = clearsum.load(STORED / "joint_with_levels.onnx")
    edited = edit(model, {"set": "region", "levels": ["south", "(unseen)"], "value": 3})
    assert_flat(sweep(clearsum.band(edited, frame), "region", ["south", "west"]))


def test_a_merged_level_brings_its_earlier_partners(regression, steeper, sweep):
    edited = edit(
        regression,
        {"merge": "region", "levels": ["north", "south"]},
        {"merge": "region", "levels": ["south", "east"]},
    )
    assert edited.metadata.history[-1].changes[1].text == "merged region at north, south, east"
    for model in (edited, refit(edited, steeper)):
        assert_flat(sweep(model, "region", ["north", "south", "east"]))


def test_making_a_curve_monotone_keeps_a_value_that_was_set(regression, sweep):
    edited = edit(regression, {"set": "months", "from": 40, "to": 42, "value": -0.5})
    mended = edit(edited, {"monotone": "months", "direction": "increasing"})
    np.testing.assert_allclose(*(sweep(each, "months", [41]) for each in (edited, mended)))


@pytest.mark.parametrize("name", ["income", "debt"])
def test_a_card_with_pairs_is_made_monotone(regression, frame, sweep, name):
    card = clearsum.band(regression, frame)
    edited = edit(card, {"monotone": name, "direction": "increasing"})
    assert np.diff(sweep(edited, name, np.linspace(-3, 3, 25))).min() > -1e-9


def test_below_names_exactly_one_band_of_a_card(binary, frame, sweep):
    card = clearsum.band(binary, frame)
    low, high = card.metadata.features[2].knots[2:5:2]
    edited = edit(card, {"set": "months", "from": low, "below": high, "points": 77})
    assert edited.metadata.card.bands == card.metadata.card.bands
    assert edited.metadata.card.data == card.metadata.card.data
    old, new = (each.metadata.card.points["months"] for each in (card, edited))
    assert new == (old[0], 77, *old[2:])
    assert f"from {low:g} to under {high:g} to" in edited.metadata.history[-1].changes[0].text


def test_the_policy_forgets_a_dropped_feature(binary):
    policy = {
        "wording": {"owner": "Not an owner", "place": "Where you live"},
        "groups": {"place": ["region"], "record": ["months", "debt"]},
        "code_wording": {-9: "No record"},
        "actions": {"owner": {"move": "up"}, "debt": {"move": "down"}},
    }
    drops = ({"drop": each} for each in ("owner", "region", "months"))
    left = edit(binary, {"policy": policy}, *drops).metadata.policy
    assert (left.wording, left.code_wording, left.groups) == ({}, {}, {"record": ("debt",)})
    assert list(left.actions) == ["debt"]


def test_a_model_that_refuses_the_unseen_scores_a_gap_once_it_is_set(binary, frame, tmp_path):
    metadata = binary.metadata.model_copy(update={"unseen": "refuse"})
    strict = clearsum.Model(seal(binary.file.formula, metadata), "strict")
    gaps = frame[:3].assign(months=np.nan)
    with pytest.raises(ClearsumError):
        strict.predict(gaps)
    edited = edit(strict, {"set": "months", "levels": "(missing)", "value": 1})
    assert len(edited.predict(gaps)) == 3
    with pytest.raises(ClearsumError, match=r"change 1 .* refuses unseen levels"):
        edit(strict, {"set": "region", "levels": "(unseen)", "value": 1})
    write_tables(clearsum.band(edited, frame).file, tmp_path / "card")
    assert "unseen level, or with a missing value of owner\n" in (
        tmp_path / "card/README.txt"
    ).read_text("utf-8")


@pytest.mark.parametrize("unit", [1e-6, 365, 1e6])
def test_a_refit_follows_an_exposure_in_another_unit_and_says_so(claims, unit):
    rows = claims_frame(3000, seed=5)
    rows["years"] *= unit
    rows["claims"] *= 1 + (rows.area == "town")
    new = refit(claims, rows)
    for _, own in rows.groupby("area"):
        assert new.predict(own).sum() == pytest.approx(own.claims.sum(), rel=0.05)
    assert "check the unit of 'claims' and 'years'" in new.metadata.history[-1].notes[0]


def test_a_tweedie_model_keeps_its_total_when_it_is_refitted_and_banded():
    model = clearsum.load(ROOT / "tests/fixtures/release-0.1.0/tweedie.onnx")
    random = np.random.default_rng(0)
    rows = {
        "balance": random.lognormal(6, 2, 1500),
        "trade": random.choice(model.metadata.features[1].levels, 1500),
        "owner": random.random(1500) < 0.4,
        "years": random.uniform(0.1, 1, 1500),
    }
    rows["paid"] = model.predict(rows) * random.gamma(0.5, 2, 1500) * (1 + rows["owner"])
    new = refit(model, rows)
    for each in (new, clearsum.band(new, rows)):
        assert each.predict(rows).sum() == pytest.approx(rows["paid"].sum(), rel=1e-6)


def test_a_refit_follows_a_far_level_and_refuses_a_far_smaller_unit(regression, fresh):
    rows = fresh.assign(amount=fresh.amount + 1e5)
    assert abs((refit(regression, rows).predict(rows) - rows.amount).mean()) < 0.05
    with pytest.raises(ClearsumError, match=r"times as much as 'amount' .* old unit"):
        refit(regression, fresh.assign(amount=fresh.amount / 1000))


@pytest.mark.parametrize("unit", [1, 1000, 0.001])
def test_a_feature_in_another_unit_gets_a_note(regression, fresh, unit):
    rows = fresh.assign(months=fresh.months.where(fresh.months < 0, fresh.months * unit))
    notes = refit(regression, rows).metadata.history[-1].notes
    assert ["'months' has very different" in each for each in notes] == [True] * (unit != 1)


def test_a_refit_learns_gaps_that_the_old_rows_lacked(regression, fresh):
    gone = np.arange(len(fresh)) < 600
    rows = fresh.assign(months=fresh.months.mask(gone), amount=fresh.amount + 4 * gone)
    new = refit(regression, rows)
    assert abs((new.predict(rows) - rows.amount)[gone].mean()) < 0.2
    assert new.metadata.features[2].missing_seen


def test_a_small_base_rate_is_printed_with_its_digits(claims, tmp_path):
    rows = claims_frame(3000, seed=5)
    rows["years"] *= 1e5
    write_tables(clearsum.band(refit(claims, rows), rows).file, tmp_path / "card")
    base = openpyxl.load_workbook(tmp_path / "card/tariff.xlsx").worksheets[0][2][-1]
    decimals = len(base.number_format.partition(".")[2])
    assert round(base.value, decimals) == pytest.approx(base.value, rel=1e-3)
