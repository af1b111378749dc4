"""Fit a fixed list of components, with no gates: trees and lattices first, then detail."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from clearsum_training.fit.detail import add_detail
from clearsum_training.fit.layout import Layout
from clearsum_training.fit.progress import Progress
from clearsum_training.fit.sample import WATCHED_ROWS, Sample
from clearsum_training.fit.shapes import Shapes
from clearsum_training.fit.stopping import EarlyStopping
from clearsum_training.kernels.table_read import TableIndex, read_tables

SHAPE_STEPS = 60
WATCH_EVERY = 5
TOLERANCE = 1e-3
PATIENCE = 20
# Detail restores the part of the shapes that the data supports, and leaves out their noise.
SHAPE_SHARE = 0.7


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
    detail_steps: int,
    random: np.random.Generator,
    progress: Progress,
) -> Fit:
    index = layout.index(sample.values, sample.device)
    intercept = sample.loss.best_constant(sample.target, sample.weights)[:, None]
    shapes = Shapes(layout, sample, depth, random)
    smooth = _fit_shapes(shapes, intercept, index, sample, progress.part(0, 0.2))
    tables = add_detail(
        smooth * SHAPE_SHARE, intercept, layout, index, sample, detail_steps, progress.part(0.2, 1)
    )
    return Fit(layout, tables, intercept, read_tables(tables, index) + intercept)


def _fit_shapes(
    shapes: Shapes, intercept: Tensor, index: TableIndex, sample: Sample, progress: Progress
) -> Tensor:
    stopping = EarlyStopping(TOLERANCE, PATIENCE)
    for step, rows in zip(range(SHAPE_STEPS + 1), sample.batches(), strict=False):
        tables = shapes.tables()
        if step % WATCH_EVERY == 0:
            scores = read_tables(tables.detach(), index.rows(WATCHED_ROWS)) + intercept
            loss = sample.held_out_loss(scores, WATCHED_ROWS)
            if stopping.should_stop(step, loss, tables.detach()):
                break
        sample.objective(read_tables(tables, index.rows(rows)) + intercept, rows).backward()
        for parameter in shapes.parameters:
            parameter.step()
        progress.report(step / SHAPE_STEPS)
    return stopping.best
