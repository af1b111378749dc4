"""The objective of the final fit, and Newton's method on it.

Each component's table is a sum of fixed functions (`blocks.py`). With β for all their coefficients,
the fit minimises

    Σ_rows weight · loss(target, intercept + Σ tables at the row) / noise  +  Σ β² / (2 variance)

subject to the score being monotone where that is asked (`monotone.py`). This is convex, so it has
one answer, whatever the seed or the order of the rows. `noise` puts the loss in units of
log-likelihood. Each term's variance is estimated from the rows (`likelihood.py`). The inverse of
the objective's Hessian is the coefficients' covariance, which gives the evidence for each
component and the intervals.

Each class has a Hessian of its own. What that leaves out, that classes compete for probability,
is made up for by conjugate directions and a line search on the true objective.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats
from clearsum.core.features import Feature
from clearsum_training.engine.sample import Sample
from clearsum_training.kernels.dense import solve
from clearsum_training.solver.blocks import Block
from clearsum_training.solver.design import CellSums, Design
from clearsum_training.solver.many_levels import ManyLevels
from clearsum_training.solver.matrices import covariance_of, precision_root, submatrices, whiten
from clearsum_training.solver.products import Columns, hessian, score_variances

INTERCEPT_VARIANCE = 1e4
# A step that would gain less log-likelihood than this moves no table by a visible amount.
CONVERGED = 1e-3
# While a step promises or gains more than this, evidence would mislead, so the steps go on.
FAR, MOST_STEPS = 10.0, 100
HALVINGS = 12
# A step that has to be shorter than this share of Newton's shows that the Hessian is out of date.
STALE = 0.3
# For `_damp`: the curvature that a row gets for its squared gradient, which at a gradient of 1 is
# the most that log loss can have, and the share of the last Hessian that is kept.
CURVATURE_OF_ERROR, REMEMBERED = 0.25, 0.3
# No coefficient starts further from 0 than this many of its prior's standard deviations.
FURTHEST = 8
# Bounds the noise from below where a target is fitted exactly, at about float32's precision.
LEAST_NOISE = 1e-8
# A row that decides more than this share of its own score has a part of the model to itself.
HIGH_LEVERAGE = 0.7
# Leverage costs as much as a Hessian, and among more rows than this, one sways a variance little.
MOST_ROWS_FOR_LEVERAGE = 10_000


class PenalisedFit:
    """The state of the fit. After changing `blocks` or their terms, call `linearise`.

    scores, descent, curvature: [rows, outputs]. `descent` is minus the first term's gradient.
    hessian: the loss's, as [outputs, width, width], with the intercept first.
    taken_variances: the prior variances as they were when `hessian` last changed.
    ran_out_of_steps: whether the last `converge` was cut short, far from the minimum.
    """

    def __init__(self, features: Sequence[Feature], sample: Sample, outputs: int) -> None:
        self.features, self.outputs = features, outputs
        self.blocks: list[Block] = []
        self.many_levels: list[ManyLevels] = []
        self.intercept = sample.intercept()[:, 0].cpu().double().numpy()
        self.noise, self._degrees_of_freedom = 1.0, 1.0
        self.ran_out_of_steps = False
        self._root: Tensor | None = None
        self._present_loss: float | None = None
        self.use(sample, len(sample))

    def use(self, sample: Sample, hessian_rows: int) -> None:
        """Go on with other rows, of which the first `hessian_rows` stand for all in the Hessian."""
        self.sample, self._hessian_rows = sample, min(hessian_rows, len(sample))
        self.design = Design(self.features, [], sample)
        self._read_blocks()
        self._estimate_noise()
        self.linearise()

    @property
    def spans(self) -> list[slice]:
        """Where each block's coefficients lie."""
        ends = accumulate([block.width for block in self.blocks], initial=1)
        return [slice(*each) for each in pairwise(ends)]

    @property
    def coefficients(self) -> Floats:
        return np.column_stack([self.intercept, *(block.coefficients for block in self.blocks)])

    @property
    def variances(self) -> Floats:
        return np.concatenate([[INTERCEPT_VARIANCE], *(b.prior_variances for b in self.blocks)])

    @property
    def root(self) -> Tensor:
        """The `precision_root` of the objective's Hessian, for `taken_variances`."""
        if self._root is None:
            self._root = precision_root(self.hessian, self.taken_variances)
        return self._root

    def covariance(self) -> Tensor:
        return covariance_of(self.root)

    def columns(self) -> Columns:
        return self.design.columns([block.functions for block in self.blocks])

    def linearise(self) -> None:
        """Work out the Hessian at the present coefficients."""
        self._read_blocks()
        self._take(self._hessian_for(self.curvature))

    def keep(self, terms: Sequence[Sequence[bool]]) -> None:
        """Keep these terms of each block, and drop the blocks that have none left."""
        kept = [np.array(own)[block.owners] for block, own in zip(self.blocks, terms, strict=True)]
        for block, own in zip(self.blocks, terms, strict=True):
            block.keep(own)
        self.blocks = [block for block in self.blocks if block.terms]
        columns = np.flatnonzero(np.concatenate([[True], *kept]))
        self._take(submatrices(self.hessian, columns, columns))
        self._read_blocks()

    def pull(self) -> Floats:
        """Return minus the loss's gradient in the coefficients."""
        by_cell = self.design.by_cell(self.descent)
        pulls = [each.T @ block.functions for each, block in zip(by_cell, self.blocks, strict=True)]
        return np.column_stack([self.descent.sum(0, dtype=torch.float64).cpu().numpy(), *pulls])

    def newton_step(self) -> tuple[Floats, Floats]:
        """Return minus the objective's gradient, and the step to its quadratic's minimum."""
        descent = self.pull() - self.coefficients / self.variances
        step = whiten(self.root, self.tensor(descent.copy())[..., None])
        solve(self.root, step, upper=True)
        return descent, step[..., 0].cpu().numpy()

    def converge(self, steps: int) -> None:
        """Minimise the objective without its constraints, and then estimate the noise again.

        It takes more than `steps` only while it is far from the minimum.
        """
        limits = FURTHEST * np.sqrt(self.variances)
        self.move_to(self.coefficients.clip(-limits, limits))
        self._shrink()
        self._descend(steps)
        if not self.sample.loss.has_known_noise:
            unused = self.covariance().diagonal(dim1=1, dim2=2).cpu().numpy() / self.variances
            of_levels = sum(each.degrees_of_freedom() for each in self.many_levels)
            self._degrees_of_freedom = ((1 - unused).sum() + of_levels) / self.outputs
        before = self.noise
        self._estimate_noise()
        if self.noise != before:
            self._take(self.hessian.mul_(before / self.noise))

    def search_line(self, direction: Floats, descent: Floats, longest: float = np.inf) -> float:
        """Move along `direction` if that lowers the objective, and return how far."""
        change = self._scores_of(direction)
        coefficients, variances = self.coefficients, self.variances
        bend = self.sample.loss.curvature_along(self.scores, change, self.curvature)
        bend += (direction**2 / variances).sum()
        length = min((direction * descent).sum() / max(bend, 1e-300), longest)
        before = self.objective()
        for _ in range(HALVINGS):
            scores, moved = self.scores + length * change, coefficients + length * direction
            if (loss := self.loss(scores)) + _penalty(moved, variances) < before:
                self.move_to(moved, scores)
                self._present_loss = loss
                return float(length)
            length /= 2
        return 0.0

    def move_to(self, coefficients: Floats, scores: Tensor | None = None) -> None:
        self.intercept = coefficients[:, 0].copy()
        for block, span in zip(self.blocks, self.spans, strict=True):
            block.coefficients = coefficients[:, span].copy()
        self.scores = self._scores_of(coefficients) + self._of_levels if scores is None else scores
        self._differentiate()

    def refresh_levels(self) -> None:
        """Call this after changing `many_levels`."""
        components = [each.component for each in self.many_levels]
        design = Design(self.features, components, self.sample)
        self._of_levels = design.scores([each.values for each in self.many_levels], self.outputs)
        self.move_to(self.coefficients)

    def cell_sums(self) -> list[CellSums]:
        return self.design.cell_sums(self.descent, self.curvature)

    def measure_noise_ratios(self) -> None:
        """Only of fitted blocks, since a new one's own effect would count as noise."""
        all_sums = self.design.cell_sums(self._unflattered_descent(), self.curvature)
        for block, sums in zip(self.blocks, all_sums, strict=True):
            if block.coefficients.any():
                block.noise_ratio = sums.noise_ratio(block.functions**2 @ block.variances)

    def loss(self, scores: Tensor) -> float:
        """Return the objective's first term."""
        losses = self.sample.losses(scores[..., None])[:, 0]
        return float((losses * self.sample.weights).sum(dtype=torch.float64)) / self.noise

    def present_loss(self) -> float:
        if self._present_loss is None:
            self._present_loss = self.loss(self.scores)
        return self._present_loss

    def objective(self) -> float:
        return self.present_loss() + _penalty(self.coefficients, self.variances)

    def rise(self, place: int, change: Floats) -> tuple[float, float]:
        """Return the loss's rise beyond its slope if `change` is added to one block's coefficients,
        and the rise that the Hessian expects."""
        own = self.design.contribution(place, self.blocks[place].functions @ change.T)
        slope = -float((self.descent * own).sum())
        expected = self.sample.loss.curvature_along(self.scores, own, self.curvature) / 2
        return self.loss(self.scores + own) - self.present_loss() - slope, expected

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.sample.device)

    def _shrink(self) -> None:
        """Halve the model while that helps. Where most scores are extreme, steps do little."""
        while True:
            halved, scores = self.coefficients / 2, (self.scores + self._of_levels) / 2
            if not self.loss(scores) + _penalty(halved, self.variances) < self.objective() - FAR:
                return
            self.move_to(halved, scores)

    def _descend(self, steps: int) -> None:
        direction = last_descent = last_step = None
        is_damped, gain, self.ran_out_of_steps = False, 0.0, False
        for count in range(MOST_STEPS):
            descent, step = self.newton_step()
            promise = (step * descent).sum()
            if promise < CONVERGED or (count >= steps and max(promise, gain) < FAR):
                if not is_damped:
                    break
                self.linearise()  # Damping understates what is left to gain.
                is_damped, direction = False, None
                continue
            is_just_damped = is_damped and direction is None
            if direction is None or last_descent is None or last_step is None:
                direction = step
            else:  # Polak and Ribière's rule.
                carried = (step * (descent - last_descent)).sum() / (last_step * last_descent).sum()
                direction = step + max(carried, 0) * direction
                direction = direction if (direction * descent).sum() > 0 else step
            last_descent, last_step, before = descent, step, self.objective()
            length = self.search_line(direction, descent)
            gain = before - self.objective()
            if not length and (is_just_damped or promise <= 1):
                break
            if is_just_damped and count >= steps and gain < 1:
                break  # At a kink in the loss, steps keep promising what none can gain.
            if length < STALE and promise > 1:
                self._damp()
                is_damped, direction = True, None
        else:
            self.ran_out_of_steps = True
        if is_damped:  # Evidence and intervals need the true Hessian.
            self.linearise()

    def _damp(self) -> None:
        """Take a Hessian that gives safe steps far from the minimum.

        A row that is scored confidently and wrongly has a gradient but no curvature, so the true
        Hessian asks for a boundless step. Such a row is given some here. And a row that the last
        step made certain could be thrown back by the next, so some of its old curvature is kept.
        """
        curvature = torch.maximum(self.curvature, CURVATURE_OF_ERROR * self.descent.square())
        self._take(self._hessian_for(curvature).add_(self.hessian, alpha=REMEMBERED))

    def _hessian_for(self, curvature: Tensor) -> Tensor:
        rows = self._hessian_rows
        return hessian(self.columns(), curvature[:rows] * (len(self.sample) / rows))

    def _take(self, matrices: Tensor) -> None:
        """Its factor waits until it is wanted, since the variances often change first."""
        self.hessian, self.taken_variances = matrices, self.variances
        self._root = None

    def _read_blocks(self) -> None:
        if (components := [block.component for block in self.blocks]) != self.design.components:
            self.design = Design(self.features, components, self.sample)
        self.refresh_levels()

    def _unflattered_descent(self) -> Tensor:
        """An outlier that the fit bends to leaves no error, and would pass for evidence. So a row
        with high leverage counts with the error that it would have if it were left out."""
        if self.sample.loss.has_known_noise or len(self.sample) > MOST_ROWS_FOR_LEVERAGE:
            return self.descent
        variances = score_variances(self.columns(), len(self.sample), self.root[:1])
        leverage = self.curvature * variances[:, None]
        at_minimum = self.descent - self.curvature * self._scores_of(self.newton_step()[1])
        left_out = at_minimum / (1 - leverage).clamp(min=1e-3)
        return torch.where(leverage > HIGH_LEVERAGE, left_out, self.descent)

    def _scores_of(self, coefficients: Floats) -> Tensor:
        tables = [
            block.functions @ coefficients[:, span].T
            for block, span in zip(self.blocks, self.spans, strict=True)
        ]
        return self.design.scores(tables, self.outputs) + self.tensor(coefficients[:, 0]).float()

    def _differentiate(self) -> None:
        gradient, curvature = self.sample.derivatives(self.scores[..., None])
        weights = self.sample.weights[:, None] / self.noise
        self.descent, self.curvature = gradient[..., 0] * -weights, curvature[..., 0] * weights
        self._present_loss = None

    def _estimate_noise(self) -> None:
        """In a true likelihood, the gradient's variance equals its curvature. The noise is the
        factor that makes it so here, times the factor by which rows of one group repeat each other.
        """
        noise, scatter = 1.0, float(self.descent.square().sum(dtype=torch.float64))
        if not self.sample.loss.has_known_noise:
            left = max(1 - self._degrees_of_freedom / len(self.sample), 0.2)
            curvature = float(self.curvature.sum(dtype=torch.float64))
            noise = self.noise * scatter / max(curvature, 1e-300) / left
        if (groups := self.sample.groups) is not None and scatter > 0:
            totals = self.descent.new_zeros(int(groups.max()) + 1, self.outputs)
            totals.index_add_(0, groups, self.descent)
            noise *= max(1.0, float(totals.square().sum(dtype=torch.float64)) / scatter)
        self.noise = max(noise, LEAST_NOISE)
        self._differentiate()


def _penalty(coefficients: Floats, variances: Floats) -> float:
    return float((coefficients**2 / variances).sum()) / 2
