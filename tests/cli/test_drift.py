import json
import math

import numpy as np
import pytest

from clearsum.review.drift import FEWEST_ROWS, MODERATE, psi
from support import mixed_frame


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
