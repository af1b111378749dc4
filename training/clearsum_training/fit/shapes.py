"""The learned functions behind the tables: lattices if a feature is monotone, else soft trees."""

import numpy as np
import torch
from torch import Tensor

from clearsum_training.fit.lattices import Lattices
from clearsum_training.fit.layout import Layout
from clearsum_training.fit.parameters import ComponentParameter
from clearsum_training.fit.sample import Sample
from clearsum_training.fit.soft_trees import SoftTrees

FREE = 0


class Shapes:
    def __init__(
        self, layout: Layout, sample: Sample, depth: int, random: np.random.Generator
    ) -> None:
        # Free components share one set of trees. Lattices are grouped by their order.
        groups = np.where(layout.is_monotone(), [len(each) for each in layout.components], FREE)
        self._parts: dict[int, SoftTrees | Lattices] = {}
        for group in np.unique(groups).tolist():
            own = layout.subset(groups == group)
            self._parts[group] = (
                SoftTrees(own, sample.loss.outputs, sample.bags, depth, random, sample.device)
                if group == FREE
                else Lattices(own, sample.bags, depth, random, sample.device)
            )
        self._groups = torch.tensor(groups, device=sample.device)
        self._sizes = torch.tensor(layout.sizes, device=sample.device)
        self._find_cells()

    @property
    def parameters(self) -> list[ComponentParameter]:
        return [parameter for part in self._parts.values() for parameter in part.parameters]

    def tables(self) -> Tensor:
        tables = [part.tables() for part in self._parts.values()]
        return tables[0] if len(tables) == 1 else torch.cat(tables).index_select(0, self._cells)

    def squared_leaves(self) -> Tensor:
        return torch.stack(
            [part.leaves.value.square().sum() for part in self._parts.values()]
        ).sum()

    def keep(self, kept: Tensor) -> None:
        for group in list(self._parts):
            if (own := kept[self._groups == group]).any():
                self._parts[group].keep(own)
            else:
                del self._parts[group]
        self._groups, self._sizes = self._groups[kept], self._sizes[kept]
        self._find_cells()

    def _find_cells(self) -> None:
        """Find where each cell of the layout lies among the parts' tables."""
        self._cells = self._groups.repeat_interleave(self._sizes).argsort(stable=True).argsort()
