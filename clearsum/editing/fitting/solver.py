"""Fit a correction to a draft's tables. With β for the coefficients of its functions, minimise

    loss(the draft's scores + the correction) + Σ β² / (2 variance)

subject to the corrected score being monotone wherever the draft promises that. The first
coefficient moves the intercept. Newton's steps use a Hessian from a sample of the rows, one for
each output, and a line search on all rows makes up for what that leaves out.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import nnls

from clearsum.arrays import Floats
from clearsum.core.formula import Component, read_table, spread_rows
from clearsum.core.monotone import Intervals, remove_falls
from clearsum.editing.draft import Draft
from clearsum.editing.fitting.functions import Block
from clearsum.editing.fitting.losses import Loss

MOST_STEPS, MOST_CUTS, LINE_STEPS = 40, 40, 8
# A step that would lower the objective by less moves no table by a visible amount.
CONVERGED = 1e-4
# A step that has to be shorter than this share of Newton's shows that the Hessian is out of date.
STALE = 0.3
HESSIAN_WORK, FEWEST_HESSIAN_ROWS, MOST_HESSIAN_ROWS, ROWS_AT_ONCE = 1e11, 20_000, 100_000, 4096
# A fall of this share of the largest gain is left to `remove_falls`.
SLACK = 1e-6


class Correction:
    """Coefficients are [outputs, width]. `values` is [rows, features]."""

    def __init__(self, draft: Draft, blocks: Sequence[Block], values: Floats, loss: Loss) -> None:
        self.draft, self.blocks, self.values, self.loss = draft, blocks, values, loss
        ends = list(accumulate((len(each.terms) for each in blocks), initial=1))
        self.spans = [slice(*each) for each in pairwise(ends)]
        self.start = draft.formula.scores(values)
        self.zeros = np.zeros((self.start.shape[1], ends[-1]))
        self.has_promises = any(each.monotone for each in draft.features)
        # Those that held the last projection in place are likely to hold the next.
        self._constraints = np.zeros((0, ends[-1] + 1))

    def change(self, coefficients: Floats) -> Floats:
        """Return what the coefficients add to each row's scores."""
        total = np.tile(coefficients[:, 0], (len(self.values), 1))
        for component, table in self._tables(coefficients):
            total += read_table(
                table, self.draft.formula.axes(component), self.values[:, component]
            )
        return total

    def pull(self, descent: Floats) -> Floats:
        """Carry minus the loss's gradient from the rows to the coefficients."""
        pulls = [descent.sum(axis=0)[:, None]]
        for block in self.blocks:
            axes, values = self.draft.formula.axes(block.component), self.values[:, block.component]
            by_cell = spread_rows(axes, values, descent).reshape(len(block.functions), -1)
            pulls.append(by_cell.T @ block.functions)
        return np.hstack(pulls)

    def hessian(self, curvature: Floats) -> Floats:
        """Return the loss's, as [outputs, width, width]."""
        outputs, width = self.zeros.shape
        most = np.clip(HESSIAN_WORK / outputs / width**2, FEWEST_HESSIAN_ROWS, MOST_HESSIAN_ROWS)
        rows = np.random.default_rng(0).permutation(len(curvature))[: int(most)]
        hessian = np.zeros((outputs, width, width))
        for first in range(0, len(rows), ROWS_AT_ONCE):
            own = rows[first : first + ROWS_AT_ONCE]
            design = np.hstack([np.ones((len(own), 1)), *self._functions_at(self.values[own])])
            for output in range(outputs):
                rooted = design * np.sqrt(curvature[own, output, None])
                hessian[output] += rooted.T @ rooted
        return hessian * (len(curvature) / len(rows))

    def solve(self, variances: Floats) -> Floats:
        coefficients, scores, roots = self.zeros, self.start, None
        for count in range(MOST_STEPS):
            descent, curvature = self.loss.derivatives(scores)
            if roots is None:
                roots = np.linalg.cholesky(self.hessian(curvature) + np.diag(1 / variances))
            pull = self.pull(descent) - coefficients / variances
            step = np.array(
                [cho_solve((root, True), b) for root, b in zip(roots, pull, strict=True)]
            )
            if self.has_promises:
                step = self.project((coefficients + step)[0], roots[0]) - coefficients
            # After one whole step the start is monotone too, and so is all that lies between.
            must_finish = not count and next(self._broken(coefficients[0]), None) is not None
            if (step * pull).sum() < CONVERGED and not must_finish:
                break
            change = self.change(step)
            length = (
                1.0 if must_finish else self._length(scores, change, coefficients, step, variances)
            )
            coefficients, scores = coefficients + length * step, scores + length * change
            roots = None if length < STALE else roots
        return coefficients

    def corrected(self, coefficients: Floats) -> Draft:
        tables = self.draft.tables
        for component, table in self._tables(coefficients):
            tables[component] = tables[component] + table
        return without_falls(self.draft.with_tables(tables, coefficients[:, 0]))

    def _tables(self, coefficients: Floats) -> Iterator[tuple[Component, Floats]]:
        tables = self.draft.tables
        for block, span in zip(self.blocks, self.spans, strict=True):
            table = block.functions @ coefficients[:, span].T
            yield block.component, table.reshape(tables[block.component].shape)

    def _functions_at(self, values: Floats) -> Iterator[Floats]:
        for block in self.blocks:
            axes = self.draft.formula.axes(block.component)
            table = block.functions.reshape(*(axis.size for axis in axes), -1)
            yield read_table(table, axes, values[:, block.component])

    def _length(
        self, scores: Floats, change: Floats, coefficients: Floats, step: Floats, variances: Floats
    ) -> float:
        """The objective is convex, so shorten the step until it still slopes down at its end."""

        def fall(length: float) -> float:
            descent = self.loss.derivatives(scores + length * change)[0]
            prior = ((coefficients + length * step) * step / variances).sum()
            return float((descent * change).sum() - prior)

        length, first = 1.0, fall(0)
        for _ in range(LINE_STEPS):
            if (last := fall(length)) > -0.1 * first:
                break
            length *= max(first / (first - last), 0.1)
        return length

    def project(self, wanted: Floats, root: Floats) -> Floats:
        """Return the nearest monotone coefficients, where `root` is the metric's Cholesky factor.

        A constraint's row r means r[:-1]·β + r[-1] ≥ 0. With β = wanted + root⁻ᵀx, this asks for
        the shortest x within them, which is Lawson and Hanson's least distance problem.
        """
        nearest, constraints = wanted, self._constraints
        for _ in range(MOST_CUTS):
            if len(constraints):
                sides = solve_triangular(root, constraints[:, :-1].T, lower=True)
                lengths = np.linalg.norm(sides, axis=0)
                needs = -(constraints[:, :-1] @ wanted + constraints[:, -1]) / lengths
                unit = max(needs.max(), 1e-9)
                system, goal = np.vstack([sides / lengths, needs / unit]), np.zeros(len(sides) + 1)
                goal[-1] = 1
                multipliers = nnls(system, goal, maxiter=50 * len(constraints))[0]
                residual = system @ multipliers - goal
                if residual[-1] > -1e-9:  # These functions cannot mend it. `without_falls` will.
                    return nearest
                shift = -unit * residual[:-1] / residual[-1]
                nearest = wanted + solve_triangular(root.T, shift)
                constraints = constraints[multipliers > 0]
            if not (broken := list(self._broken(nearest))):
                break
            constraints = np.vstack([constraints, *broken])
        self._constraints = constraints
        return nearest

    def _broken(self, coefficients: Floats) -> Iterator[Floats]:
        """Yield, by feature, the worst constraint of each interval on which the score falls."""
        features, tables = self.draft.features, self.draft.tables
        moving = {
            each.component: (each, span) for each, span in zip(self.blocks, self.spans, strict=True)
        }
        for place, feature in enumerate(features):
            own = [each for each in tables if place in each]
            if not feature.monotone or not own or feature.axis().ordered < 2:
                continue
            rows = np.zeros((feature.axis().ordered - 1, len(coefficients) + 1))
            every = np.arange(len(rows))
            for component in own:
                intervals, table = Intervals(features, component, place), tables[component].ravel()
                gains = intervals.gains(table)
                worst = gains.argmin(axis=1)
                if component in moving:
                    block, span = moving[component]
                    worst = intervals.gains(table + block.functions @ coefficients[span]).argmin(1)
                    rows[:, span] = intervals.gains_at(block.functions, every, worst)
                rows[:, -1] += gains[every, worst]
            least = rows[:, :-1] @ coefficients + rows[:, -1]
            scale = sum(np.ptp(tables[each]) for each in own) + np.abs(least).max()
            falls = (least < -SLACK * scale) & (np.abs(rows[:, :-1]).max(axis=1) > 1e-12)
            if falls.any():
                yield rows[falls]


def without_falls(draft: Draft) -> Draft:
    """Make every promise of monotonicity exact, by filling what small falls are left."""
    tables = draft.tables
    remove_falls(draft.features, tables)
    return draft.with_tables(tables)
