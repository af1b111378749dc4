"""Lay the tables of a list of components end to end, and find where rows fall in them."""

from collections.abc import Sequence
from math import prod

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Bools
from clearsum.core.features import Feature
from clearsum.core.formula import Component
from clearsum_training.engine.positions import coarse_positions, map_over_axes
from clearsum_training.kernels.table_index import TableIndex


class Layout:
    def __init__(self, features: Sequence[Feature], components: Sequence[Component]) -> None:
        self.features = features
        self.components = list(components)
        self.axes = [[features[index].axis(len(each)) for index in each] for each in components]
        self.shapes = [tuple(axis.size for axis in axes) for axes in self.axes]
        self.sizes = np.array([prod(shape) for shape in self.shapes], np.int64)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.cells = int(self.sizes.sum())
        self.most_axes = max([2, *map(len, components)])  # The kernels read at least two.

    def split(self, tables: Tensor) -> list[Tensor]:
        """View [cells, ...] as one tensor for each component, with a dimension for each axis."""
        parts = tables.split(self.sizes.tolist())
        return [part.unflatten(0, shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def is_monotone(self) -> Bools:
        """Say which components have a monotone feature."""
        return np.array(
            [any(self.features[at].monotone for at in each) for each in self.components]
        )

    def subset(self, kept: Bools) -> "Layout":
        return Layout(self.features, [self.components[place] for place in np.flatnonzero(kept)])

    def owners(self, device: torch.device) -> Tensor:
        """Return the component that each cell belongs to."""
        return torch.from_numpy(np.repeat(np.arange(len(self.sizes)), self.sizes)).to(device)

    def index(self, fine: Tensor) -> TableIndex:
        """Index rows by their positions on the fine axes, [features, rows]."""
        needed = sorted({(feature, len(each)) for each in self.components for feature in each})
        places = {key: place for place, key in enumerate(needed)}
        positions = fine.new_empty(len(needed), fine.shape[1])

        def fill(place: int) -> Tensor:
            feature, order = needed[place]
            positions[place] = coarse_positions(self.features[feature], order, fine[feature])
            return positions[place].frac().max() > 0

        is_sloped = map_over_axes(fill, len(needed), fine.shape[1], fine.device)
        interpolated = torch.stack(is_sloped).cpu().numpy()

        axes = np.zeros((len(self.components), self.most_axes), np.int64)
        strides = np.zeros_like(axes)
        for row, (component, shape) in enumerate(zip(self.components, self.shapes, strict=True)):
            axes[row, : len(shape)] = [places[feature, len(shape)] for feature in component]
            strides[row, : len(shape)] = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        sloped = interpolated[axes] & (strides > 0)
        sloped_first = np.argsort(~sloped, axis=1, kind="stable")
        return TableIndex(
            positions=positions,
            starts=self.starts,
            axes=np.take_along_axis(axes, sloped_first, axis=1),
            strides=np.take_along_axis(strides, sloped_first, axis=1),
            sloped=np.take_along_axis(sloped, sloped_first, axis=1),
            cells=self.cells,
        )

    def keep(self, kept: Bools, index: TableIndex) -> tuple["Layout", TableIndex]:
        """Return the layout of some of the components, and `index` narrowed to them."""
        layout = self.subset(kept)
        used, axes = np.unique(index.axes[kept], return_inverse=True)
        return layout, TableIndex(
            positions=index.positions[used]
            if len(used) < len(index.positions)
            else index.positions,
            starts=layout.starts,
            axes=axes.reshape(-1, index.axes.shape[1]),
            strides=index.strides[kept],
            sloped=index.sloped[kept],
            cells=layout.cells,
        )
