"""What a trained model makes of levels that differ from those it was trained on."""

import numpy as np
import pandas as pd
import pytest

import clearsum
from support import TASK_OPTIONS, train_to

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
