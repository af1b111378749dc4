"""The public layers."""

import re
from itertools import product

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from clearsum_training.layers import Calibration, HierarchicalLattice
from clearsum_training.layers.interpolation import multilinear, simplex
from clearsum_training.layers.placement import Placement
from support import ROOT

SIZES = st.lists(st.integers(2, 5), min_size=1, max_size=3)
INTERPOLATIONS = pytest.mark.parametrize("interpolation", ["multilinear", "simplex"])


def scrambled(module, spread):
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=spread)
    return module


def plain_placement(placement, logits, sizes):
    """The paper's rule, one vertex at a time, against every vertex placed before it."""
    vertices = np.array(list(product(*map(range, sizes))))
    values = {}
    for vertex, offset in zip(placement.order.tolist(), placement.even_logits, strict=True):
        below = [
            value for other, value in values.items() if (vertices[other] <= vertices[vertex]).all()
        ]
        above = [
            value for other, value in values.items() if (vertices[other] >= vertices[vertex]).all()
        ]
        lower = torch.stack(below).amax(0) if below else 0
        upper = torch.stack(above).amin(0) if above else 1
        values[vertex] = lower + torch.sigmoid(logits[vertex] + offset) * (upper - lower)
    return torch.stack([values[vertex] for vertex in range(len(vertices))])


@given(SIZES, st.integers(0, 1000))
def test_placement_equals_the_plain_rule(sizes, seed):
    torch.manual_seed(seed)
    placement = Placement(sizes).double()
    logits = torch.randn(int(np.prod(sizes)), 3, dtype=torch.double, requires_grad=True)
    results = placement(logits), plain_placement(placement, logits, sizes)
    torch.testing.assert_close(*results)
    incoming = torch.randn_like(logits)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits, incoming) for each in results))


def test_a_deep_lattice_starts_even():
    values = Placement([100])(torch.zeros(100, 1))[:, 0]
    torch.testing.assert_close(values, torch.arange(1, 101) / 101)


def test_the_appendixs_worked_example():
    weights = multilinear(torch.eye(4), torch.tensor([[0.3, 0.6]] * 4), [2, 2])
    expected = [(1 - 0.3) * (1 - 0.6), (1 - 0.3) * 0.6, 0.3 * (1 - 0.6), 0.3 * 0.6]
    assert weights.tolist() == pytest.approx(expected)


def test_simplex_interpolation_uses_the_corners_along_the_sorted_path():
    weights = simplex(torch.eye(4), torch.tensor([[0.3, 0.6]] * 4), [2, 2])
    assert weights.tolist() == pytest.approx([0.4, 0.3, 0, 0.3])


@pytest.mark.parametrize("interpolate", [multilinear, simplex])
@given(sizes=SIZES)
def test_interpolation_reproduces_a_plane_and_its_slope(interpolate, sizes):
    torch.manual_seed(0)
    vertices = torch.tensor(list(product(*map(range, sizes))), dtype=torch.double)
    between = torch.rand(20, len(sizes)) * (torch.tensor(sizes) - 1)
    positions = torch.cat([vertices, between]).requires_grad_()
    slopes = torch.randn(len(sizes), dtype=torch.double)
    result = interpolate((vertices @ slopes).expand(len(positions), -1), positions, sizes)
    torch.testing.assert_close(result, positions @ slopes)
    (gradient,) = torch.autograd.grad(result.sum(), positions)
    torch.testing.assert_close(gradient, slopes.expand_as(positions))


@INTERPOLATIONS
@pytest.mark.parametrize("spread", [0.3, 30])
@pytest.mark.parametrize("inputs", [3, 5])
def test_any_parameters_are_monotone(device, interpolation, spread, inputs):
    torch.manual_seed(0)
    monotone = {0: 1, 1: -1, 2: 1}
    lattice = HierarchicalLattice(
        inputs, monotone, {0: 2, 1: 5, 2: 3}, width=8, interpolation=interpolation
    )
    model = nn.Sequential(Calibration.uniform(inputs, 7, monotone=monotone), lattice)
    model = scrambled(model, spread).double().to(device)
    for column, direction in monotone.items():
        sweeps = torch.rand(100, 1, inputs, dtype=torch.double).repeat(1, 60, 1)
        sweeps[:, :, column] = torch.linspace(-0.2, 1.2, 60)
        result = model(sweeps.to(device))[..., 0]
        assert (direction * result.diff()).min() >= -1e-12
        assert 0 - 1e-12 <= result.min() < result.max() <= 1 + 1e-12


@INTERPOLATIONS
def test_a_plain_optimiser_fits_what_is_monotone_and_only_that(device, interpolation):
    torch.manual_seed(0)
    x = torch.rand(400, 2, device=device)
    wave = 0.2 * torch.sin(5 * x[:, 1:]) + 0.25
    errors = []
    for direction in (1, -1):
        model = HierarchicalLattice(2, {0: direction}, 4, width=32, interpolation=interpolation).to(
            device
        )
        optimiser = torch.optim.Adam(model.parameters(), 0.02)
        for _ in range(200):
            optimiser.zero_grad()
            loss = nn.functional.mse_loss(model(x), 0.5 * x[:, :1] ** 2 + wave)
            loss.backward()
            optimiser.step()
        errors.append(loss.item() ** 0.5)
    assert errors[0] < 0.02 and errors[1] > 0.1


def test_the_users_own_auxiliary_network_gets_the_free_columns():
    own = nn.Linear(2, 6)
    seen = []
    own.register_forward_pre_hook(lambda _, arguments: seen.extend(arguments))
    x = torch.rand(5, 4)
    HierarchicalLattice(4, {1: 1, 2: -1}, {1: 2, 2: 3}, auxiliary=own)(x).sum().backward()
    assert torch.equal(seen[0], x[:, [0, 3]])
    assert own.weight.grad.abs().sum() > 0


@INTERPOLATIONS
def test_nan_stays_nan(interpolation):
    result = HierarchicalLattice(2, {0: 1}, interpolation=interpolation)(
        torch.tensor([[np.nan, 0], [0, 0]])
    )
    assert result.isnan()[:, 0].tolist() == [True, False]


def test_quantile_calibration_starts_as_ranks_and_survives_ties():
    data = np.column_stack([np.arange(101.0) ** 3, np.arange(101) // 60, np.zeros(101)])
    layer = Calibration.from_quantiles(data, 11, monotone=[0, 1, 2])
    result = layer(torch.tensor([[-5.0, 0, 0], [30**3, 0.5, 0], [1e9, 1, 7]]))
    torch.testing.assert_close(result, torch.tensor([[0, 0, 0], [0.3, 0.5, 0], [1, 1, 0]]))


def test_a_free_calibration_can_turn_back():
    torch.manual_seed(0)
    result = scrambled(Calibration.uniform(1, 10), 3)(torch.linspace(0, 1, 50)[:, None]).diff(dim=0)
    assert result.min() < 0 < result.max()


@INTERPOLATIONS
@pytest.mark.parametrize("inputs", [2, 4])
def test_torch_onnx_exports_the_layers(tmp_path, interpolation, inputs):
    torch.manual_seed(0)
    monotone = {0: 1, 1: -1}
    lattice = HierarchicalLattice(inputs, monotone, 3, width=8, interpolation=interpolation)
    model = scrambled(
        nn.Sequential(Calibration.uniform(inputs, 9, monotone=monotone), lattice), 0.5
    ).eval()
    path = tmp_path / "layers.onnx"
    torch.onnx.export(
        model, (torch.rand(4, inputs),), path, input_names=["x"], dynamic_shapes=({0: "rows"},)
    )
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for rows in (1, 33):
        x = torch.rand(rows, inputs)
        np.testing.assert_allclose(
            session.run(None, {"x": x.numpy()})[0], model(x).detach(), atol=1e-5
        )


def test_the_manuals_wide_model_learns():
    torch.manual_seed(0)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/layers.md").read_text(), re.S)
    exec(example, names := {})
    assert names["loss"] < 0.1 * names["y"].var()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: HierarchicalLattice(40, dict.fromkeys(range(40), 1)), "limit is 4,096"),
        (lambda: HierarchicalLattice(2, {}), "one or more columns"),
        (lambda: HierarchicalLattice(2, {2: 1}), "from 0 to 1"),
        (lambda: HierarchicalLattice(2, {0: 0}), "direction"),
        (lambda: HierarchicalLattice(2, {0: 1}, 1), "2 or more"),
        (lambda: HierarchicalLattice(2, {0: 1})(torch.zeros(4, 3)), "expected 2 columns"),
        (
            lambda: HierarchicalLattice(2, {0: 1}, auxiliary=nn.Linear(1, 5))(torch.zeros(4, 2)),
            "rows, 2",
        ),
        (lambda: Calibration([[0, np.inf]]), "finite"),
        (lambda: Calibration.uniform(2, monotone=[2]), "from 0 to 1"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()
