"""Dense algebra on the solver's matrices, which are [outputs, width, width] and symmetric."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats, Ints
from clearsum.core.likelihood import Likelihood

# A symmetric product is taken in panels of this width, and only those above its diagonal.
PANEL = {"cpu": 128, "cuda": 256}

# Is given a block's place and what the rows say about it, and returns its new prior variances.
Turn = Callable[[int, Likelihood], Floats]


def zeros(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """In float64. NumPy asks the system for huge pages, which fill five times as fast."""
    if device.type == "cpu":
        return torch.from_numpy(np.zeros(shape))
    return torch.zeros(shape, dtype=torch.float64, device=device)


def add_upper_product(total: Tensor, rows: Tensor) -> None:
    """Add rowsᵀ·rows to one output's matrix. Below its diagonal, that is left to `mirror`."""
    width = PANEL[rows.device.type]
    for first in range(0, len(total), width):
        panel = slice(first, first + width)
        total[panel, first:] += rows[:, panel].T @ rows[:, first:]


def mirror(matrices: Tensor) -> None:
    """Copy what is above the diagonal to below it."""
    width = PANEL[matrices.device.type]
    for first in range(0, matrices.shape[1], width):
        panel, after = slice(first, first + width), slice(first + width, None)
        square = matrices[:, panel, panel]
        square.copy_(square.triu() + square.triu(1).mT)
        matrices[:, after, panel] = matrices[:, panel, after].mT


def submatrices(matrices: Tensor, columns: Ints) -> Tensor:
    """Return these rows and columns, in this order."""
    chosen = torch.from_numpy(columns).to(matrices.device)
    result = zeros((len(matrices), len(columns), len(columns)), matrices.device)
    for own, matrix in zip(result, matrices, strict=True):
        torch.index_select(matrix.index_select(0, chosen), 1, chosen, out=own)
    return result


def precision_root(hessian: Tensor, variances: Floats) -> Tensor:
    """Return the lower Cholesky factor of hessian + diag(1 / variances)."""
    # LAPACK reads by columns. Given that order, and itself as the result, it works in place.
    precision = zeros(hessian.shape, hessian.device).copy_(hessian).mT
    precision.diagonal(dim1=1, dim2=2).add_(torch.from_numpy(1 / variances).to(hessian.device))
    root: Tensor = torch.linalg.cholesky(precision, out=precision)
    return root


def whitened(rows: Tensor, root: Tensor) -> Tensor:
    """Return rows·root⁻ᵀ, in the rows' own precision."""
    upper = root.mT.to(rows.dtype)
    result: Tensor = torch.linalg.solve_triangular(upper, rows, upper=True, left=False)
    return result


def take_turns(
    hessian: Tensor, pull: Tensor, widths: Sequence[int], variances: Floats, turn: Turn
) -> None:
    """Give each block a turn, in order, with all other blocks integrated out under their priors.

    The log-likelihood is -βᵀ·hessian·β/2 + pullᵀβ, and `pull` is [outputs, width, 1]. `variances`
    is updated after each turn, so a block meets the new priors of those before it.

    The second half of the blocks is integrated out once for all turns of the first, and then the
    first for the second, and so on within each half. All turns so cost as much as one inverse.
    """
    starts = np.cumsum([0, *widths])

    def visit(first: int, end: int, hessian: Tensor, pull: Tensor) -> None:
        own = variances[starts[first] : starts[end]]
        if end - first == 1:
            own[:] = turn(first, Likelihood(hessian.cpu().numpy(), pull[..., 0].cpu().numpy()))
            return
        middle = (first + end) // 2
        cut = starts[middle] - starts[first]
        early, late = slice(cut), slice(cut, None)
        visit(first, middle, *_integrate_out(hessian, pull, late, own[late], kept=early))
        visit(middle, end, *_integrate_out(hessian, pull, early, own[early], kept=late))

    visit(0, len(widths), hessian, pull)


def _integrate_out(
    hessian: Tensor, pull: Tensor, gone: slice, variances: Floats, kept: slice
) -> tuple[Tensor, Tensor]:
    root = precision_root(hessian[:, gone, gone], variances)
    shared = torch.linalg.solve_triangular(root, hessian[:, kept, gone].mT, upper=False)
    taken = torch.linalg.solve_triangular(root, pull[:, gone], upper=False)
    return (
        torch.baddbmm(hessian[:, kept, kept], shared.mT, shared, alpha=-1),
        torch.baddbmm(pull[:, kept], shared.mT, taken, alpha=-1),
    )
