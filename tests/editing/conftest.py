import numpy as np
import pytest

import clearsum
from example_models.renew import STORED
from support import ROOT, mixed_frame


@pytest.fixture(scope="session")
def binary():
    return clearsum.load(STORED / "mixed/binary.onnx")


@pytest.fixture(scope="session")
def regression():
    return clearsum.load(STORED / "mixed/regression.onnx")


@pytest.fixture(scope="session")
def multiclass():
    return clearsum.load(STORED / "mixed/multiclass.onnx")


@pytest.fixture(scope="session")
def claims():
    return clearsum.load(STORED / "claims.onnx")


@pytest.fixture(scope="session")
def fresh():
    return mixed_frame(3000, seed=7)


@pytest.fixture(params=["binary", "multiclass", "regression", "poisson"])
def first_format(request):
    return clearsum.load(ROOT / f"tests/fixtures/format-1/{request.param}.onnx")


@pytest.fixture
def sweep(fresh):
    """Return the scores of some rows as one feature takes each value: [rows, values, ...]."""

    def scores(model, name, values, rows=fresh[:150]):
        return np.stack([model.explain(rows.assign(**{name: each})).score for each in values], 1)

    return scores
