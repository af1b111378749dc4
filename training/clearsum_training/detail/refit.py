"""Fit a fixed list of components, with no gates: trees and lattices first, then detail."""

from clearsum_training.detail.boosting import Detail
from clearsum_training.engine.bagged_fit import BaggedFit
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.progress import Progress
from clearsum_training.engine.sample import Sample
from clearsum_training.kernels.table_read import read_tables
from clearsum_training.recipe import Effort
from clearsum_training.shapes.fitting import fit_shapes
from clearsum_training.specification import FitContext


def refit(
    layout: Layout, sample: Sample, effort: Effort, context: FitContext, progress: Progress
) -> BaggedFit:
    index, intercept = layout.index(sample.positions), sample.intercept()
    smooth = fit_shapes(layout, index, sample, context, progress.stage(0, 0.2))
    start = smooth * context.recipe.shapes.share_kept
    detail = Detail(start, layout, index, sample, context.recipe)
    tables, _ = detail.fit(effort, progress.stage(0.2, 1))
    return BaggedFit(layout, tables, intercept, read_tables(tables, index) + intercept)
