import json
import math

import numpy as np
import pandas as pd
import pytest

import clearsum
from clearsum.core.baseline import Bins, by_level, make_baseline
from clearsum.core.features import CategoricalFeature
from clearsum.review.drift import FEWEST_ROWS, MODERATE, baseline_of, psi
from support import ROOT, mixed_frame, train_to


@pytest.fixture
def drift(cli, model_folder, tmp_path):
    def run(rows):
        rows.to_parquet(tmp_path / "rows.parquet")
        output = cli("drift", model_folder / "binary.onnx", tmp_path / "rows.parquet", "--json")[1]
        return {each["name"] or "score": each for each in json.loads(output)}

    return run


def test_psi_by_hand():
    assert psi([50, 50], [20, 60]) == pytest.approx(-0.25 * math.log(0.5) + 0.25 * math.log(1.5))


def test_the_training_rows_have_no_drift(drift, frame):
    assert {each["psi"] for each in drift(frame).values()} == {0}


def test_only_what_moved_has_drifted(drift):
    rows = mixed_frame(2000, seed=1)
    moved = drift(rows.assign(region="west", months=rows.months.replace(-9, -7)))
    verdicts = {name: each["verdict"] for name, each in moved.items() if name != "score"}
    stable = dict.fromkeys(["income", "debt", "owner"], "stable")
    assert verdicts == {"region": "large", "months": "large", **stable}


def test_a_small_sample_has_a_finite_figure_and_no_verdict(drift, frame):
    for each in drift(frame[:3]).values():
        assert math.isfinite(each["psi"]) and each["verdict"] == "too few rows"


def test_chance_alone_seldom_gives_a_verdict_at_the_smallest_sample():
    samples = np.random.default_rng(0).multinomial(FEWEST_ROWS, [0.1] * 10, 1000)
    assert np.mean([psi([1000] * 10, each) >= MODERATE for each in samples]) < 0.005


def test_a_category_drifts_by_level_and_not_by_chance(cli, tmp_path):
    random = np.random.default_rng(0)

    def rows(count, step=1):
        codes = random.integers(0, 50, count) // step * step
        return pd.DataFrame({"job": [f"job {each}" for each in codes], "y": np.sin(codes)})

    def drift_of(data):
        data.to_parquet(tmp_path / "rows.parquet")
        output = cli("drift", tmp_path / "m.onnx", tmp_path / "rows.parquet", "--json")[1]
        return next(each for each in json.loads(output) if each["name"] == "job")

    train_to(tmp_path / "m.onnx", rows(1000), task="regression")
    assert drift_of(rows(2000, step=5))["verdict"] == "large"
    same = drift_of(rows(FEWEST_ROWS))
    assert same["psi"] > MODERATE and same["verdict"] == "stable"


@pytest.mark.parametrize("levels", [50, 400])
def test_the_bins_of_format_1_are_split_by_level(levels):
    feature = CategoricalFeature(name="x", levels=tuple(map(str, range(levels))), pair_levels=1)
    codes = np.append(np.random.default_rng(0).integers(0, levels, 5000), [np.nan] * 9)
    deciles = Bins(cuts=(-0.5, *np.arange(5, levels, 5) - 0.5)).filled_with(codes)
    shares = np.bincount(feature.axis().locate(codes)[0]) / len(codes)
    wanted = make_baseline([feature], codes[:, None], np.zeros((len(codes), 1)))
    assert by_level(deciles, feature, shares) == wanted.features[0]


def test_a_stored_model_of_format_1_has_a_bin_for_each_level():
    most_bins_gained = 0
    for path in (ROOT / "tests" / "fixtures" / "release-0.1.0").rglob("*.onnx"):
        file = clearsum.load(path).file
        stored, now = file.metadata.baseline.features, baseline_of(file).features
        for feature, old, new in zip(file.metadata.features, stored, now, strict=True):
            assert sum(new.counts) == pytest.approx(sum(old.counts), abs=new.size / 2)
            if isinstance(feature, CategoricalFeature):
                assert new.size == feature.axis().size
                most_bins_gained = max(most_bins_gained, new.size - old.size)
    assert most_bins_gained > 0
