"""Add fine detail to fitted tables, where the data gives significant evidence for it."""

import torch
from torch import Tensor

from clearsum_training.fit.dictionaries import build_atoms
from clearsum_training.fit.layout import Layout
from clearsum_training.fit.progress import Progress
from clearsum_training.fit.sample import Sample
from clearsum_training.fit.stopping import EarlyStopping
from clearsum_training.kernels.detail_step import detail_step
from clearsum_training.kernels.table_read import TableIndex, add_into_tables, read_tables

RIDGE = 2.0
SHRINKAGE = 0.25
MOMENTUM = 0.5
CURVATURE_EVERY = 10
TOLERANCE = 2e-4
PATIENCE = 15


@torch.no_grad()
def add_detail(
    tables: Tensor,
    intercept: Tensor,
    layout: Layout,
    index: TableIndex,
    sample: Sample,
    steps: int,
    progress: Progress,
) -> Tensor:
    """Take steps along the significant atoms, each with a line search for every bag."""
    atoms = build_atoms(layout, sample.device)
    scores = read_tables(tables, index) + intercept
    weights = sample.training[:, None]
    velocity, score_velocity = torch.zeros_like(tables), torch.zeros_like(scores)
    stopping = EarlyStopping(TOLERANCE, PATIENCE)
    for step in range(steps):
        loss = sample.held_out_loss(scores)
        if stopping.should_stop(step, loss, tables):
            break
        gradient, curvature = (each * weights for each in sample.derivatives(scores))
        if step % CURVATURE_EVERY == 0:
            cell_curvature = add_into_tables(curvature, index)
        descent = add_into_tables(gradient, index) / -(sample.loss.dispersion(loss) ** 0.5)
        direction = detail_step(descent, cell_curvature, atoms, RIDGE)
        direction = direction / (direction.abs().amax((0, 1)) + 1e-30)

        change = read_tables(direction, index)
        slope, bend = (gradient * change).sum((0, 1)), (curvature * change * change).sum((0, 1))
        length = -SHRINKAGE * slope / (bend + RIDGE)
        velocity.mul_(MOMENTUM).addcmul_(direction, length)
        score_velocity.mul_(MOMENTUM).addcmul_(change, length)
        tables = tables + velocity
        scores += score_velocity
        progress.report(step / steps)
    return stopping.best
