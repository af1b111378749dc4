"""Add fine detail to fitted tables, where the data gives significant evidence for it."""

from dataclasses import dataclass, replace
from itertools import count

import torch
from torch import Tensor

from clearsum_training.fit.batches import WATCHED_ROWS, Batches, watched_loss
from clearsum_training.fit.dictionaries import build_atoms
from clearsum_training.fit.layout import Layout
from clearsum_training.fit.progress import Progress
from clearsum_training.fit.replay import Replay
from clearsum_training.fit.sample import Sample
from clearsum_training.fit.stopping import EarlyStopping
from clearsum_training.kernels.detail_step import detail_step
from clearsum_training.kernels.table_index import TableIndex
from clearsum_training.kernels.table_read import add_into_tables, read_tables

RIDGE = 2.0
SHRINKAGE = 0.25
# Across batches, momentum also averages out their noise.
MOMENTUM_ON_ALL_ROWS, MOMENTUM_ACROSS_BATCHES = 0.5, 0.85
CURVATURE_EVERY = 10
WATCH_EVERY = 5
# Rows × outputs. Where outcomes are rare, detail gains too little to show in fewer.
WATCHED_SCORES = 65536
# Coarse effects show in few rows, so batches start small and grow when they stop yielding.
FIRST_BATCH_ROWS = {"cpu": 12_000, "cuda": 100_000}
BATCH_GROWTH = 3
HASTE_BEFORE_LAST_BATCH = 5


@dataclass(frozen=True)
class Effort:
    """Each size of batch ends after `steps`, or once `patience` steps gain under `tolerance`."""

    steps: int
    patience: int
    tolerance: float
    batch_sizes: int = 2


class Detail:
    """Steps along the significant atoms, each with a line search for every bag.

    `active` is [components, bags]. A bag leaves its other components as they are.
    """

    def __init__(
        self,
        tables: Tensor,
        intercept: Tensor,
        layout: Layout,
        index: TableIndex,
        sample: Sample,
        active: Tensor | None = None,
    ) -> None:
        self._tables, self._intercept = tables.clone(), intercept
        self._index, self._sample = index, sample
        self._atoms = build_atoms(layout, sample.device)
        self._owners = layout.owners(sample.device)
        everywhere = tables.new_ones(len(layout.components), 1, sample.bags)
        self._active = everywhere if active is None else everywhere * active[:, None]
        self._velocity = torch.zeros_like(tables)
        self._curvature = torch.zeros_like(tables)
        self._noise = tables.new_ones(())

    @torch.no_grad()
    def fit(self, effort: Effort, progress: Progress) -> tuple[Tensor, float]:
        """Return the tables with the lowest held-out loss, and that loss."""
        first, rows = FIRST_BATCH_ROWS[self._sample.device.type], len(self._sample)
        # Each class adds the work of a whole model, so a single output can afford larger batches.
        stages = effort.batch_sizes + (self._sample.loss.outputs == 1)
        sizes = [first * BATCH_GROWTH**stage for stage in range(stages)]
        sizes = sorted({rows if 2 * size > rows else size for size in sizes})
        hasty = replace(effort, tolerance=effort.tolerance * HASTE_BEFORE_LAST_BATCH)
        for stage, size in enumerate(sizes):
            part = progress.part(stage / len(sizes), (stage + 1) / len(sizes))
            stopping = self._fit_batches(size, effort if size == sizes[-1] else hasty, part)
            self._tables = stopping.best
        return stopping.best, stopping.lowest

    def _fit_batches(self, size: int, effort: Effort, progress: Progress) -> EarlyStopping:
        self._batches = Batches(self._sample, self._index, size)
        self._velocity.zero_()
        self._scores = self._read()
        self._score_velocity = torch.zeros_like(self._scores)
        take_step = Replay(self._step, self._sample.device)
        stopping = EarlyStopping(effort.tolerance, effort.patience)
        watch_every = 1 if self._batches.is_whole else WATCH_EVERY
        for step in count():
            if step % watch_every == 0:
                loss = self._held_out_loss()
                if stopping.should_stop(step, loss, self._tables) or step >= effort.steps:
                    break
            self._batches.advance()
            if step % CURVATURE_EVERY == 0:
                self._measure_curvature(loss)
            take_step()
            progress.report(step / effort.steps)
        return stopping

    def _read(self) -> Tensor:
        return read_tables(self._tables, self._batches.index) + self._intercept

    def _current_scores(self) -> Tensor:
        """When every step sees the same rows, their scores are updated instead of read."""
        return self._scores if self._batches.is_whole else self._read()

    def _held_out_loss(self) -> float:
        if self._batches.is_whole:
            return self._sample.held_out_loss(self._scores)
        rows = max(WATCHED_SCORES // self._sample.loss.outputs, WATCHED_ROWS, self._batches.size)
        return watched_loss(self._tables, self._intercept, self._index, self._sample, rows)

    def _measure_curvature(self, loss: float) -> None:
        _, curvature = self._batches.derivatives(self._current_scores())
        self._curvature.copy_(add_into_tables(curvature, self._batches.index))
        self._noise.fill_(self._sample.loss.dispersion(loss) ** 0.5)

    def _step(self) -> None:
        index = self._batches.index
        gradient, curvature = self._batches.derivatives(self._current_scores())
        direction = self._direction(add_into_tables(gradient, index) / -self._noise)
        change = read_tables(direction, index)
        slope, bend = (gradient * change).sum((0, 1)), (curvature * change * change).sum((0, 1))
        # Never backwards, which could break monotonicity.
        length = (-SHRINKAGE * slope / (bend + RIDGE)).clamp(min=0)
        momentum = MOMENTUM_ON_ALL_ROWS if self._batches.is_whole else MOMENTUM_ACROSS_BATCHES
        self._tables += self._velocity.mul_(momentum).addcmul_(direction, length)
        if self._batches.is_whole:
            self._scores += self._score_velocity.mul_(momentum).addcmul_(change, length)

    def _direction(self, descent: Tensor) -> Tensor:
        moves = detail_step(descent, self._curvature, self._atoms, RIDGE)
        gains = moves.new_zeros(len(self._active), *moves.shape[1:])
        gains = gains.index_add_(0, self._owners, moves * descent) * self._active
        # Left alone, the one most significant component would take the whole step.
        shares = gains / (gains.amax((0, 1)) + 1e-30)
        moves = moves * (shares.clamp(min=1e-12).rsqrt() * self._active).index_select(
            0, self._owners
        )
        return moves / (moves.abs().amax((0, 1)) + 1e-30)
