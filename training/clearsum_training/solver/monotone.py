"""Hold the score monotone.

The constraint is the one that `clearsum verify` proves: on each interval of a monotone feature, its
main effect's gain plus the least gain of each of its pairs is not negative. It binds the sum, so a
pair may fall where the main effect rises enough. That is one linear constraint for each interval
and each choice of the other features' slots. Only those that a solution breaks are ever written
down, and Newton's step is projected onto them in the Hessian's own metric.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.optimize import nnls

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Feature
from clearsum.core.formula import Component
from clearsum_training.solver.penalised_fit import CONVERGED, PenalisedFit

MOST_STEPS, MOST_CUTS = 6, 40
# A fall of this share of the largest gain is left to `remove_falls`.
SLACK = 1e-5


class _Intervals:
    """The intervals between a monotone feature's fine knots, as one component's axis sees them."""

    def __init__(self, features: Sequence[Feature], component: Component, feature: int) -> None:
        own, order = features[feature], len(component)
        self.shape = [features[each].axis(order).size for each in component]
        self.axis, self.direction = component.index(feature), own.monotone
        knots = own.axis().slot_values()[: own.axis().ordered]
        places = np.add(*own.axis(order).locate(knots))
        # Each lies inside one of the axis's own intervals, and spans this share of it.
        self.inside, self.shares = places[:-1].astype(np.int64), np.diff(places)

    def lines(self, cells: Floats) -> Floats:
        """View [cells, ...] as [this axis's slots, all other axes' slots, ...]."""
        moved = np.moveaxis(cells.reshape(*self.shape, *cells.shape[1:]), self.axis, 0)
        return moved.reshape(len(moved), -1, *cells.shape[1:])

    def gains(self, table: Floats) -> Floats:
        """Return [intervals, other slots]: the change in the promised direction."""
        changes = np.diff(self.lines(table), axis=0)[self.inside]
        return np.asarray(self.direction * self.shares[:, None] * changes)

    def gains_at(self, functions: Floats, intervals: Ints, slots: Ints) -> Floats:
        """Return each function's gain at the given places, as [places, functions]."""
        lines, low = self.lines(functions), self.inside[intervals]
        changes = lines[low + 1, slots] - lines[low, slots]
        return np.asarray(self.direction * self.shares[intervals, None] * changes)


def converge_monotone(fit: PenalisedFit) -> None:
    """Go from the unconstrained minimum to the constrained one."""
    root = torch.linalg.cholesky(fit.covariance[0]).cpu().numpy()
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
            (block, span, _Intervals(fit.features, block.component, place))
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


def remove_falls(features: Sequence[Feature], tables: dict[Component, Floats]) -> None:
    """Make the promise exact. The projection leaves tiny falls, and this adds what fills them.

    `tables` are [cells, 1]. The filling is a function of one feature, so it breaks no other's.
    """
    for place, feature in enumerate(features):
        own = {
            component: _Intervals(features, component, place)
            for component in sorted(tables, key=len)
            if feature.monotone and place in component
        }
        if not own or feature.axis().ordered < 2:
            continue
        gains = [each.gains(tables[component][:, 0]).min(axis=1) for component, each in own.items()]
        falls = np.maximum(-np.sum(gains, axis=0), 0)
        component, intervals = next(iter(own.items()))
        rises = np.zeros(feature.axis(len(component)).ordered - 1)
        np.maximum.at(rises, intervals.inside, falls / intervals.shares.clip(1e-300))
        filling = np.zeros(intervals.shape[intervals.axis])
        filling[1 : len(rises) + 1] = feature.monotone * rises.cumsum()
        slots = np.indices(intervals.shape)[intervals.axis].ravel()
        tables[component] = tables[component] + filling[slots, None]
