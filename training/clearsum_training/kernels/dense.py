"""Dense algebra in place, on batches of matrices: [count, rows, columns].

Of a symmetric or triangular matrix, only one triangle is read, and the other may be left holding
anything. The CPU uses `blas.py`. The lines for other devices are its plain reference.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

from clearsum_training.kernels.blas import (
    Call,
    gram_calls,
    lapack_calls,
    product_calls,
    solve_calls,
)
from clearsum_training.kernels.bridge import uses_numba
from clearsum_training.kernels.threads import on_each_thread, thread_count

# In multiplications. Less than this is done by the time that another thread has started on it.
LEAST_WORK = 1_000_000
# A GPU takes a symmetric product in panels of this width, and only those above its diagonal.
PANEL = 256


def add_product(total: Tensor, left: Tensor, right: Tensor, sign: int = 1) -> None:
    """total += sign · left·right"""
    if not uses_numba(total):
        total.baddbmm_(left, right, alpha=sign)
        return
    if total.shape[2] > total.shape[1]:
        total, left, right = total.mT, right.mT, left.mT
    _share(
        lambda part: [product_calls(total[:, part], left[:, part], right, sign)],
        len(total),
        total.shape[1],
        work=total.numel() * left.shape[2],
    )


def add_gram(total: Tensor, rows: Tensor, sign: int = 1) -> None:
    """The upper triangle of total += sign · rowsᵀ·rows"""
    width = total.shape[1]
    if not uses_numba(total):
        for first in range(0, width, PANEL):
            panel = slice(first, first + PANEL)
            total[:, panel, first:].baddbmm_(rows[..., panel].mT, rows[..., first:], alpha=sign)
        return

    def of_panel(panel: slice) -> list[list[Call]]:
        own, after = rows[..., panel], slice(panel.stop, None)
        calls = [gram_calls(total[:, panel, panel], own, sign)]
        if panel.stop < width:
            calls.append(product_calls(total[:, panel, after], own.mT, rows[..., after], sign))
        return calls

    # Later panels are shorter, so they are wider.
    _share(of_panel, len(total), width, rows.numel() * width // 2, lambda x: 1 - math.sqrt(1 - x))


def solve(triangle: Tensor, right: Tensor, upper: bool) -> None:
    """right = triangle⁻¹·right"""
    if not uses_numba(right):
        right.copy_(torch.linalg.solve_triangular(triangle, right, upper=upper))
        return
    _share(
        lambda part: [solve_calls(triangle, right[..., part], upper)],
        len(right),
        right.shape[2],
        work=right.numel() * right.shape[1] // 2,
    )


def factor(matrices: Tensor) -> None:
    """Replace each symmetric matrix's upper triangle by the U for which UᵀU is that matrix."""
    if not uses_numba(matrices):
        whole = matrices.triu() + matrices.triu(1).mT
        matrices.copy_(torch.linalg.cholesky(whole, upper=True))
        return
    work = matrices.numel() * matrices.shape[1] // 6
    _share(lambda _: [lapack_calls("potrf", matrices)], len(matrices), 1, work)


def invert_factored(factors: Tensor) -> None:
    """Replace each U of `factor` by the upper triangle of (UᵀU)⁻¹."""
    if not uses_numba(factors):
        factors.copy_(torch.cholesky_inverse(factors.triu(), upper=True))
        return
    work = factors.numel() * factors.shape[1] // 3
    _share(lambda _: [lapack_calls("potri", factors)], len(factors), 1, work)


def _share(
    calls_of: Callable[[slice], list[list[Call]]],
    count: int,
    length: int,
    work: int,
    reached: Callable[[float], float] = float,
) -> None:
    """Deal `count` matrices out to the threads, cut into parts if they would not go round evenly.

    `calls_of` is given a part of an axis of this `length`. `reached` maps a share of the work to
    the share of that axis which holds it.
    """
    threads = max(1, min(thread_count(), work // LEAST_WORK))
    parts = threads // math.gcd(threads, count)
    cuts = sorted({round(length * reached(part / parts)) for part in range(parts + 1)})
    tasks = [task for ends in pairwise(cuts) for task in zip(*calls_of(slice(*ends)), strict=True)]

    def run(thread: int) -> None:
        for task in tasks[thread::threads]:
            for call in task:
                call()

    on_each_thread(run, threads)
