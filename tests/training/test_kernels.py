"""Each fast kernel against a plain PyTorch reference, in values and gradients."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

from clearsum.format.probes import probe_rows
from clearsum_training.engine.devices import computing_with
from clearsum_training.engine.layout import Layout
from clearsum_training.kernels import soft_tree, table_read
from clearsum_training.shapes.soft_trees import SoftTrees
from core_support import fit_context, index_of, random_formula

# Outputs and bags, with bags that do and do not fill whole vectors.
SHAPES = pytest.mark.parametrize(("outputs", "bags"), [(1, 8), (3, 3), (2, 11)])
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
