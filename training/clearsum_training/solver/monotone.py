"""Hold the score monotone.

The constraint is the one that `clearsum verify` proves: on each interval of a monotone feature, its
main effect's gain plus the least gain of each of its pairs is not negative. It binds the sum, so a
pair may fall where the main effect rises enough. That is one linear constraint for each interval
and each choice of the other features' slots. Only those that a solution breaks are ever written
down, and Newton's step is projected onto them in the Hessian's own metric.
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.optimize import nnls

from clearsum.arrays import Floats
from clearsum.core.monotone import Intervals
from clearsum_training.solver.penalised_fit import CONVERGED, PenalisedFit

MOST_STEPS, MOST_CUTS = 6, 40
# A fall of this share of the largest gain is left to `remove_falls`.
SLACK = 1e-5


def converge_monotone(fit: PenalisedFit) -> None:
    """Go from the unconstrained minimum to the constrained one."""
    root = torch.linalg.cholesky(fit.covariance()[0]).cpu().numpy()
    constraints = np.zeros((0, len(root)))
    for count in range(MOST_STEPS):
        descent, step = fit.newton_step()
        target, constraints = _project(fit, (fit.coefficients + step)[0], root, constraints)
        direction = target[None] - fit.coefficients
        if count == 0:  # From here on both ends of a step are monotone, and so is all between.
            fit.move_to(target[None])
        elif (direction * descent).sum() < CONVERGED or not fit.search_line(direction, descent, 1):
            break


def _project(
    fit: PenalisedFit, wanted: Floats, root: Floats, constraints: Floats
) -> tuple[Floats, Floats]:
    """Return the nearest monotone coefficients, and the constraints that hold them there.

    With coefficients = root · w, distance is plain in w. The nearest point of a cone
    {w: Cw ≥ 0} is w + Cᵀλ, for the λ ≥ 0 that makes it shortest. Rows of C have length 1.
    """
    free, nearest = np.linalg.solve(root, wanted), wanted
    for _ in range(MOST_CUTS):
        if len(constraints):
            multipliers, _ = nnls(constraints.T, -free, maxiter=50 * len(constraints))
            nearest = root @ (free + multipliers @ constraints)
            constraints = constraints[multipliers > 0]
        if not len(broken := np.concatenate([*_broken(fit, nearest), constraints[:0]]) @ root):
            break
        broken /= np.linalg.norm(broken, axis=1, keepdims=True)
        # Intervals between the same two vertices repeat one constraint.
        distinct = np.unique(broken.round(6), axis=0, return_index=True)[1]
        constraints = np.concatenate([constraints, broken[distinct]])
    return nearest, constraints


def _broken(fit: PenalisedFit, coefficients: Floats) -> Iterator[Floats]:
    """Yield, for each feature, the worst constraint of each interval on which the score falls."""
    for place, feature in enumerate(fit.features):
        own = [
            (block, span, Intervals(fit.features, block.component, place))
            for block, span in zip(fit.blocks, fit.spans, strict=True)
            if feature.monotone and place in block.component
        ]
        gains = [each.gains(block.functions @ coefficients[span]) for block, span, each in own]
        if not gains or not gains[0].size:
            continue
        least = np.sum([each.min(axis=1) for each in gains], axis=0)
        falling = np.flatnonzero(least < -max(SLACK * np.abs(least).max(), 1e-9))
        rows = np.zeros((len(falling), len(coefficients)))
        for (block, span, intervals), each in zip(own, gains, strict=True):
            worst = each[falling].argmin(axis=1)
            rows[:, span] = intervals.gains_at(block.functions, falling, worst)
        yield rows
