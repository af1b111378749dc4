from dataclasses import replace

import numpy as np
import pytest

from clearsum.format import model_file
from clearsum_training.export import ExportError, export
from clearsum_training.training import TrainedModel
from support import metadata_for, random_model


def test_a_graph_that_differs_from_the_trainer_never_replaces_a_model(tmp_path, monkeypatch):
    model = random_model(np.random.default_rng(0))
    path = tmp_path / "model.onnx"
    export(TrainedModel(model, metadata_for(model)), path)
    before = path.read_bytes()

    wrong = [table.copy() for table in model.tables]
    wrong[1][-1] += 1e-9  # The slot for missing values.
    build = model_file.build_graph
    monkeypatch.setattr(
        model_file, "build_graph", lambda _, *rest: build(replace(model, tables=wrong), *rest)
    )
    with pytest.raises(ExportError, match="in 'x1'"):
        export(TrainedModel(model, metadata_for(model)), path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
