"""Turn the gradient of the tables into a step that favours statistically significant detail.

Each axis has a dictionary of non-negative functions over its slots. A component's basis
holds the products of one function from each of its two axes. For a product that sums the gradient
to g and the curvature to h, g²/h is a chi-square statistic. The step is the sum of all products,
each times its Newton step g/h and the cube of its statistic, so the most significant dominate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from clearsum.arrays import Floats, Ints
from clearsum_training.kernels.bridge import Singles, from_lanes, to_lanes, uses_numba
from clearsum_training.kernels.lanes import WIDTH, add_to, load, maximum, store

# Functions of the first axis that go through the second together, which hides the sums' latency.
BLOCK = 4
PRODUCTS_AT_ONCE = 2**26


@dataclass(frozen=True, eq=False)
class Dictionary:
    """The first functions are the single slots. Each later one sums three earlier ones.

    sources, weights: [later functions, 3]
    priors: [functions, 2], a factor on the statistic for a step up and for one down; 0 forbids it
    """

    slots: int
    sources: Ints
    weights: Floats
    priors: Floats

    @cached_property
    def matrix(self) -> Floats:
        """Return the functions written out, as [functions, slots]."""
        functions = np.eye(len(self.priors), self.slots)
        for function, (sources, weights) in enumerate(zip(self.sources, self.weights, strict=True)):
            functions[self.slots + function] = weights @ functions[sources]
        return functions


class Basis:
    """The two dictionaries of each component. A main effect's first one has a single slot."""

    def __init__(
        self, axes: Sequence[tuple[Dictionary, Dictionary]], orders: Ints, device: torch.device
    ) -> None:
        self.orders = orders
        self.axes = axes
        self.device = device
        sizes = np.array([first.slots * second.slots for first, second in axes])
        self.starts = np.cumsum(sizes) - sizes
        self.cells = int(sizes.sum())

    @cached_property
    def packed(self) -> tuple[Ints, Ints, Singles, Singles]:
        """Lay the distinct dictionaries end to end for the CPU kernel, one row for each function.

        The plans are [components, 7]: the first cell, and each axis's slots, first row and end row.
        """
        distinct = list(dict.fromkeys(each for pair in self.axes for each in pair))
        ends = np.cumsum([len(each.priors) for each in distinct])
        spans = {
            each: (each.slots, end - len(each.priors), end)
            for each, end in zip(distinct, ends, strict=True)
        }
        axes = [spans[first] + spans[second] for first, second in self.axes]
        sources = [np.pad(each.sources, ((each.slots, 0), (0, 0))) for each in distinct]
        weights = [np.pad(each.weights, ((each.slots, 0), (0, 0))) for each in distinct]
        return (
            np.column_stack([self.starts, axes]),
            np.concatenate(sources),
            np.concatenate(weights, dtype=np.float32),
            np.concatenate([each.priors for each in distinct], dtype=np.float32),
        )

    @cached_property
    def batches(self) -> list["_Batch"]:
        """Pad the components of each order to one size, for matrix products."""
        groups = [np.flatnonzero(self.orders == order) for order in np.unique(self.orders)]
        return [_pad_group(self, group) for group in groups]


@dataclass(frozen=True)
class _Batch:
    """cells: [components, slots, slots], with padding pointed one past the last cell."""

    cells: Tensor
    functions: list[Tensor]
    priors: list[Tensor]


def _pad_group(basis: Basis, members: Ints) -> _Batch:
    functions, priors = [], []
    for axis in (0, 1):
        dictionaries = [basis.axes[member][axis] for member in members]
        size = np.max([each.matrix.shape for each in dictionaries], axis=0)
        functions.append(np.zeros((len(members), *size), np.float32))
        priors.append(np.zeros((len(members), size[0], 2), np.float32))
        for place, each in enumerate(dictionaries):
            functions[-1][place, : len(each.priors), : each.slots] = each.matrix
            priors[-1][place, : len(each.priors)] = each.priors
    cells = np.full((len(members), functions[0].shape[2], functions[1].shape[2]), basis.cells)
    for place, member in enumerate(members):
        rows, columns = (each.slots for each in basis.axes[member])
        own = basis.starts[member] + np.arange(rows * columns)
        cells[place, :rows, :columns] = own.reshape(rows, columns)
    return _Batch(
        torch.from_numpy(cells).to(basis.device),
        [torch.from_numpy(each).to(basis.device) for each in functions],
        [torch.from_numpy(each).to(basis.device) for each in priors],
    )


def detail_step(descent: Tensor, curvature: Tensor, basis: Basis, ridge: float) -> Tensor:
    """`descent` is minus the gradient. It, `curvature` and the result are shaped like tables."""
    return (step_on_cpu if uses_numba(descent) else step_with_torch)(
        descent, curvature, basis, ridge
    )


def step_with_torch(descent: Tensor, curvature: Tensor, basis: Basis, ridge: float) -> Tensor:
    both = torch.stack([descent, curvature]).flatten(2)
    both = torch.nn.functional.pad(both, (0, 0, 0, 1))
    step = torch.zeros_like(both[0])
    for batch in basis.batches:
        size = batch.priors[0].shape[1] * batch.priors[1].shape[1] * both.shape[2]
        length = max(1, PRODUCTS_AT_ONCE // size)
        for first in range(0, len(batch.cells), length):
            part = slice(first, first + length)
            cells, (rows, columns) = batch.cells[part], (each[part] for each in batch.functions)
            total, mass = torch.einsum("cai,xcijl,cbj->xcabl", rows, both[:, cells], columns)
            up, down = torch.einsum("cax,cbx->xcab", *(each[part] for each in batch.priors))
            newton = total / (mass + ridge)
            statistic = newton * total * torch.where(total > 0, up[..., None], down[..., None])
            step[cells] = torch.einsum("cai,cabl,cbj->cijl", rows, newton * statistic**3, columns)
    return step[:-1].view(descent.shape)


def step_on_cpu(descent: Tensor, curvature: Tensor, basis: Basis, ridge: float) -> Tensor:
    lanes = to_lanes(descent)
    step = np.empty_like(lanes)
    _step(lanes, to_lanes(curvature), *basis.packed, ridge, step, torch.get_num_threads())
    return from_lanes(step, descent.shape[-1])


@njit(inline="always")
def _add_up(work: Singles, sources: Ints, weights: Singles, slots: int, width: int) -> None:
    """`work` holds `width` vectors for each function. Fill in the later ones from the slots."""
    for function in range(slots, len(sources)):
        a, b, c = (
            sources[function, 0] * width,
            sources[function, 1] * width,
            sources[function, 2] * width,
        )
        of_a, of_b, of_c = weights[function, 0], weights[function, 1], weights[function, 2]
        for each in range(width):
            total = load(work, a + each) * of_a + load(work, b + each) * of_b
            store(work, function * width + each, total + load(work, c + each) * of_c)


@njit(inline="always")
def _hand_down(work: Singles, sources: Ints, weights: Singles, slots: int, width: int) -> None:
    """The transpose of `_add_up`."""
    for function in range(len(sources) - 1, slots - 1, -1):
        for term in range(3):
            source, weight = sources[function, term] * width, weights[function, term]
            if weight != 0:
                for each in range(width):
                    add_to(work, source + each, load(work, function * width + each) * weight)


@njit(parallel=True, cache=True)
def _step(
    descent: Singles,
    curvature: Singles,
    plans: Ints,
    sources: Ints,
    weights: Singles,
    priors: Singles,
    ridge: float,
    step: Singles,
    threads: int,
) -> None:
    lanes = descent.shape[1] * descent.shape[2] // WIDTH
    most_half_done = ((plans[:, 3] - plans[:, 2] + BLOCK) * plans[:, 4]).max()
    most_in_block = (plans[:, 6] - plans[:, 5]).max() * BLOCK
    for thread in prange(threads):
        # Descent and curvature lie side by side in the sums.
        half_sums = np.zeros((most_half_done, 2, WIDTH), np.float32)
        half_moves = np.zeros((most_half_done, WIDTH), np.float32)
        sums = np.zeros((most_in_block, 2, WIDTH), np.float32)
        moves = np.zeros((most_in_block, WIDTH), np.float32)
        for component in range(np.int64(thread), len(plans), threads):
            start, slots_a, first_a, end_a, slots_b, first_b, end_b = plans[component]
            sources_a, weights_a = sources[first_a:end_a], weights[first_a:end_a]
            sources_b, weights_b = sources[first_b:end_b], weights[first_b:end_b]
            for lane in range(lanes):
                for cell in range(slots_a * slots_b):
                    store(half_sums, 2 * cell, load(descent, (start + cell) * lanes + lane))
                    store(half_sums, 2 * cell + 1, load(curvature, (start + cell) * lanes + lane))
                _add_up(half_sums, sources_a, weights_a, slots_a, 2 * slots_b)

                for block in range(0, end_a - first_a, BLOCK):
                    count = min(BLOCK, end_a - first_a - block)
                    for a in range(count):
                        for slot in range(slots_b):
                            here, there = 2 * (slot * BLOCK + a), 2 * ((block + a) * slots_b + slot)
                            store(sums, here, load(half_sums, there))
                            store(sums, here + 1, load(half_sums, there + 1))
                    _add_up(sums, sources_b, weights_b, slots_b, 2 * BLOCK)
                    for a in range(count):
                        up_a, down_a = priors[first_a + block + a]
                        for b in range(end_b - first_b):
                            up, down = (
                                up_a * priors[first_b + b, 0],
                                down_a * priors[first_b + b, 1],
                            )
                            product = b * BLOCK + a
                            total = load(sums, 2 * product)
                            newton = total / (load(sums, 2 * product + 1) + ridge)
                            statistic = newton * (total * down + maximum(total, 0.0) * (up - down))
                            store(moves, product, newton * statistic * (statistic * statistic))
                    _hand_down(moves, sources_b, weights_b, slots_b, BLOCK)
                    for a in range(count):
                        for slot in range(slots_b):
                            move = load(moves, slot * BLOCK + a)
                            store(half_moves, (block + a) * slots_b + slot, move)

                _hand_down(half_moves, sources_a, weights_a, slots_a, slots_b)
                for cell in range(slots_a * slots_b):
                    store(step, (start + cell) * lanes + lane, load(half_moves, cell))
