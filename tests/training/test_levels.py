"""What a trained model makes of many levels, and of levels that it was not trained on."""

import numpy as np
import pandas as pd
import pytest

import clearsum
from clearsum_training.recipe import RECIPE
from support import TASK_OPTIONS, train_to, trained, trained_model

USUAL = {"income": 0.5, "debt": -0.25, "months": 12, "region": "north", "owner": True}


def test_levels_that_training_told_apart_stay_apart(tmp_path):
    random = np.random.default_rng(0)
    answers = random.choice(["yes", "Yes", "no"], 600)
    data = pd.DataFrame(
        {"answer": answers, "y": 5.0 * (answers == "Yes") + random.normal(size=600)}
    )
    result = train_to(tmp_path / "m.onnx", data).explain({"answer": ["yes", "Yes", "YES", "NO"]})
    assert result.score[1] > result.score[0] + 4
    assert [len(flags) for flags in result.flags] == [0, 0, 1, 0]


def test_a_model_can_refuse_what_it_never_saw(tmp_path, frame):
    model = train_to(tmp_path / "m.onnx", frame, **TASK_OPTIONS["binary"], unseen="refuse")
    assert len(model.explain([USUAL | {"region": None}])) == 1
    for change in ({"region": "west"}, {"owner": None}):
        for data in ([USUAL | change], pd.DataFrame([USUAL | change])):
            with pytest.raises(clearsum.InputError, match="training never saw"):
                model.explain(data)


@pytest.mark.parametrize("levels", [100, 5000])
def test_each_level_is_shrunk_by_its_evidence(device, levels):
    random = np.random.default_rng(0)
    counts = np.where(np.arange(levels) < 50, 100, 5)
    effects, shop = random.normal(0, 0.5, levels), np.repeat(np.arange(levels), counts)
    x = random.random(len(shop))
    data = pd.DataFrame({"shop": np.char.add("s", shop.astype(str)), "x": x})
    data["y"] = effects[shop] + 2 * x + random.normal(size=len(shop))
    table = trained_model(data, device=device.type).table("shop").to_pandas().set_index("shop")
    table = table.loc[[f"s{each}" for each in range(levels)]]

    # The effects' variance is a quarter of the noise's, so n rows earn n / (n + 4) of their mean.
    # Inside the Hessian, only a share of that variance is trusted.
    trust = RECIPE.axes.trust_in_levels if levels <= RECIPE.axes.many_levels else 1
    means = (data.y - 2 * x).groupby(shop).mean().to_numpy()
    for count in (5, 100):
        slope = np.polyfit(means[counts == count], table.contribution[counts == count], 1)[0]
        assert slope == pytest.approx(count / (count + 4 / trust), abs=0.08)
    centred = pd.Series(effects - np.average(effects, weights=counts), table.index)
    assert 0.88 < centred.between(table.lower, table.upper).mean() <= 0.99


def test_many_levels_of_noise_get_no_say():
    random = np.random.default_rng(0)
    x, shop = random.random(6000), random.integers(600, size=6000)
    data = pd.DataFrame({"shop": shop, "x": x, "y": random.random(6000) < x})
    components = trained(data, categorical="shop").metadata.components
    assert [each.name for each in components if each.importance > 0.02] == ["x"]
