"""The table read, its gradient, and the read into columns, on the CPU."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numba import njit
from torch import Tensor

from clearsum.arrays import Bools, Floats, Ints
from clearsum_training.kernels.bridge import Singles, from_lanes, to_lanes
from clearsum_training.kernels.compiling import kernel
from clearsum_training.kernels.lanes import WIDTH, add_to, load, splat, store_from
from clearsum_training.kernels.table_index import TableIndex
from clearsum_training.kernels.threads import parallel_kernel

ROW_BLOCK = 1024
# Rows of columns are long, so fewer of them stay in the cache.
COLUMN_ROW_BLOCK = 256


def read_on_cpu(tables: Tensor, index: TableIndex) -> Tensor:
    lanes = to_lanes(tables)
    scores = np.zeros((index.positions.shape[1], *lanes.shape[1:]), np.float32)
    _read(lanes, *_arrays(index), scores)
    return from_lanes(scores, tables.shape[-1])


def add_on_cpu(values: Tensor, index: TableIndex) -> Tensor:
    lanes = to_lanes(values)
    tables = np.zeros((index.cells, *lanes.shape[1:]), np.float32)
    _add(lanes, *_arrays(index), tables)
    return from_lanes(tables, values.shape[-1])


def column_reader_on_cpu(tables: Sequence[Floats]) -> Callable[[TableIndex], Tensor]:
    counts = np.array([table.shape[1] for table in tables])
    widths, firsts = -(-counts // WIDTH), np.cumsum([1, *counts])
    bounds = np.cumsum([0, *(widths * [len(table) for table in tables])])
    vectors = np.zeros((bounds[-1], WIDTH), np.float32)
    for table, own in zip(tables, np.split(vectors, bounds[1:-1]), strict=True):
        own.reshape(len(table), -1)[:, : table.shape[1]] = table

    def read(index: TableIndex) -> Tensor:
        positions, _, axes, strides, _ = _arrays(index)
        # A table's last vector spills over, into the next table's columns or the spare ones.
        columns = np.empty((positions.shape[1], (firsts[-1] // WIDTH + 2) * WIDTH), np.float32)
        _read_columns(vectors, positions, bounds, axes, strides, widths, firsts, columns)
        return torch.from_numpy(columns)[:, : firsts[-1]]

    return read


def _arrays(index: TableIndex) -> tuple[Singles, Ints, Ints, Ints, Bools]:
    positions = index.positions.contiguous().numpy()
    return positions, index.starts, index.axes, index.strides, index.sloped


@njit(inline="always")
def _split(position: np.float32, stride: np.int64) -> tuple[np.int64, np.int64, np.float32]:
    """Return the offset of a position's slot, the step to the next slot, and the fraction."""
    slot = np.int32(position)
    fraction = position - np.float32(slot)
    return stride * slot, stride if fraction > 0 else np.int64(0), fraction


@njit(inline="always")
def _is_joint(strides: Ints, component: int) -> bool:
    return bool(strides.shape[1] > 2 and strides[component, 2] > 0)


@kernel
def _corner(
    positions: Singles, axes: Ints, strides: Ints, component: int, row: int, corner: int
) -> tuple[np.int64, np.float32]:
    """Return the offset and the weight of one corner of a joint lattice's cell."""
    offset, weight = np.int64(0), np.float32(1)
    for axis in range(axes.shape[1]):
        low, step, fraction = _split(
            positions[axes[component, axis], row], strides[component, axis]
        )
        is_high = corner >> axis & 1
        offset += low + step * is_high
        weight *= fraction if is_high else np.float32(1) - fraction
    return offset, weight


@parallel_kernel
def _read(
    thread: int,
    threads: int,
    tables: Singles,
    positions: Singles,
    starts: Ints,
    axes: Ints,
    strides: Ints,
    sloped: Bools,
    scores: Singles,
) -> None:
    rows = len(scores)
    width = scores.shape[1] * scores.shape[2] // WIDTH
    for first_row in range(thread * ROW_BLOCK, rows, threads * ROW_BLOCK):
        end_row = min(first_row + ROW_BLOCK, rows)
        for component in range(len(starts)):
            start = starts[component] * width
            if _is_joint(strides, component):
                for row in range(first_row, end_row):
                    for corner in range(1 << axes.shape[1]):
                        offset, weight = _corner(positions, axes, strides, component, row, corner)
                        for lane in range(width):
                            value = load(tables, start + offset * width + lane)
                            add_to(scores, row * width + lane, value * weight)
                continue
            along_a, along_b = positions[axes[component, 0]], positions[axes[component, 1]]
            stride_a, stride_b = strides[component, 0] * width, strides[component, 1] * width
            slopes = np.int64(sloped[component, 0]) + sloped[component, 1]
            for at in range(np.uint64(first_row), np.uint64(end_row)):
                offset_a, step_a, a = _split(along_a[at], stride_a)
                offset_b, step_b, b = _split(along_b[at], stride_b)
                for lane in range(width):
                    cell = start + offset_a + offset_b + lane
                    value = load(tables, cell)
                    if slopes >= 1:
                        value = value + (load(tables, cell + step_a) - value) * a
                    if slopes == 2:
                        far = load(tables, cell + step_b)
                        far = far + (load(tables, cell + step_b + step_a) - far) * a
                        value = value + (far - value) * b
                    add_to(scores, np.int64(at) * width + lane, value)


@parallel_kernel
def _add(
    thread: int,
    threads: int,
    values: Singles,
    positions: Singles,
    starts: Ints,
    axes: Ints,
    strides: Ints,
    sloped: Bools,
    tables: Singles,
) -> None:
    width = values.shape[1] * values.shape[2] // WIDTH
    # Components are dealt out in turn, so that each thread gets its share of the costly pairs.
    for component in range(thread, len(starts), threads):
        start = starts[component] * width
        if _is_joint(strides, component):
            for row in range(len(values)):
                for corner in range(1 << axes.shape[1]):
                    offset, weight = _corner(positions, axes, strides, component, row, corner)
                    for lane in range(width):
                        value = load(values, row * width + lane)
                        add_to(tables, start + offset * width + lane, value * weight)
            continue
        along_a, along_b = positions[axes[component, 0]], positions[axes[component, 1]]
        stride_a, stride_b = strides[component, 0] * width, strides[component, 1] * width
        slopes = np.int64(sloped[component, 0]) + sloped[component, 1]
        for row in range(len(values)):
            offset_a, step_a, a = _split(along_a[row], stride_a)
            offset_b, step_b, b = _split(along_b[row], stride_b)
            for lane in range(width):
                cell = start + offset_a + offset_b + lane
                value = load(values, row * width + lane)
                if slopes == 2:
                    far = value * b
                    add_to(tables, cell + step_b + step_a, far * a)
                    add_to(tables, cell + step_b, far - far * a)
                    value = value - far
                if slopes >= 1:
                    add_to(tables, cell + step_a, value * a)
                    value = value - value * a
                add_to(tables, cell, value)


@parallel_kernel
def _read_columns(
    thread: int,
    threads: int,
    tables: Singles,
    positions: Singles,
    starts: Ints,
    axes: Ints,
    strides: Ints,
    widths: Ints,
    firsts: Ints,
    columns: Singles,
) -> None:
    """`starts` and `widths` count vectors, and `firsts` holds each table's first column."""
    rows, length = columns.shape
    for first_row in range(thread * COLUMN_ROW_BLOCK, rows, threads * COLUMN_ROW_BLOCK):
        end_row = min(first_row + COLUMN_ROW_BLOCK, rows)
        for row in range(first_row, end_row):
            columns[row, 0] = 1
        for component in range(len(widths)):
            start, width, first = starts[component], widths[component], firsts[component]
            if _is_joint(strides, component):
                for row in range(first_row, end_row):
                    for lane in range(width):
                        value = splat(0.0)
                        for corner in range(1 << axes.shape[1]):
                            at, weight = _corner(positions, axes, strides, component, row, corner)
                            value = value + load(tables, start + at * width + lane) * weight
                        store_from(columns, row * length + first + lane * WIDTH, value)
                continue
            along_a, along_b = positions[axes[component, 0]], positions[axes[component, 1]]
            stride_a, stride_b = strides[component, 0] * width, strides[component, 1] * width
            for row in range(first_row, end_row):
                offset_a, step_a, a = _split(along_a[row], stride_a)
                offset_b, step_b, b = _split(along_b[row], stride_b)
                for lane in range(width):
                    cell = start + offset_a + offset_b + lane
                    near, far = load(tables, cell), load(tables, cell + step_b)
                    near = near + (load(tables, cell + step_a) - near) * a
                    far = far + (load(tables, cell + step_b + step_a) - far) * a
                    value = near + (far - near) * b
                    store_from(columns, row * length + first + lane * WIDTH, value)
