"""GRAND-SLAMIN's model: components times gates, trained end to end, shrinking as gates close."""

from functools import partial

import torch
from torch import Tensor

from clearsum.core.features import Feature, NumericFeature
from clearsum.core.formula import Component
from clearsum_training.engine.batches import Batches
from clearsum_training.engine.capture import CapturedStep
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.optimiser import ComponentParameter, descend
from clearsum_training.engine.sample import Sample
from clearsum_training.kernels.gpu_paths import in_use
from clearsum_training.kernels.table_read import read_tables
from clearsum_training.selection.gates import Gates
from clearsum_training.selection.start import Start
from clearsum_training.shapes.shapes import Shapes
from clearsum_training.specification import FitContext


class GatedFit:
    """Main effects and joint lattices start from `mains`, and pairs from zero.

    `screened` is [pairs, bags]. `unit` is the mean loss that one unit of log-likelihood is worth.
    """

    def __init__(
        self,
        mains: Start,
        pairs: list[Component],
        screened: Tensor,
        required: frozenset[Component],
        sample: Sample,
        context: FitContext,
    ) -> None:
        self._sample = sample
        self._recipe, self._engine = context.recipe.gates, context.recipe.engine
        self.device = sample.device
        self._entropy_weight = context.options.entropy_penalty
        components = [*mains.layout.components, *pairs]
        self.layout = Layout([self._coarsen(each) for each in mains.layout.features], components)
        self._index = self.layout.index(sample.positions)
        self._owners = self.layout.owners(sample.device)
        opened = torch.nn.functional.pad(screened, (0, 0, len(components) - len(pairs), 0), value=1)
        self.gates = Gates(components, opened, context, required)
        self.shapes = Shapes(self.layout, sample, context)
        self._batches = Batches(sample, self._index, self._engine.batch_rows.on(self.device.type))
        self.unit = mains.noise / float(self._batches.rows_in_a_bag.mean())

        # The start is centred, so that closing a gate does not shift every score.
        _, curvature = sample.derivatives(mains.scores[..., None])
        self._mass = self._batches.means_by_cell(curvature)
        start = torch.zeros_like(self._mass)
        start[: mains.layout.cells] = mains.tables[..., None]
        start[torch.from_numpy(self.layout.is_monotone()).to(sample.device)[self._owners]] *= (
            self._recipe.monotone_start
        )
        means = self._by_component(self._mass * start) / (self._by_component(self._mass) + 1e-20)
        self._start = start - means[self._owners]
        intercept = (mains.intercept[:, None] + means.sum(0))[None]
        self._intercept = ComponentParameter(
            intercept, self._owners[:1], self._recipe.intercept_rate, self._engine
        )
        self._penalty = start.new_zeros(())
        self._prepare_steps()

    def step(self, penalty: float | None) -> None:
        """Take one step at λ = `penalty`. With None, the gates stay as they are."""
        self._batches.advance()
        self._penalty.fill_(penalty or 0.0)
        parameters = [*self.shapes.parameters, self._intercept]
        if penalty is None:
            self._step_of_shapes(partial(self._descend, parameters))
        else:
            self._step_of_all(partial(self._descend, [*parameters, self.gates.parameter]))

    def factors(self) -> Tensor:
        """Return [components, bags]: what the gates multiply each component by."""
        return self.gates.values()[1].detach()

    def keep(self, kept: Tensor) -> None:
        """Sparse backpropagation: the other components leave, with their optimiser state."""
        cells = kept[self._owners]
        self._start, self._mass = self._start[cells], self._mass[cells]
        self.layout, self._index = self.layout.keep(kept.cpu().numpy(), self._index)
        self._owners = self.layout.owners(kept.device)
        self.shapes.keep(kept)
        self.gates.keep(kept, self.layout.components)
        self._batches.use(self._index)
        self._prepare_steps()

    def _prepare_steps(self) -> None:
        uses_graph = self._start.is_cuda and in_use().graphs and self._sample.loss.can_be_captured
        self._step_of_shapes, self._step_of_all = CapturedStep(uses_graph), CapturedStep(uses_graph)

    def _descend(self, parameters: list[ComponentParameter]) -> None:
        own, factors = self.gates.values()
        learned = self.shapes.tables()
        scores = read_tables(self._gated(learned + self._start, factors), self._batches.index)
        objective = (
            self._batches.objective(scores + self._intercept.value)
            + self.gates.penalty(own, self._penalty, self._entropy_weight)
            + self._recipe.leaf_decay * self.unit * self.shapes.squared_leaves()
            + self._recipe.output_decay / 2 * (self._mass * learned * learned).sum()
        )
        descend(objective, parameters)
        self.gates.settle()

    def _coarsen(self, feature: Feature) -> Feature:
        if isinstance(feature, NumericFeature):
            return feature.with_pair_knots(self._recipe.pair_knots)
        return feature

    def _gated(self, tables: Tensor, factors: Tensor) -> Tensor:
        return tables * factors.index_select(0, self._owners)[:, None]

    def _by_component(self, cells: Tensor) -> Tensor:
        totals = cells.new_zeros(len(self.layout.components), *cells.shape[1:])
        return totals.index_add_(0, self._owners, cells)
