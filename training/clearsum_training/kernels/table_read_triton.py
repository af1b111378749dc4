# mypy: ignore-errors
# Triton reads annotations as part of its own language.
"""The table read and its gradient on CUDA. Lanes are the outputs and bags, taken together.

plans: [components, 1 + 2 · axes], each table's first cell, then its axes, then its strides

Loops with bounds known only at run time are `while` loops, which Triton's interpreter can run.
"""

import torch
import triton
import triton.language as tl

ROWS = 64
ROWS_IN_A_PROGRAM = 2048
MOST_LANES = 64
# The smallest side that a matrix product takes.
TILE = 16


def read(tables, positions, plans):
    rows, lanes = positions.shape[1], tables[0].numel()
    scores = tables.new_empty(rows, *tables.shape[1:])
    block = min(triton.next_power_of_2(lanes), MOST_LANES)
    grid = triton.cdiv(rows, ROWS), triton.cdiv(lanes, block)
    read_kernel[grid](
        tables.contiguous(), positions, plans, scores, rows, positions.stride(0), len(plans), lanes,
        AXES=plans.shape[1] // 2, ROWS=ROWS, LANES=block,
    )  # fmt: skip
    return scores


def add(values, positions, plans, busiest, cells):
    """`busiest` is [components, TILE]: the cells that most rows read, or -1."""
    rows, lanes = len(values), values[0].numel()
    tables = torch.zeros(cells, *values.shape[1:], device=values.device)
    block = min(max(triton.next_power_of_2(lanes), TILE), MOST_LANES)
    grid = len(plans), triton.cdiv(rows, ROWS_IN_A_PROGRAM), triton.cdiv(lanes, block)
    add_kernel[grid](
        values.contiguous(), positions, plans, busiest, tables, rows, positions.stride(0), lanes,
        AXES=plans.shape[1] // 2, ROWS=ROWS, LANES=block, SPAN=ROWS_IN_A_PROGRAM, BUSY=TILE,
    )  # fmt: skip
    return tables


@triton.jit
def _corner(positions, pitch, plan, row, inside, CORNER: tl.constexpr, AXES: tl.constexpr):
    """Return the cell and the weight of one corner. Corners outside the table get no weight."""
    cell = tl.load(plan) + tl.zeros_like(row)
    weight = inside.to(tl.float32)
    for axis in tl.static_range(AXES):
        # A vector, since the interpreter cannot make a mask from a comparison of scalars.
        stride = tl.load(plan + 1 + AXES + axis) + tl.zeros_like(row)
        along = positions + tl.load(plan + 1 + axis).to(tl.int64) * pitch
        position = tl.load(along + row, mask=inside & (stride > 0), other=0.0)
        slot = position.to(tl.int32)
        fraction = position - slot.to(tl.float32)
        if (CORNER >> axis) & 1:
            cell += (slot + 1) * stride
            weight *= fraction
        else:
            cell += slot * stride
            weight *= 1 - fraction
    return cell, weight


@triton.jit(do_not_specialize=["rows", "pitch", "components"])
def read_kernel(
    tables, positions, plans, scores, rows, pitch, components, lanes,
    AXES: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    lane = tl.program_id(1) * LANES + tl.arange(0, LANES)
    inside, is_lane = row < rows, (lane < lanes)[None, :]
    total = tl.zeros((ROWS, LANES), tl.float32)
    component = 0
    while component < components:
        plan = plans + component * (1 + 2 * AXES)
        for corner in tl.static_range(1 << AXES):
            cell, weight = _corner(positions, pitch, plan, row, inside, corner, AXES)
            places = tables + cell.to(tl.int64)[:, None] * lanes + lane[None, :]
            total += weight[:, None] * tl.load(places, (weight > 0)[:, None] & is_lane, 0.0)
        component += 1
    places = scores + row.to(tl.int64)[:, None] * lanes + lane[None, :]
    tl.store(places, total, inside[:, None] & is_lane)


@triton.jit(do_not_specialize=["rows", "pitch"])
def add_kernel(
    values, positions, plans, busiest, tables, rows, pitch, lanes,
    AXES: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr, SPAN: tl.constexpr,
    BUSY: tl.constexpr,
):  # fmt: skip
    """Atomic adds to one cell wait for each other, and a binary or skewed feature sends most rows
    to a few cells. So the busiest cells are summed in registers, and added once at the end."""
    plan = plans + tl.program_id(0) * (1 + 2 * AXES)
    busy = tl.load(busiest + tl.program_id(0) * BUSY + tl.arange(0, BUSY))
    lane = tl.program_id(2) * LANES + tl.arange(0, LANES)
    is_lane = (lane < lanes)[None, :]
    sums = tl.zeros((BUSY, LANES), tl.float32)
    first = tl.program_id(1) * SPAN
    end = tl.minimum(first + SPAN, rows)
    while first < end:
        row = first + tl.arange(0, ROWS)
        inside = row < end
        sources = values + row.to(tl.int64)[:, None] * lanes + lane[None, :]
        value = tl.load(sources, inside[:, None] & is_lane, 0.0)
        busy_weights = tl.zeros((BUSY, ROWS), tl.float32)
        for corner in tl.static_range(1 << AXES):
            cell, weight = _corner(positions, pitch, plan, row, inside, corner, AXES)
            matches = busy[:, None] == cell[None, :]
            busy_weights += tl.where(matches, weight[None, :], 0.0)
            is_quiet = (weight > 0) & (tl.max(matches.to(tl.int32), axis=0) == 0)
            places = tables + cell.to(tl.int64)[:, None] * lanes + lane[None, :]
            tl.atomic_add(places, weight[:, None] * value, is_quiet[:, None] & is_lane, "relaxed")
        sums += tl.dot(busy_weights, value, input_precision="tf32x3")
        first += ROWS
    places = tables + busy.to(tl.int64)[:, None] * lanes + lane[None, :]
    tl.atomic_add(places, sums, (busy >= 0)[:, None] & is_lane, "relaxed")
