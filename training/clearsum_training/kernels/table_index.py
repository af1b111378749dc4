"""Where rows fall in the tables."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Bools, Ints
from clearsum.caching import cached_property

BUSIEST_CELLS = 16
ROWS_COUNTED = 4096


@dataclass(frozen=True)
class TableIndex:
    """The tables' layout, and the rows' places along its axes.

    positions: [axes, rows], a slot plus the fraction of the way to the next one
    starts:    [components], each table's first cell
    axes:      [components, width], rows of `positions`, with interpolated ones first
    strides:   [components, width], cells between neighbouring slots; 0 past a component's own axes
    sloped:    [components, width], whether any row lies between two slots
    """

    positions: Tensor
    starts: Ints
    axes: Ints
    strides: Ints
    sloped: Bools
    cells: int

    def rows(self, part: slice) -> "TableIndex":
        return replace(self, positions=self.positions[:, part])

    def only(self, component: int, cells: int) -> "TableIndex":
        """Return the index of one component's table, which has this many cells."""
        own = slice(component, component + 1)
        axes, strides, sloped = self.axes[own], self.strides[own], self.sloped[own]
        return TableIndex(self.positions, np.zeros(1, np.int64), axes, strides, sloped, cells)

    @cached_property
    def plans(self) -> Tensor:
        """Return starts, axes and strides side by side, on the device."""
        plans = np.column_stack([self.starts, self.axes, self.strides])
        return torch.tensor(plans, dtype=torch.int32, device=self.positions.device)

    @cached_property
    def busiest(self) -> Tensor:
        """Return each component's most read cells, padded with -1. They affect only speed."""
        slots = self.positions[:, :ROWS_COUNTED].round().long().cpu().numpy()
        busiest = np.full((len(self.starts), BUSIEST_CELLS), -1)
        for own, start, axes, strides in zip(
            busiest, self.starts, self.axes, self.strides, strict=True
        ):
            counts = np.bincount(strides @ slots[axes])
            cells = np.argsort(-counts)[:BUSIEST_CELLS]
            own[: len(cells)] = start + cells
        return torch.tensor(busiest, dtype=torch.int32, device=self.positions.device)
