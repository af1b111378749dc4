"""Fit the smooth shapes of a fixed list of components, with Adam."""

from torch import Tensor

from clearsum_training.engine.batches import Batches, monitored_loss
from clearsum_training.engine.capture import CapturedStep
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.optimiser import descend
from clearsum_training.engine.progress import Progress
from clearsum_training.engine.sample import Sample
from clearsum_training.engine.stopping import EarlyStopping
from clearsum_training.kernels.table_index import TableIndex
from clearsum_training.kernels.table_read import read_tables
from clearsum_training.shapes.shapes import Shapes
from clearsum_training.specification import FitContext


def fit_shapes(
    layout: Layout, index: TableIndex, sample: Sample, context: FitContext, progress: Progress
) -> Tensor:
    """Return the tables with the lowest out-of-bag loss, as [cells, outputs, bags]."""
    recipe, engine = context.recipe.shapes, context.recipe.engine
    shapes, intercept = Shapes(layout, sample, context), sample.intercept()
    batches = Batches(sample, index, engine.batch_rows.on(sample.device.type))

    def step() -> None:
        scores = read_tables(shapes.tables(), batches.index) + intercept
        descend(batches.objective(scores), shapes.parameters)

    take_step = CapturedStep(step, sample.device)
    stopping = EarlyStopping(recipe.tolerance, recipe.patience)
    for done in range(0, recipe.steps + 1, recipe.monitor_every):
        for _ in range(recipe.monitor_every if done else 0):
            batches.advance()
            take_step()
        tables = shapes.tables().detach()
        loss = monitored_loss(tables, intercept, index, sample, engine.monitored_rows)
        if stopping.should_stop(done, loss, tables):
            break
        progress.report(done / recipe.steps)
    return stopping.best
