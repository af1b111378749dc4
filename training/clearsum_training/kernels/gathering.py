"""Move chosen parts of large matrices in one pass, where PyTorch would take two slower ones."""

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats, Ints
from clearsum_training.kernels.bridge import Singles, uses_numba
from clearsum_training.kernels.threads import parallel_kernel


def take_scaled_rows(matrix: Tensor, rows: Tensor, factors: Tensor, out: Tensor) -> None:
    """Fill `out`, which is contiguous, with these rows, each times its factor."""
    if not uses_numba(matrix):
        torch.index_select(matrix, 0, rows, out=out).mul_(factors[:, None])
        return
    starts = rows * matrix.stride(0)
    _take_scaled_rows(_memory_of(matrix), starts.numpy(), factors.numpy(), out.numpy())


def take_parts(matrices: Tensor, rows: Ints, columns: Ints, out: Tensor) -> Tensor:
    """Fill `out`, which is contiguous, with these rows and columns of each matrix."""
    if not uses_numba(matrices):
        down, across = (torch.from_numpy(each).to(matrices.device) for each in (rows, columns))
        for own, matrix in zip(out, matrices, strict=True):
            torch.index_select(matrix.index_select(0, down), 1, across, out=own)
        return out
    between, down_step, across_step = matrices.stride()
    starts = (np.arange(len(matrices))[:, None] * between + rows * down_step).ravel()
    offsets = (columns * across_step).astype(np.uint32)
    _take_parts(
        _memory_of(matrices), starts, offsets, out.numpy().reshape(len(starts), len(columns))
    )
    return out


def move_upper(part: Tensor, total: Tensor) -> None:
    """Add one square's upper triangle to another's, which is in float64, and set it to 0."""
    if uses_numba(part):
        _move_upper(part.numpy(), total.numpy())
    else:
        total += part
        part.zero_()


def _memory_of(view: Tensor) -> np.ndarray:
    """All from a view's first element to its last, so that one kernel serves for any strides."""
    last = sum((size - 1) * step for size, step in zip(view.shape, view.stride(), strict=True))
    return view.as_strided((last + 1,), (1,)).numpy()


@parallel_kernel
def _take_scaled_rows(
    thread: int, threads: int, values: Singles, starts: Ints, factors: Singles, out: Singles
) -> None:
    for row in range(len(out) * thread // threads, len(out) * (thread + 1) // threads):
        own, factor = values[starts[row] :], factors[row]
        for column in range(out.shape[1]):
            out[row, column] = own[column] * factor


@parallel_kernel
def _take_parts(
    thread: int, threads: int, values: Floats, starts: Ints, offsets: Ints, out: Floats
) -> None:
    for row in range(len(out) * thread // threads, len(out) * (thread + 1) // threads):
        own = values[starts[row] :]
        for column in range(len(offsets)):
            out[row, column] = own[offsets[column]]


@parallel_kernel
def _move_upper(thread: int, threads: int, part: Singles, total: Floats) -> None:
    for row in range(thread, len(part), threads):
        own, of_total = part[row, row:], total[row, row:]
        for column in range(len(own)):
            of_total[column] += own[column]
            own[column] = 0
