"""Monotone features and joint lattices in the additive model, judged on the exported file."""

import numpy as np
import pandas as pd
import pytest
import torch

from clearsum import ClearsumError
from clearsum.format.model_file import read_model_file
from clearsum_training.engine.layout import Layout
from clearsum_training.shapes.shapes import Shapes
from support import (
    component_names,
    fit_context,
    prepared,
    sample_of,
    train_to,
    trained,
    trained_model,
    uniform_frame,
)

GRADES = ["poor", "fair", "good", "top"]
CONSTRAINTS = {
    "increasing": ["up", "grade"],
    "decreasing": ["down"],
    "order": {"grade": GRADES},
    "special": {"up": [-9], "grade": ["unrated"]},
}
SWEEPS = {"up": np.linspace(-1, 2, 200), "down": np.linspace(2, -1, 200), "grade": GRADES}


def fighting(rows=3000, seed=0):
    """Trends and interactions in the declared directions, with waves that run against them."""
    random = np.random.default_rng(seed)
    up, down, free = random.random((3, rows))
    grade = random.integers(5, size=rows)
    coded, gone = random.random((2, rows)) < 0.15
    y = np.where(
        coded, 4 - 3 * down, 3 * up * (1 - down) + 3 * up * (free > 0.5) + 0.4 * np.sin(20 * up)
    )
    y += np.array([0, 0.8, 0.5, 1.5, -1])[grade] + np.cos(6 * free) + 0.3 * np.sin(25 * down)
    return pd.DataFrame(
        {
            "up": np.where(coded, -9, up),
            "down": np.where(gone, np.nan, down),
            "free": free,
            "grade": np.array([*GRADES, "unrated"])[grade],
            "y": y + random.normal(0, 0.3, rows),
        }
    )


def assert_monotone(model):
    rows = fighting(60, seed=1)
    rows.loc[:5, "free"], rows.loc[6:9, "grade"] = np.nan, "unseen"
    for name, sweep in SWEEPS.items():
        swept = rows.loc[rows.index.repeat(len(sweep))].assign(**{name: np.tile(sweep, len(rows))})
        assert np.diff(model.explain(swept).score.reshape(len(rows), -1)).min() >= -1e-11


def rmse(model):
    fresh = fighting(seed=2)
    return np.sqrt(np.mean((model.predict(fresh) - fresh.y) ** 2))


@pytest.mark.parametrize("hierarchy", ["strong", "weak", "none"])
def test_monotone_with_interactions(tmp_path, device, hierarchy):
    model = train_to(
        tmp_path / "m.onnx", fighting(), **CONSTRAINTS, hierarchy=hierarchy, device=device.type
    )
    assert_monotone(model)
    assert {"up & down", "up & free"} <= set(model.explain(fighting(1)).components)
    assert rmse(model) < 0.62

    # Codes lie outside the order, though -9 is the lowest number and "unrated" the last level.
    usual = {"up": 0.0, "down": 0.5, "free": 0.2, "grade": "poor"}
    score = model.explain([usual, usual | {"up": -9}, usual | {"grade": "unrated"}]).score
    assert score[1] > score[0] + 1.5 and score[2] < score[0] - 0.5


def test_the_sweep_catches_an_unconstrained_model(tmp_path):
    with pytest.raises(AssertionError):
        assert_monotone(train_to(tmp_path / "m.onnx", fighting()))


@pytest.mark.parametrize("joint", [["up", "down", "free"], ["grade", "up", "down", "free"]])
def test_a_joint_lattice_is_one_monotone_component(tmp_path, device, joint):
    model = train_to(
        tmp_path / "m.onnx", fighting(), **CONSTRAINTS, joint=[joint], device=device.type
    )
    components = [each["features"] for each in model.describe()["components"]]
    assert sorted(components[-1]) == sorted(joint)
    assert components[:-1] == [["grade"]] * (len(joint) == 3)
    assert_monotone(model)
    assert rmse(model) < 0.7


def test_a_joint_lattice_learns_what_pairs_cannot(tmp_path):
    x = np.random.default_rng(0).random((3000, 4))
    data = pd.DataFrame(x, columns=list("abcd")).assign(y=8 * (x[:, :3] > 0.5).all(1) + x[:, 3])
    results = [
        trained(data, increasing=["a", "b"], joint=joint) for joint in ([], [["a", "b", "c"]])
    ]
    pairs, joint = (each.metadata.training.held_out["rmse"] for each in results)
    assert joint < 0.8 * pairs


@pytest.mark.parametrize("joint", [[], [["up", "grade", "free"]]])
def test_the_gated_fits_lattices_are_monotone_by_construction(device, joint):
    data = prepared(fighting(800), **CONSTRAINTS, joint=joint)
    components = [(0,), (1,), (2,), (3,), (0, 1), (0, 2), (1, 3), (2, 3), *data.structure.joints]
    layout, context = Layout(data.features, components), fit_context(depth=3)
    sample = sample_of(data, device)
    shapes = Shapes(layout, sample, context)
    torch.manual_seed(0)
    for parameter in shapes.parameters:
        parameter.value.data.normal_(std=3)
    for component, table in zip(components, layout.split(shapes.tables().detach()), strict=True):
        for axis, feature in enumerate(data.features[each] for each in component):
            in_order = table.narrow(axis, 0, feature.axis(len(component)).ordered)
            assert (feature.monotone * in_order.diff(dim=axis)).min() >= -2e-5

    kept = torch.arange(len(components), device=device) % 3 != 0
    before = [
        each for each, stays in zip(layout.split(shapes.tables()), kept, strict=True) if stays
    ]
    shapes.keep(kept)
    torch.testing.assert_close(layout.subset(kept.cpu().numpy()).split(shapes.tables()), before)


def test_a_true_direction_does_not_cost_a_feature_its_place():
    x = np.random.default_rng(0).normal(size=(1000, 8))
    data = pd.DataFrame(x, columns=list("abcdefgh")).assign(
        y=x[:, :7] @ [3, 2, 1, 1, 1, 1, 1] + x[:, 7]
    )
    assert component_names(trained(data, increasing="a", ignore="h", max_components=2)) == [
        "a",
        "b",
    ]


def test_monotone_components_share_the_budget():
    result = trained(fighting(), **CONSTRAINTS, max_components=3)
    assert len(component_names(result)) <= 3


def test_an_opposed_constraint_is_flat_and_named(tmp_path):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(2000, 3)), columns=["wrong", "right", "idle"])
    data["y"] = data.right - data.wrong + random.logistic(size=2000) > 0
    train_to(tmp_path / "m.onnx", data, increasing=["wrong", "right", "idle"])
    metadata = read_model_file(tmp_path / "m.onnx").metadata
    (note,) = metadata.training.notes
    assert "'wrong' is declared increasing" in note
    assert sum(each.importance for each in metadata.components if "wrong" in each.features) < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": "up", "target": "grade"}, "multiclass model cannot be monotone"),
        ({"increasing": "up", "decreasing": "UP"}, "both increasing and decreasing"),
        ({"increasing": "y"}, "both target and increasing"),
        ({"increasing": "up", "ignore": "up"}, "both ignore and increasing"),
        ({"increasing": "upp"}, "did you mean 'up'"),
        ({"increasing": "grade"}, "needs an order"),
        ({"order": {"grade": GRADES}}, "neither increasing nor decreasing"),
        ({"increasing": "grade", "order": {"grade": GRADES}}, "leaves out 'unrated'"),
        ({"increasing": "grade", "order": {"grade": [*GRADES, "Poor"]}}, "given twice"),
        ({"joint": [["up", "down"]]}, "three or four"),
        ({"joint": [["up", "down", "up"]]}, "twice"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ClearsumError, match=message):
        prepared(fighting(200), **options)


def test_true_directions_cost_little_where_the_truth_is_flat(device):
    def truth(rows):
        return 4 * np.maximum(rows.a - 0.4, 0) * np.maximum(rows.b - 0.4, 0)

    random = np.random.default_rng(0)
    data, fresh = (uniform_frame(random, 3000, "ab") for _ in range(2))
    data["y"] = truth(data) + random.normal(0, 0.1, 3000)
    models = (trained_model(data, increasing=each, device=device.type) for each in ([], ["a", "b"]))
    free_error, monotone_error = (np.std(each.predict(fresh) - truth(fresh)) for each in models)
    assert monotone_error <= 1.25 * free_error


@pytest.mark.parametrize("noise", [0.1, 0.5])
def test_true_directions_cost_a_product_little_accuracy(device, noise):
    random = np.random.default_rng(0)
    data, fresh = (uniform_frame(random, 3000, "abcd") for _ in range(2))
    data["y"] = 3 * data.a * data.b + random.normal(0, noise, 3000)
    free, monotone = (
        trained_model(data, increasing=each, device=device.type) for each in ([], ["a", "b"])
    )
    free_error, monotone_error = (
        np.sqrt(np.mean((each.predict(fresh) - 3 * fresh.a * fresh.b) ** 2))
        for each in (free, monotone)
    )
    assert monotone_error <= 1.25 * free_error < 0.2 * noise
    assert set(component_names(monotone)) <= set(component_names(free))
