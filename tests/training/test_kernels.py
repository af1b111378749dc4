"""Each fast kernel against a plain PyTorch reference, in values and gradients."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

from clearsum.format.probes import probe_rows
from clearsum_training.detail import dictionaries
from clearsum_training.detail.dictionaries import axis_dictionary, build_basis
from clearsum_training.engine.devices import computing_with
from clearsum_training.engine.layout import Layout
from clearsum_training.kernels import detail_step, soft_tree, table_read
from clearsum_training.recipe import RECIPE
from clearsum_training.shapes.soft_trees import SoftTrees
from support import fit_context, index_of, random_formula

# Outputs and bags, with bags that do and do not fill whole vectors.
SHAPES = pytest.mark.parametrize(("outputs", "bags"), [(1, 8), (3, 3), (2, 11)])
PRIORS = RECIPE.detail.priors
SEEDS = pytest.mark.parametrize("seed", range(3))


def random_layout(seed):
    torch.manual_seed(seed)
    model = random_formula(np.random.default_rng(seed), features=5, pairs=6)
    features = [
        replace(each, monotone=seed - 1) if each.kind == "numeric" else each
        for each in model.features
    ]
    small = sorted(range(5), key=lambda each: features[each].axis(3).size)
    joints = [tuple(sorted(small[:3]))] * (seed > 0)
    return Layout(features, [*model.components, *joints])


def assert_close(actual, expected):
    scale = float(expected.detach().abs().max())
    torch.testing.assert_close(
        actual.cpu().double(), expected.cpu().double(), rtol=0, atol=1e-4 * scale
    )


def plain_read(tables, layout, values):
    total = 0
    for component, axes, table in zip(
        layout.components, layout.axes, layout.split(tables), strict=True
    ):
        located = [axis.locate(values[:, each]) for axis, each in zip(axes, component, strict=True)]
        for corner in product((0, 1), repeat=len(axes)):
            cell, weight = [], 1
            for up, axis, (slots, fractions) in zip(corner, axes, located, strict=True):
                cell.append(np.minimum(slots + up, axis.size - 1))
                weight = weight * (fractions if up else 1 - fractions)
            total = total + table[tuple(cell)] * torch.from_numpy(weight)[:, None, None]
    return total


@SEEDS
@SHAPES
@pytest.mark.parametrize("rows", [1, 1025])
def test_table_read(device, seed, outputs, bags, rows):
    layout = random_layout(seed)
    values = probe_rows(layout.features)[:rows]
    tables = torch.randn(layout.cells, outputs, bags, requires_grad=True)
    incoming = torch.randn(rows, outputs, bags)
    expected = plain_read(tables, layout, values)
    (expected_gradient,) = torch.autograd.grad(expected, tables, incoming)

    index = index_of(layout, values, device)
    scores = table_read.read_tables(tables.to(device), index)
    assert_close(scores, expected)
    assert_close(torch.autograd.grad(scores, tables, incoming.to(device))[0], expected_gradient)
    # The path for CUDA is plain torch, so the CPU can check it too.
    assert_close(table_read.read_with_torch(tables.to(device), index), expected)
    assert_close(table_read.add_with_torch(incoming.to(device), index), expected_gradient)


def test_table_gradient_has_the_same_bits_on_any_number_of_threads():
    layout = random_layout(0)
    index = index_of(layout, probe_rows(layout.features), torch.device("cpu"))
    incoming = torch.randn(index.positions.shape[1], 2, 8)
    results = []
    for threads in (1, 2):
        with computing_with(threads):
            results.append(table_read.add_into_tables(incoming, index))
    assert torch.equal(*results)


def plain_trees(routing, leaves, inputs):
    """The sum of the leaves, each weighted by the probability of its path."""
    right = torch.sigmoid(torch.einsum("ct,ctnb->cnb", inputs.values, routing[inputs.rows]))
    owners = torch.repeat_interleave(inputs.bounds.diff())
    total = 0
    for leaf in range(leaves.shape[1]):
        node, probability = leaves.shape[1] - 1 + leaf, 1
        while node:
            parent = (node - 1) // 2
            probability = probability * (
                right[:, parent] if node % 2 == 0 else 1 - right[:, parent]
            )
            node = parent
        total = total + probability[:, None] * leaves[owners, leaf]
    return total


@SHAPES
@pytest.mark.parametrize("depth", [1, 4])
@pytest.mark.parametrize("evaluate", [soft_tree.evaluate_trees, soft_tree.evaluate_with_torch])
def test_soft_trees(device, outputs, bags, depth, evaluate):
    trees = SoftTrees(random_layout(1), outputs, fit_context(bags=bags, depth=depth), device)
    parameters = [torch.randn_like(each.value).mul(2).requires_grad_() for each in trees.parameters]
    expected, tables = plain_trees(*parameters, trees.inputs), evaluate(*parameters, trees.inputs)
    assert_close(tables, expected)
    incoming = torch.randn_like(expected)
    gradients = (torch.autograd.grad(each, parameters, incoming) for each in (tables, expected))
    for actual, wanted in zip(*gradients, strict=True):
        assert_close(actual, wanted)


def plain_detail_step(descent, curvature, basis, ridge):
    step = torch.zeros_like(descent)
    for start, (first, second) in zip(basis.starts, basis.axes, strict=True):
        shapes = torch.from_numpy(np.kron(first.matrix, second.matrix))
        up, down = (
            torch.from_numpy(np.kron(first.priors[:, way], second.priors[:, way])) for way in (0, 1)
        )
        cells = slice(start, start + shapes.shape[1])
        total, mass = shapes @ descent[cells], shapes @ curvature[cells] + ridge
        prior = torch.where(total > 0, up[:, None], down[:, None])
        step[cells] = shapes.T @ (total / mass * (prior * total**2 / mass) ** 3)
    return step


@SEEDS
@SHAPES
@pytest.mark.parametrize("step", [detail_step.detail_step, detail_step.step_with_torch])
def test_detail_step(device, seed, outputs, bags, step):
    layout = random_layout(seed)
    basis = build_basis(layout, PRIORS, device)
    descent, curvature = (draw(layout.cells, outputs, bags) for draw in (torch.randn, torch.rand))
    expected = plain_detail_step(
        descent.flatten(1).double(), curvature.flatten(1).double(), basis, 2
    )
    assert_close(step(descent.to(device), curvature.to(device), basis, 2.0).flatten(1), expected)


def test_a_product_dictionary_holds_every_product():
    first, second = axis_dictionary(5, 6, 3, PRIORS), axis_dictionary(0, 4, 3, PRIORS)
    shapes = dictionaries.product(first, second).matrix
    assert sorted(shapes.round(9).tolist()) == sorted(
        np.kron(first.matrix, second.matrix).round(9).tolist()
    )
    assert np.array_equal(shapes[:24], np.eye(24))


@pytest.mark.parametrize("ordered", [0, 1, 2, 3, 6, 33, 100])
def test_a_dictionary_holds_the_constant_and_every_step(ordered):
    dictionary = axis_dictionary(ordered, ordered + 2, 1, PRIORS)
    usable = dictionary.matrix[dictionary.priors[:, 0] > 0]
    assert usable.min() >= 0
    assert usable.max() == pytest.approx(1)
    slots = np.arange(ordered + 2)
    for wanted in [slots >= 0, *((slots >= cut) & (slots < ordered) for cut in range(1, ordered))]:
        assert np.isclose(usable, wanted).all(axis=1).any()
