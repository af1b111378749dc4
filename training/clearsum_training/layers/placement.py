"""Turn free logits into the values of a monotone lattice, as the hierarchical lattice layer does.

A vertex takes lower + g·(upper − lower), between the placed vertices that it dominates and those
that dominate it. Vertices of equal coordinate sum form a group. The middle group goes first, then
the middles of the two halves, and so on. So the steps grow with the logarithm of the groups, and
no value passes through a long chain of sigmoids.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from clearsum.arrays import Bools, Ints

# The rows that hold the bounds 0 and 1, ahead of the placed vertices.
ZERO, ONE = 0, 1


class Placement(nn.Module):
    """Maps logits to values in [0, 1], both [vertices, lattices], with vertices in row-major order.

    Logits of 0 give a lattice that rises evenly with the coordinate sum.
    """

    order: Tensor
    rows: Tensor
    even_logits: Tensor

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        vertices = np.indices(sizes).reshape(len(sizes), -1).T
        sums = vertices.sum(axis=1)
        rows = np.zeros(len(vertices), np.int64)
        order: list[int] = []
        even_logits: list[float] = []
        self.steps = nn.ModuleList()
        gaps = [(-1, int(sums.max()) + 1)]
        while gaps := [(low, high) for low, high in gaps if high - low > 1]:
            below: list[Ints] = []
            above: list[Ints] = []
            for low, high in gaps:
                middle = (low + high) // 2
                group = np.flatnonzero(sums == middle)
                # The nearest placed groups are enough: they already bound all the others.
                lows, highs = sums == low, sums == high
                own = vertices[group, None]
                below += _bounds((own >= vertices[lows]).all(2), rows[lows], ZERO)
                above += _bounds((own <= vertices[highs]).all(2), rows[highs], ONE)
                rows[group] = ONE + 1 + len(order) + np.arange(len(group))
                order += group.tolist()
                even_logits += [math.log((middle - low) / (high - middle))] * len(group)
            self.steps.append(_Step(below, above))
            gaps = [half for a, b in gaps for half in ((a, (a + b) // 2), ((a + b) // 2, b))]
        self.counts = [len(step.get_buffer("below")) for step in self.steps]
        self.register_buffer("order", torch.tensor(order), persistent=False)
        self.register_buffer("rows", torch.from_numpy(rows), persistent=False)
        self.register_buffer("even_logits", torch.tensor(even_logits)[:, None], persistent=False)

    def forward(self, logits: Tensor) -> Tensor:
        shares = torch.sigmoid(logits.index_select(0, self.order) + self.even_logits)
        first, *later = shares.split(self.counts)
        placed = torch.cat([torch.zeros_like(first[:1]), torch.ones_like(first[:1]), first])
        for step, share in zip(list(self.steps)[1:], later, strict=True):
            placed = torch.cat([placed, step(placed, share)])
        return placed.index_select(0, self.rows)


def _bounds(related: Bools, rows: Ints, otherwise: int) -> list[Ints]:
    return [rows[each] if each.any() else np.array([otherwise]) for each in related]


class _Step(nn.Module):
    below: Tensor
    above: Tensor

    def __init__(self, below: list[Ints], above: list[Ints]) -> None:
        super().__init__()
        for name, lists in (("below", below), ("above", above)):
            longest = max(map(len, lists))
            padded = np.array([np.resize(each, longest) for each in lists])
            self.register_buffer(name, torch.from_numpy(padded), persistent=False)

    def forward(self, placed: Tensor, shares: Tensor) -> Tensor:
        below, above = (
            placed.index_select(0, rows.flatten()).view(*rows.shape, -1)
            for rows in (self.below, self.above)
        )
        return torch.lerp(below.amax(1), above.amin(1), shares)
