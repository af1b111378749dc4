"""Sums over the rows of products of X's columns, each row weighted by its curvature.

These are most of the solver's work. X is read a chunk at a time, so memory does not grow with the
rows. Products are summed in float32 within a chunk.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor

from clearsum.arrays import Floats
from clearsum_training.kernels.dense import add_gram, add_product
from clearsum_training.kernels.gathering import move_upper, take_scaled_rows
from clearsum_training.kernels.threads import map_on_threads, thread_count
from clearsum_training.solver.matrices import empty, mirror, whiten, zeros

VALUES_AT_ONCE = {"cpu": 2**21, "cuda": 2**28}
# Raising the Hessian's diagonal by this share keeps it positive, in spite of float32.
ROUNDING = 4e-6
# Among many classes, most rows are plainly not of a given one, and have next to no curvature for
# it. Its products leave out the rows that have less than this share of its mean curvature, which
# together hold about a hundredth of it.
LEAST_CURVATURE = 0.1
# In a large table, such rows could still add up to all that is known of a rare level. So the total
# that the share is taken of counts as no more than this.
MOST_TOTAL_CURVATURE = 200.0
# Threads do best with rows and sums of their own, if each has this many rows, and if all of their
# sums fit in this many bytes. Otherwise they share each chunk.
FEWEST_OWN_ROWS = 4096
MOST_BYTES_OF_OWN_SUMS = 2**28


@dataclass(frozen=True)
class Columns:
    """`read` returns some rows of X, as a new [rows, width] whose first column holds ones."""

    read: Callable[[slice], Tensor]
    width: int


def hessian(columns: Columns, curvature: Tensor) -> Tensor:
    """Return Xᵀ·diag(curvature)·X for each output, over the rows that `curvature` covers."""
    shape, device = (curvature.shape[1], columns.width, columns.width), curvature.device

    def sums_over(part: slice) -> list[Tensor]:
        total, of_chunk = zeros(shape, device), zeros((1, *shape[1:]), device, torch.float32)
        for output, (rows,) in _weighted_rows([columns], curvature, part):
            add_gram(of_chunk, rows[None])
            move_upper(of_chunk[0], total[output])
        return [total]

    (total,) = _add_up(sums_over, curvature, bytes_of_an_output=8 * columns.width**2)
    mirror(total).diagonal(dim1=1, dim2=2).mul_(1 + ROUNDING)
    return total


def unexplained_information(
    new: Columns, widths: Sequence[int], old: Columns, old_root: Tensor, curvature: Tensor
) -> list[Floats]:
    """Return the Hessian of each new block, less the part that the old columns could take up.

    `widths` cuts `new` into blocks, after its ones. `old_root` is the old `precision_root`.
    """
    outputs, device = curvature.shape[1], curvature.device
    # Neighbours of one width are taken as one batch of matrices.
    runs = [(len(list(run)), width) for width, run in groupby(widths)]

    def add_own_products(hessians: list[Tensor], output: int, rows: Tensor, factor: float) -> None:
        parts = rows.split([count * width for count, width in runs], dim=1)
        for total, part, run in zip(hessians, parts, runs, strict=True):
            products = rows.new_zeros(total.shape[1:])
            add_gram(products, part.unflatten(1, run).transpose(0, 1))
            total[output].add_(products, alpha=factor)

    def sums_over(part: slice) -> list[Tensor]:
        overlaps = zeros((outputs, old.width, sum(widths)), device, torch.float32)
        hessians = [zeros((outputs, count, width, width), device) for count, width in runs]
        for output, (of_new, of_old) in _weighted_rows([new, old], curvature, part):
            add_product(overlaps[output, None], of_old.T[None], of_new[None, :, 1:])
            add_own_products(hessians, output, of_new[:, 1:], 1 + 1e-4)
        return [overlaps, *hessians]

    overlaps, *hessians = _add_up(sums_over, curvature, 4 * old.width * new.width)
    for output, taken in enumerate(whiten(old_root, overlaps)):
        add_own_products(hessians, output, taken, -1)
    whole = [mirror(each.flatten(0, 1)).view(each.shape).cpu().numpy() for each in hessians]
    return [each for run in whole for each in run.swapaxes(0, 1)]


def score_variances(columns: Columns, rows: int, root: Tensor) -> Tensor:
    """Return the variance of each row's score, given the `precision_root` of a single output."""
    chunks = map(columns.read, _chunks(slice(0, rows), columns.width, 1, root.device))
    return torch.cat([whiten(root, each.T[None])[0].square().sum(0) for each in chunks])


def _add_up(
    sums_over: Callable[[slice], list[Tensor]], curvature: Tensor, bytes_of_an_output: int
) -> list[Tensor]:
    """Return `sums_over` all the rows."""
    (rows, outputs), parts = curvature.shape, thread_count(curvature.device)
    is_too_large = parts * outputs * bytes_of_an_output > MOST_BYTES_OF_OWN_SUMS
    if is_too_large or rows < parts * FEWEST_OWN_ROWS:
        parts = 1
    slices = [slice(rows * part // parts, rows * (part + 1) // parts) for part in range(parts)]
    totals, *others = map_on_threads(sums_over, slices, curvature.device)
    for sums in others:
        for total, own in zip(totals, sums, strict=True):
            total += own
    return totals


def _weighted_rows(
    matrices: Sequence[Columns], curvature: Tensor, part: slice
) -> Iterator[tuple[int, list[Tensor]]]:
    """For each chunk and output, yield the rows that count, times the root of their curvature."""
    (length, outputs), device = curvature.shape, curvature.device
    least = LEAST_CURVATURE * curvature.sum(0).clamp(max=MOST_TOTAL_CURVATURE) / length
    spaces: list[Tensor] = []
    for chunk in _chunks(part, sum(each.width for each in matrices), outputs, device):
        own, values = curvature[chunk], [each.read(chunk) for each in matrices]
        if outputs == 1:
            yield 0, [each.mul_(own.sqrt()) for each in values]
            continue
        spaces = spaces or [empty(each.shape, device, each.dtype) for each in values]
        for output, counts in enumerate((own >= least).T):
            rows = counts.nonzero()[:, 0]
            roots, taken = own[rows, output].sqrt(), [each[: len(rows)] for each in spaces]
            for whole, space in zip(values, taken, strict=True):
                take_scaled_rows(whole, rows, roots, space)
            yield output, taken


def _chunks(part: slice, width: int, outputs: int, device: torch.device) -> Iterator[slice]:
    """On the CPU, it is the rows that count for one class that should stay in the cache."""
    values = VALUES_AT_ONCE[device.type] * (4 if outputs > 1 and device.type == "cpu" else 1)
    length = max(1024, values // width)
    for first in range(part.start, part.stop, length):
        yield slice(first, min(first + length, part.stop))
