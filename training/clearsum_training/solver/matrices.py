"""Dense algebra on the solver's matrices, which are [outputs, width, width] and symmetric."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats, Ints
from clearsum.core.likelihood import Likelihood
from clearsum_training.kernels.dense import add_gram, add_product, factor, invert_factored, solve
from clearsum_training.kernels.gathering import take_parts

# `mirror` copies panels of this width, which stay in the cache as they are transposed.
PANEL = 128

# Is given a block's place and what the rows say about it, and returns its new prior variances.
Turn = Callable[[int, Likelihood], Floats]


def zeros(shape: Sequence[int], device: torch.device, dtype: torch.dtype = torch.float64) -> Tensor:
    """NumPy asks the system for huge pages, which fill five times as fast."""
    if device.type == "cpu":
        return torch.from_numpy(np.zeros(shape, f"f{dtype.itemsize}"))
    return torch.zeros(shape, dtype=dtype, device=device)


def empty(shape: Sequence[int], device: torch.device, dtype: torch.dtype = torch.float64) -> Tensor:
    """As `zeros`, for what is about to be filled."""
    if device.type == "cpu":
        return torch.from_numpy(np.empty(shape, f"f{dtype.itemsize}"))
    return torch.empty(shape, dtype=dtype, device=device)


def copy_of(matrices: Tensor) -> Tensor:
    return empty(matrices.shape, matrices.device, matrices.dtype).copy_(matrices)


def mirror(matrices: Tensor) -> Tensor:
    """Copy what is above the diagonal to below it."""
    for first in range(0, matrices.shape[1], PANEL):
        panel, after = slice(first, first + PANEL), slice(first + PANEL, None)
        square = matrices[:, panel, panel]
        square.copy_(square.triu() + square.triu(1).mT)
        matrices[:, after, panel] = matrices[:, panel, after].mT
    return matrices


def submatrices(matrices: Tensor, rows: Ints, columns: Ints) -> Tensor:
    """Return these rows and columns, in this order."""
    result = empty((len(matrices), len(rows), len(columns)), matrices.device)
    return take_parts(matrices, rows, columns, result)


def precision_root(hessian: Tensor, variances: Floats) -> Tensor:
    """Return, above the diagonal, the U for which UᵀU = hessian + diag(1 / variances)."""
    return _into_root(copy_of(hessian), variances)


def covariance_of(root: Tensor) -> Tensor:
    covariance = copy_of(root)
    invert_factored(covariance)
    return mirror(covariance)


def whiten(root: Tensor, columns: Tensor) -> Tensor:
    """Replace `columns` by root⁻ᵀ·columns, in their own precision."""
    solve(root.to(columns.dtype).mT, columns, upper=False)
    return columns


def take_turns(
    hessian: Tensor, pull: Tensor, blocks: Sequence[Ints], variances: Floats, turn: Turn
) -> None:
    """Give each block a turn, in order, with all other blocks integrated out under their priors.

    The log-likelihood is -βᵀ·hessian·β/2 + pullᵀβ, and `pull` is [outputs, width, 1]. `blocks`
    holds each block's columns. `variances` is updated after each turn, so a block meets the new
    priors of those before it. A variance of 0 switches a coefficient off, and saves its work.

    The second half of the blocks is integrated out once for all turns of the first, and then the
    first for the second, and so on within each half. All turns so cost less than one inverse.
    """
    _visit(hessian, pull, np.concatenate(blocks), list(enumerate(blocks)), variances, turn)


def _visit(
    hessian: Tensor,
    pull: Tensor,
    places: Ints,
    blocks: list[tuple[int, Ints]],
    variances: Floats,
    turn: Turn,
) -> None:
    """`places` says where these blocks' columns lie in this `hessian` and `pull`."""
    columns = np.concatenate([own for _, own in blocks])
    if len(blocks) == 1:
        upper = hessian.cpu().numpy()[:, places[:, None], places]
        information = np.where(places[:, None] > places, upper.swapaxes(1, 2), upper)
        likelihood = Likelihood(information, pull.cpu().numpy()[:, places, 0])
        variances[columns] = turn(blocks[0][0], likelihood)
        return
    ends = np.cumsum([len(own) for _, own in blocks[:-1]])
    middle = 1 + int(np.abs(2 * ends - len(columns)).argmin())
    is_early = np.arange(len(columns)) < ends[middle - 1]
    for half, is_own in ((blocks[:middle], is_early), (blocks[middle:], ~is_early)):
        kept, gone = places[is_own], ~is_own & (variances[columns] > 0)
        left = _integrate_out(hessian, pull, kept, places[gone], variances[columns[gone]])
        _visit(*left, np.arange(len(kept)), half, variances, turn)
        del left


def _integrate_out(
    hessian: Tensor, pull: Tensor, kept: Ints, gone: Ints, variances: Floats
) -> tuple[Tensor, Tensor]:
    """Return the kept columns' Hessian and pull, less what the others explain.

    Only the result's upper triangle is right. That is enough for the next call, whose `kept` and
    `gone` are in order, with one wholly before the other.
    """
    own_hessian, own_pull = submatrices(hessian, kept, kept), _rows_of(pull, kept)
    if len(gone):
        root = _into_root(submatrices(hessian, gone, gone), variances)
        if gone[0] < kept[0]:
            shared = whiten(root, submatrices(hessian, gone, kept))
        else:
            shared = whiten(root, submatrices(hessian, kept, gone).mT)
        add_gram(own_hessian, shared, -1)
        add_product(own_pull, shared.mT, whiten(root, _rows_of(pull, gone)), -1)
    return own_hessian, own_pull


def _rows_of(pull: Tensor, rows: Ints) -> Tensor:
    return pull.index_select(1, torch.from_numpy(rows).to(pull.device))


def _into_root(hessian: Tensor, variances: Floats) -> Tensor:
    hessian.diagonal(dim1=1, dim2=2).add_(torch.from_numpy(1 / variances).to(hessian.device))
    factor(hessian)
    return hessian
