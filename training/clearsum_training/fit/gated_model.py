"""GRAND-SLAMIN's model: components times gates, trained end to end, shrinking as gates close."""

import numpy as np
import torch
from torch import Tensor

from clearsum.additive import Component
from clearsum.features import Feature, NumericFeature
from clearsum_training.fit.gates import Gates
from clearsum_training.fit.layout import Layout
from clearsum_training.fit.parameters import ComponentParameter
from clearsum_training.fit.refit import Fit
from clearsum_training.fit.sample import WATCHED_ROWS, Sample
from clearsum_training.fit.settings import Settings
from clearsum_training.fit.shapes import Shapes
from clearsum_training.kernels.table_read import add_into_tables, read_tables

# Selection needs to know that a pair matters, not its exact shape.
PAIR_KNOTS = 11
INTERCEPT_RATE = 0.01
# Without a price on a component's size, its gate could shrink at no cost while its leaves grew.
LEAF_DECAY = 1.0
OUTPUT_DECAY = 0.01
# A monotone pair can only add slope, so its main effect starts with some to spare.
MONOTONE_START = 0.5


class GatedModel:
    """Main effects and joint lattices start from `mains`, and pairs from zero.

    `screened` is [pairs, bags]. `unit` is the mean loss that one unit of log-likelihood is worth.
    """

    def __init__(
        self,
        mains: Fit,
        pairs: list[Component],
        screened: Tensor,
        sample: Sample,
        settings: Settings,
        random: np.random.Generator,
    ) -> None:
        self._sample = sample
        self._entropy_weight = settings.entropy_penalty
        components = [*mains.layout.components, *pairs]
        self.layout = Layout([_coarsen(feature) for feature in mains.layout.features], components)
        self._index = self.layout.index(sample.values, sample.device)
        self._owners = self.layout.owners(sample.device)
        opened = torch.nn.functional.pad(screened, (0, 0, len(components) - len(pairs), 0), value=1)
        self.gates = Gates(components, opened, settings.hierarchy, settings.pair_penalty)
        self.shapes = Shapes(self.layout, sample, settings.depth, random)
        rows_in_a_bag = sample.training.sum(0)
        dispersion = sample.loss.dispersion(sample.held_out_loss(mains.scores))
        self.unit = dispersion / float(rows_in_a_bag.mean())

        # The start is centred, so that closing a gate does not shift every score.
        _, curvature = sample.derivatives(mains.scores)
        self._mass = add_into_tables(
            curvature * (sample.training / rows_in_a_bag)[:, None], self._index
        )
        start = torch.zeros_like(self._mass)
        start[: mains.layout.cells] = mains.tables
        start[torch.from_numpy(self.layout.is_monotone()).to(sample.device)[self._owners]] *= (
            MONOTONE_START
        )
        means = self._by_component(self._mass * start) / (self._by_component(self._mass) + 1e-20)
        self._start = start - means[self._owners]
        intercept = (mains.intercept + means.sum(0))[None]
        self._intercept = ComponentParameter(intercept, self._owners[:1], INTERCEPT_RATE)

    def step(self, rows: slice, penalty: float | None) -> None:
        """Take one step at λ = `penalty`. With None, the gates stay as they are."""
        own, factors = self.gates.values()
        ungated = self.shapes.tables() + self._start
        tables = ungated * factors.index_select(0, self._owners)[:, None]
        scores = read_tables(tables, self._index.rows(rows)) + self._intercept.value
        objective = (
            self._sample.objective(scores, rows)
            + self.gates.penalty(own, penalty or 0.0, self._entropy_weight)
            + LEAF_DECAY * self.unit * self.shapes.squared_leaves()
            + OUTPUT_DECAY / 2 * (self._mass * ungated * ungated).sum()
        )
        objective.backward()
        for parameter in (*self.shapes.parameters, self._intercept):
            parameter.step()
        if penalty is None:
            self.gates.parameter.value.grad = None
        else:
            self.gates.step()
        self._last_tables = tables.detach()

    def held_out_loss(self) -> float:
        """Return the held-out loss of the tables that the last step read."""
        scores = read_tables(self._last_tables, self._index.rows(WATCHED_ROWS))
        return self._sample.held_out_loss(scores + self._intercept.value.detach(), WATCHED_ROWS)

    def keep(self, kept: Tensor) -> None:
        """Sparse backpropagation: the other components leave, with their optimiser state."""
        cells = kept[self._owners]
        self._start, self._mass = self._start[cells], self._mass[cells]
        self.layout, self._index = self.layout.keep(kept.cpu().numpy(), self._index)
        self._owners = self.layout.owners(kept.device)
        self.shapes.keep(kept)
        self.gates.keep(kept, self.layout.components)

    def _by_component(self, cells: Tensor) -> Tensor:
        totals = cells.new_zeros(len(self.layout.components), *cells.shape[1:])
        return totals.index_add_(0, self._owners, cells)


def _coarsen(feature: Feature) -> Feature:
    return feature.with_pair_knots(PAIR_KNOTS) if isinstance(feature, NumericFeature) else feature
