"""The learned functions behind the tables: lattices if a feature is monotone, else soft trees."""

import numpy as np
import torch
from torch import Tensor

from clearsum_training.engine.layout import Layout
from clearsum_training.engine.optimiser import ComponentParameter
from clearsum_training.engine.sample import Sample
from clearsum_training.shapes.lattices import Lattices
from clearsum_training.shapes.soft_trees import SoftTrees
from clearsum_training.specification import FitContext

FREE = 0


class Shapes:
    def __init__(self, layout: Layout, sample: Sample, context: FitContext) -> None:
        # Free components share one set of trees. Lattices are grouped by their order.
        groups = np.where(layout.is_monotone(), [len(each) for each in layout.components], FREE)
        self._makers: dict[int, SoftTrees | Lattices] = {}
        for group in np.unique(groups).tolist():
            own = layout.subset(groups == group)
            self._makers[group] = (
                SoftTrees(own, sample.loss.outputs, context, sample.device)
                if group == FREE
                else Lattices(own, context, sample.device)
            )
        self._groups = torch.tensor(groups, device=sample.device)
        self._sizes = torch.tensor(layout.sizes, device=sample.device)
        self._find_cells()

    @property
    def parameters(self) -> list[ComponentParameter]:
        return [parameter for maker in self._makers.values() for parameter in maker.parameters]

    def tables(self) -> Tensor:
        tables = [maker.tables() for maker in self._makers.values()]
        return tables[0] if len(tables) == 1 else torch.cat(tables).index_select(0, self._cells)

    def squared_leaves(self) -> Tensor:
        return torch.stack(
            [maker.leaves.value.square().sum() for maker in self._makers.values()]
        ).sum()

    def keep(self, kept: Tensor) -> None:
        for group in list(self._makers):
            if (own := kept[self._groups == group]).any():
                self._makers[group].keep(own)
            else:
                del self._makers[group]
        self._groups, self._sizes = self._groups[kept], self._sizes[kept]
        self._find_cells()

    def _find_cells(self) -> None:
        """Find where each cell of the layout lies among the makers' tables."""
        self._cells = self._groups.repeat_interleave(self._sizes).argsort(stable=True).argsort()
