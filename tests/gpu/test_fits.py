"""Every kind of fit, on the GPU's paths, against the same fit on the CPU."""

import numpy as np
import pytest
import torch

from clearsum_training import running
from clearsum_training.kernels.gpu_paths import GpuPaths
from clearsum_training.layers import Calibration, HierarchicalLattice
from clearsum_training.losses import scaled
from clearsum_training.specification import Structure, Validation
from core_fits import assert_alike, fitted, planted, quick_recipe

ROWS = np.arange(800.0)
# With a file for validation no rows are held out, so a fit takes half as long.
ONCE = {"validation": Validation("file")}
# Each has the arguments of `planted`, and those of `fitted`.
KINDS = {
    "regression in groups": (
        {"task": "regression", "validation": Validation("group", ROWS // 2)},
        {},
    ),
    "binary with offsets": ({"task": "binary", "offsets": np.sin(ROWS) / 4, **ONCE}, {}),
    "classes on a subset": ({"task": "multiclass"}, {"recipe": quick_recipe(search_scores=1800)}),
    "poisson over time": (
        {"task": "poisson", "validation": Validation("time", ROWS)},
        {"hierarchy": "weak", "candidate_pairs": 3, "bags": 3},
    ),
    "gamma with many levels": ({"task": "gamma", "levels": 140, **ONCE}, {"candidate_pairs": 0}),
    "tweedie with a penalty": (
        {"task": "tweedie", **ONCE},
        {"penalty": 0.01, "max_components": 3, "hierarchy": "none"},
    ),
    "quantile": ({"task": "quantile", **ONCE}, {"detail": "none"}),
    "monotone": ({"task": "binary", "monotone": True, **ONCE}, {}),
    "joint lattice": (
        {"task": "regression", "monotone": True, "structure": Structure(frozenset({(0, 1, 2)}))}
        | ONCE,
        {"penalty": 0.001},
    ),
}


@pytest.fixture(autouse=True)
def quick_to_simulate(unchecked, monkeypatch):
    """These searches for an intercept are only a start, which Newton's method then corrects."""
    monkeypatch.setattr(scaled, "BISECTIONS", 12)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_gives_what_the_cpu_does(gpu, kind):
    data, options = KINDS[kind]
    given = planted(**data)
    on_gpu, on_cpu = (fitted(given, each, **options) for each in ("cuda", "cpu"))
    assert len(on_cpu.members) > 1
    assert_alike(on_gpu, on_cpu, given)
    for component, errors in on_cpu.standard_errors.items():
        np.testing.assert_allclose(on_gpu.standard_errors[component], errors, 0.05, 1e-3)


def weighted(device):
    """These class weights are float32, which `CrossEntropyLoss` will not mix with float64."""
    own = torch.nn.CrossEntropyLoss(torch.tensor([1.0, 3.0, 0.5], device=device), reduction="none")
    return planted("multiclass", rows=400, own=own, **ONCE)


def test_a_loss_may_hold_a_tensor_on_the_gpu(gpu):
    given = weighted("cpu")
    assert_alike(fitted(weighted("cuda"), "cuda"), fitted(given, "cpu"), given)


@pytest.mark.parametrize(("home", "where"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_loss_may_hold_a_tensor_on_the_other_device(gpu, home, where):
    def derivatives(given, device):
        target = torch.tensor(given.loss.standardise(given.target, given.weights), device=device)
        scores = torch.linspace(-2, 2, 2400).view(400, 3, 2).to(device)
        results = given.loss.derivatives(scores, target)
        assert all(each.device.type == device for each in results)
        return [each.cpu() for each in results]

    actual, expected = derivatives(weighted(home), where), derivatives(weighted("cpu"), "cpu")
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


def test_a_loss_may_read_from_the_device_and_copy_to_it(gpu):
    def awkward(scores, target):
        assert scores.isfinite().all().item()
        costs = torch.tensor([1.0, 2.0], device=scores.device)
        return costs[(target > scores).long()] * (target - scores) ** 2

    given = planted("regression", rows=400, own=awkward, **ONCE)
    assert_alike(fitted(given, "cuda"), fitted(given, "cpu"), given)


def test_a_fit_with_no_fast_path_gives_the_same(gpu, monkeypatch):
    monkeypatch.setattr(running, "check_gpu", lambda *_: GpuPaths())
    given = planted("binary", rows=400, **ONCE)
    assert_alike(fitted(given, "cuda"), fitted(given, "cpu"), given)


@pytest.mark.parametrize("interpolation", ["multilinear", "simplex"])
def test_the_public_layers_give_what_the_cpu_does(gpu, interpolation):
    def values_and_gradients(device):
        torch.manual_seed(0)
        monotone = {0: 1, 1: -1}
        model = torch.nn.Sequential(
            Calibration.uniform(3, 5, monotone=monotone),
            HierarchicalLattice(3, monotone, 3, width=4, interpolation=interpolation),
        )
        for parameter in model.parameters():
            torch.nn.init.normal_(parameter)
        values = model.to(device)(torch.rand(50, 3).to(device))
        gradients = torch.autograd.grad(values.square().sum(), list(model.parameters()))
        return [each.detach().cpu() for each in (values, *gradients)]

    torch.testing.assert_close(*map(values_and_gradients, (gpu, "cpu")), rtol=1e-3, atol=1e-4)
