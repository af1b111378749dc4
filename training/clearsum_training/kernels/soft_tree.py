"""Evaluate one soft tree for each component and bag, at the cells of the component's table.

routing: [rows, nodes, bags]. A node's logit at a cell is a weighted sum of a few of these rows.
leaves:  [components, nodes + 1, outputs, bags]
Nodes are in heap order: node i sends the share sigmoid(logit) to 2i + 2, and the rest to 2i + 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from clearsum.arrays import Ints
from clearsum_training.kernels.bridge import Singles, from_lanes, to_lanes, uses_numba
from clearsum_training.kernels.lanes import WIDTH, add_to, load, sigmoid, splat, store
from clearsum_training.kernels.threads import parallel_kernel


@dataclass(frozen=True)
class TreeInputs:
    """What each cell feeds to its tree.

    bounds: [components + 1], the cells of each component
    rows:   [cells, terms], rows of the routing tensor: the bias, then one for each axis
    values: [cells, terms], their weights, of which the first is 1
    """

    bounds: Tensor
    rows: Tensor
    values: Tensor


def evaluate_trees(routing: Tensor, leaves: Tensor, inputs: TreeInputs) -> Tensor:
    """Return tables of shape [cells, outputs, bags]. Differentiable in routing and leaves."""
    if not uses_numba(routing):
        return evaluate_with_torch(routing, leaves, inputs)
    tables: Tensor = _CpuTrees.apply(routing, leaves, inputs)
    return tables


def evaluate_with_torch(routing: Tensor, leaves: Tensor, inputs: TreeInputs) -> Tensor:
    terms = routing.index_select(0, inputs.rows.flatten()).view(
        *inputs.rows.shape, *routing.shape[1:]
    )
    right = torch.sigmoid((terms * inputs.values[:, :, None, None]).sum(1))
    reach = torch.ones_like(right[:, :1])
    while (nodes := reach.shape[1]) < leaves.shape[1]:
        level = right[:, nodes - 1 : 2 * nodes - 1]
        reach = torch.stack([reach * (1 - level), reach * level], dim=2).flatten(1, 2)
    own_leaves = leaves.repeat_interleave(inputs.bounds.diff(), dim=0, output_size=len(reach))
    return (reach[:, :, None] * own_leaves).sum(1)


class _CpuTrees(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, routing: Tensor, leaves: Tensor, inputs: TreeInputs) -> Tensor:
        parameters = to_lanes(routing), to_lanes(leaves)
        ctx.arrays = *parameters, inputs.bounds.numpy(), inputs.rows.numpy(), inputs.values.numpy()
        tables = np.empty((len(inputs.rows), *parameters[1].shape[2:]), np.float32)
        _forward(*ctx.arrays, tables)
        return from_lanes(tables, leaves.shape[-1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        of_routing, of_leaves = np.zeros_like(ctx.arrays[0]), np.zeros_like(ctx.arrays[1])
        _backward(*ctx.arrays, to_lanes(gradient), of_routing, of_leaves)
        bags = gradient.shape[-1]
        return from_lanes(of_routing, bags), from_lanes(of_leaves, bags), None


@njit(inline="always")
def _route(
    routing: Singles,
    rows: Ints,
    values: Singles,
    cell: int,
    group: int,
    right: Singles,
    reach: Singles,
) -> None:
    """Fill in each node's share to the right, and the probability of reaching it."""
    nodes, groups = routing.shape[1], routing.shape[2] // WIDTH
    bias = rows[cell, 0] * nodes * groups + group
    for node in range(nodes):
        store(right, node, load(routing, bias + node * groups))
    for term in range(1, rows.shape[1]):
        row, weight = rows[cell, term] * nodes * groups + group, values[cell, term]
        for node in range(nodes if weight != 0 else 0):
            add_to(right, node, load(routing, row + node * groups) * weight)
    for node in range(nodes):
        store(right, node, sigmoid(load(right, node)))
    store(reach, 0, splat(1.0))
    for node in range(nodes):
        to_right = load(reach, node) * load(right, node)
        store(reach, 2 * node + 1, load(reach, node) - to_right)
        store(reach, 2 * node + 2, to_right)


@parallel_kernel
def _forward(
    thread: int,
    threads: int,
    routing: Singles,
    leaves: Singles,
    bounds: Ints,
    rows: Ints,
    values: Singles,
    tables: Singles,
) -> None:
    nodes, outputs, groups = routing.shape[1], leaves.shape[2], leaves.shape[3] // WIDTH
    right = np.empty((nodes, WIDTH), np.float32)
    reach = np.empty((2 * nodes + 1, WIDTH), np.float32)
    for component in range(thread, len(leaves), threads):
        for cell in range(bounds[component], bounds[component + 1]):
            for group in range(groups):
                _route(routing, rows, values, cell, group, right, reach)
                for output in range(outputs):
                    total = splat(0.0)
                    for leaf in range(nodes + 1):
                        place = ((component * (nodes + 1) + leaf) * outputs + output) * groups
                        total = total + load(reach, nodes + leaf) * load(leaves, place + group)
                    store(tables, (cell * outputs + output) * groups + group, total)


@parallel_kernel
def _backward(
    thread: int,
    threads: int,
    routing: Singles,
    leaves: Singles,
    bounds: Ints,
    rows: Ints,
    values: Singles,
    of_tables: Singles,
    of_routing: Singles,
    of_leaves: Singles,
) -> None:
    nodes, outputs, groups = routing.shape[1], leaves.shape[2], leaves.shape[3] // WIDTH
    right = np.empty((nodes, WIDTH), np.float32)
    reach = np.empty((2 * nodes + 1, WIDTH), np.float32)
    of_reach, of_logits = np.empty_like(reach), np.empty_like(right)
    for component in range(thread, len(leaves), threads):
        for cell in range(bounds[component], bounds[component + 1]):
            for group in range(groups):
                _route(routing, rows, values, cell, group, right, reach)
                for leaf in range(nodes + 1):
                    total = splat(0.0)
                    for output in range(outputs):
                        incoming = load(of_tables, (cell * outputs + output) * groups + group)
                        place = ((component * (nodes + 1) + leaf) * outputs + output) * groups
                        total = total + incoming * load(leaves, place + group)
                        add_to(of_leaves, place + group, incoming * load(reach, nodes + leaf))
                    store(of_reach, nodes + leaf, total)
                for node in range(nodes - 1, -1, -1):
                    share = load(right, node)
                    gap = load(of_reach, 2 * node + 2) - load(of_reach, 2 * node + 1)
                    store(of_reach, node, load(of_reach, 2 * node + 1) + gap * share)
                    store(of_logits, node, gap * load(reach, 2 * node + 1) * share)
                for term in range(rows.shape[1]):
                    row, weight = rows[cell, term] * nodes * groups + group, values[cell, term]
                    for node in range(nodes if weight != 0 else 0):
                        add_to(of_routing, row + node * groups, load(of_logits, node) * weight)
