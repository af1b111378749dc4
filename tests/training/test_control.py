"""Validation schemes, components that are kept or forbidden, and what the file records."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clearsum
from clearsum import ClearsumError
from clearsum_training.engine.folds import assign_folds
from clearsum_training.options import Options
from clearsum_training.specification import Validation
from support import TASK_OPTIONS, component_names, mixed_frame, prepared, train_to, trained

OPTIONS = TASK_OPTIONS["regression"]


def folds_of(kind, keys, random):
    shuffle = random.permutation(len(keys))
    return keys[shuffle], *assign_folds(
        Validation(kind, keys), random.random(len(keys)), shuffle, 8, 8
    )


@given(st.integers(0, 2**32))
def test_groups_stay_whole_and_the_latest_rows_are_held_out(seed):
    random = np.random.default_rng(seed)
    groups, folds, held_out = folds_of("group", random.integers(0, 40, 300).astype(float), random)
    assert len(set(zip(groups, folds, held_out, strict=True))) == len(set(groups))
    assert len(set(folds)) == 8 and held_out.any()
    times, folds, held_out = folds_of("time", groups, random)
    assert times[held_out].min() > times[~held_out].max() and len(set(folds[~held_out])) == 8


def test_validation_by_group_sees_through_repeated_customers():
    random = np.random.default_rng(0)
    customers = pd.DataFrame(random.normal(size=(60, 4)), columns=[*"abc", "y"])
    rows = pd.concat([customers.assign(customer=range(60))] * 15)
    by_row = trained(rows, ignore="customer").metadata.training.held_out["r2"]
    by_group = trained(rows, group="customer").metadata.training.held_out["r2"]
    assert by_row > 0.8 and by_group < 0.1


def test_validation_by_time_sees_a_late_change():
    random = np.random.default_rng(0)
    x, day = random.normal(size=800), pd.date_range("2020-01-01", periods=800)
    rows = pd.DataFrame({"x": x, "y": np.where(np.arange(800) < 700, x, -x), "day": day})
    summary = trained(rows.sample(frac=1, random_state=0), time="day").metadata.training
    assert (summary.validation, summary.held_out_rows) == ("time", 100)
    assert summary.held_out["r2"] < -1


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%d.%m.%Y %H:%M", "%Y%m%d"]
)
def test_dates_keep_their_order_however_they_are_written(frame, form):
    days = pd.date_range("2020-01-01", periods=len(frame)).strftime(form)
    assert (
        np.diff(prepared(frame.assign(day=days), **OPTIONS, time="day").validation.keys) > 0
    ).all()


@pytest.mark.parametrize(
    "form", ["{0.month:02}.{0.year}", "{0.month}/{0.year}", "{0.year}.{0.month}"]
)
def test_months_are_not_read_as_decimals(frame, form):
    months = list(map(form.format, pd.date_range("2020-01-01", periods=len(frame))))
    keys = prepared(frame.assign(month=months), **OPTIONS, time="month").validation.keys
    assert (np.diff(keys) >= 0).all() and len(set(keys)) == 50


def test_dates_that_could_be_read_two_ways_are_refused(frame):
    days = [f"{row % 12 + 1}/{row % 11 + 1}/2020" for row in range(len(frame))]
    with pytest.raises(ClearsumError, match="more than one order"):
        prepared(frame.assign(day=days), **OPTIONS, time="day")


def test_a_validation_file_gives_the_exported_models_metric(cli, frame, tmp_path):
    other, path = mixed_frame(300, seed=1), tmp_path / "m.onnx"
    frame.to_csv(tmp_path / "train.csv", index=False)
    other.to_parquet(tmp_path / "other.parquet")
    flags = ["--target=amount", "--ignore=grade", "--ignore=approved", "--out", path]
    cli("train", tmp_path / "train.csv", *flags, "--validation", tmp_path / "other.parquet")
    model = clearsum.load(path)
    rmse = np.sqrt(np.mean((model.predict(other) - other.amount) ** 2))
    assert model.describe()["training"]["held_out"]["rmse"] == pytest.approx(rmse)


@pytest.mark.parametrize(("hierarchy", "mains"), [("strong", 2), ("weak", 1), ("none", 0)])
def test_a_kept_pair_of_noise_stays_within_the_budget(frame, hierarchy, mains):
    noise = np.random.default_rng(1).normal(size=(2, len(frame)))
    options = {"keep": [["a", "b"]], "hierarchy": hierarchy, "max_components": 4}
    names = component_names(trained(frame.assign(a=noise[0], b=noise[1]), **OPTIONS, **options))
    assert "a & b" in names and len(names) == 4 and len({"a", "b"} & set(names)) == mains


def test_forbidden_pairs_and_unpaired_features(frame):
    assert "income & debt" in component_names(trained(frame, **OPTIONS))
    options = OPTIONS | {"penalty": 0}
    assert "income & debt" not in component_names(
        trained(frame, **options, forbidden_pairs=["debt", "income"])
    )
    names = component_names(trained(frame, **options, unpaired="income"))
    assert [each for each in names if "income" in each] == ["income"] and len(names) > 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": [["income", "debt"]], "unpaired": "debt"}, "both kept and forbidden"),
        ({"keep": [["income", "debt"]], "max_components": 2}, "no room for the 3"),
        ({"keep": "incme"}, "did you mean 'income'"),
        ({"forbidden_pairs": [["income"]]}, "is not a pair"),
        ({"group": "owner"}, "needs 16 groups"),
        ({"group": "owner", "time": "debt"}, "exclude each other"),
    ],
)
def test_contradictions_are_refused(frame, options, message):
    with pytest.raises(ClearsumError, match=message):
        prepared(frame, **OPTIONS, **options)


def test_the_recorded_options_and_data_make_the_same_file(frame, tmp_path):
    first = train_to(tmp_path / "first.onnx", frame[:300], **OPTIONS, keep="owner", seed=3)
    recorded = first.describe()["training"]
    assert set(recorded["options"]) == set(Options.model_fields)
    assert train_to(tmp_path / "again.onnx", frame[:300], **recorded["options"]).id == first.id
    assert prepared(frame[:300], **OPTIONS).fingerprint() == recorded["data_sha256"]
    assert prepared(frame[:299], **OPTIONS).fingerprint() != recorded["data_sha256"]
