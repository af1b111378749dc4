"""Add fine detail to fitted tables, where the data gives significant evidence for it."""

from dataclasses import replace
from itertools import count

import torch
from torch import Tensor

from clearsum_training.detail.dictionaries import build_basis
from clearsum_training.engine.batches import Batches, monitored_loss
from clearsum_training.engine.capture import CapturedStep
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.progress import Progress
from clearsum_training.engine.sample import Sample
from clearsum_training.engine.stopping import EarlyStopping
from clearsum_training.kernels.detail_step import detail_step
from clearsum_training.kernels.table_index import TableIndex
from clearsum_training.kernels.table_read import add_into_tables, read_tables
from clearsum_training.recipe import Effort, Recipe


class Detail:
    """Steps along the significant basis functions, each with a line search for every bag.

    `active` is [components, bags]. A bag leaves its other components as they are.
    """

    def __init__(
        self,
        tables: Tensor,
        layout: Layout,
        index: TableIndex,
        sample: Sample,
        recipe: Recipe,
        active: Tensor | None = None,
    ) -> None:
        self._recipe, self._fewest_monitored_rows = recipe.detail, recipe.engine.monitored_rows
        self._tables, self._intercept = tables.clone(), sample.intercept()
        self._index, self._sample = index, sample
        self._basis = build_basis(layout, recipe.detail.priors, sample.device)
        self._owners = layout.owners(sample.device)
        everywhere = tables.new_ones(len(layout.components), 1, sample.bags)
        self._active = everywhere if active is None else everywhere * active[:, None]
        self._velocity = torch.zeros_like(tables)
        self._curvature = torch.zeros_like(tables)
        self._noise = tables.new_ones(())

    @torch.no_grad()
    def fit(self, effort: Effort, progress: Progress) -> tuple[Tensor, float]:
        """Return the tables with the lowest out-of-bag loss, and that loss."""
        recipe = self._recipe
        first, rows = recipe.first_batch_rows.on(self._sample.device.type), len(self._sample)
        # Each class adds the work of a whole model, so a single output can afford larger batches.
        stages = effort.batch_sizes + (self._sample.loss.outputs == 1)
        sizes = [first * recipe.batch_growth**stage for stage in range(stages)]
        sizes = sorted({rows if 2 * size > rows else size for size in sizes})
        early = replace(effort, tolerance=effort.tolerance * recipe.early_tolerance_factor)
        for stage, size in enumerate(sizes):
            own = progress.stage(stage / len(sizes), (stage + 1) / len(sizes))
            stopping = self._fit_batches(size, effort if size == sizes[-1] else early, own)
            self._tables = stopping.best
        return stopping.best, stopping.lowest

    def _fit_batches(self, size: int, effort: Effort, progress: Progress) -> EarlyStopping:
        self._batches = Batches(self._sample, self._index, size)
        self._velocity.zero_()
        self._scores = self._read()
        self._score_velocity = torch.zeros_like(self._scores)
        take_step = CapturedStep(self._step, self._sample.device)
        stopping = EarlyStopping(effort.tolerance, effort.patience)
        monitor_every = 1 if self._batches.is_whole else self._recipe.monitor_every
        for step in count():
            if step % monitor_every == 0:
                loss = self._out_of_bag_loss()
                if stopping.should_stop(step, loss, self._tables) or step >= effort.steps:
                    break
            self._batches.advance()
            if step % self._recipe.curvature_every == 0:
                self._measure_curvature(loss)
            take_step()
            progress.report(step / effort.steps)
        return stopping

    def _read(self) -> Tensor:
        return read_tables(self._tables, self._batches.index) + self._intercept

    def _current_scores(self) -> Tensor:
        """When every step sees the same rows, their scores are updated instead of read."""
        return self._scores if self._batches.is_whole else self._read()

    def _out_of_bag_loss(self) -> float:
        if self._batches.is_whole:
            return self._sample.out_of_bag_loss(self._scores)
        rows = self._recipe.monitored_scores // self._sample.loss.outputs
        rows = max(rows, self._fewest_monitored_rows, self._batches.size)
        return monitored_loss(self._tables, self._intercept, self._index, self._sample, rows)

    def _measure_curvature(self, loss: float) -> None:
        _, curvature = self._batches.derivatives(self._current_scores())
        self._curvature.copy_(add_into_tables(curvature, self._batches.index))
        self._noise.fill_(self._sample.loss.dispersion(loss) ** 0.5)

    def _step(self) -> None:
        recipe, index, is_whole = self._recipe, self._batches.index, self._batches.is_whole
        gradient, curvature = self._batches.derivatives(self._current_scores())
        direction = self._direction(add_into_tables(gradient, index) / -self._noise)
        change = read_tables(direction, index)
        slope, bend = (gradient * change).sum((0, 1)), (curvature * change * change).sum((0, 1))
        # Never backwards, which could break monotonicity.
        length = (-recipe.shrinkage * slope / (bend + recipe.ridge)).clamp(min=0)
        momentum = recipe.momentum_on_all_rows if is_whole else recipe.momentum_across_batches
        self._tables += self._velocity.mul_(momentum).addcmul_(direction, length)
        if is_whole:
            self._scores += self._score_velocity.mul_(momentum).addcmul_(change, length)

    def _direction(self, descent: Tensor) -> Tensor:
        moves = detail_step(descent, self._curvature, self._basis, self._recipe.ridge)
        gains = moves.new_zeros(len(self._active), *moves.shape[1:])
        gains = gains.index_add_(0, self._owners, moves * descent) * self._active
        # Left alone, the one most significant component would take the whole step.
        shares = gains / (gains.amax((0, 1)) + 1e-30)
        moves = moves * (shares.clamp(min=1e-12).rsqrt() * self._active).index_select(
            0, self._owners
        )
        return moves / (moves.abs().amax((0, 1)) + 1e-30)
