"""Fit a fixed list of components, with no gates: trees and lattices first, then detail."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from clearsum_training.fit.batches import BATCH_ROWS, Batches, watched_loss
from clearsum_training.fit.detail import Detail, Effort
from clearsum_training.fit.layout import Layout
from clearsum_training.fit.parameters import descend
from clearsum_training.fit.progress import Progress
from clearsum_training.fit.replay import Replay
from clearsum_training.fit.sample import Sample
from clearsum_training.fit.shapes import Shapes
from clearsum_training.fit.stopping import EarlyStopping
from clearsum_training.kernels.table_index import TableIndex
from clearsum_training.kernels.table_read import read_tables

SHAPE_STEPS = 60
WATCH_EVERY = 10
TOLERANCE = 1e-3
PATIENCE = 20
# Detail restores the part of the shapes that the data supports, and leaves out their noise.
SHAPE_SHARE = 0.6


@dataclass(frozen=True)
class Fit:
    """tables: [cells, outputs, bags]; intercept: [outputs, 1]; scores: [rows, outputs, bags]"""

    layout: Layout
    tables: Tensor
    intercept: Tensor
    scores: Tensor


def refit(
    layout: Layout,
    sample: Sample,
    depth: int,
    effort: Effort,
    random: np.random.Generator,
    progress: Progress,
) -> Fit:
    index = layout.index(sample.positions)
    intercept = sample.intercept()
    shapes = Shapes(layout, sample, depth, random)
    smooth = _fit_shapes(shapes, intercept, index, sample, progress.part(0, 0.2))
    detail = Detail(smooth * SHAPE_SHARE, intercept, layout, index, sample)
    tables, _ = detail.fit(effort, progress.part(0.2, 1))
    return Fit(layout, tables, intercept, read_tables(tables, index) + intercept)


def _fit_shapes(
    shapes: Shapes, intercept: Tensor, index: TableIndex, sample: Sample, progress: Progress
) -> Tensor:
    batches = Batches(sample, index, BATCH_ROWS[sample.device.type])

    def step() -> None:
        scores = read_tables(shapes.tables(), batches.index) + intercept
        descend(batches.objective(scores), shapes.parameters)

    take_step = Replay(step, sample.device)
    stopping = EarlyStopping(TOLERANCE, PATIENCE)
    for done in range(0, SHAPE_STEPS + 1, WATCH_EVERY):
        for _ in range(WATCH_EVERY if done else 0):
            batches.advance()
            take_step()
        tables = shapes.tables().detach()
        if stopping.should_stop(done, watched_loss(tables, intercept, index, sample), tables):
            break
        progress.report(done / SHAPE_STEPS)
    return stopping.best
