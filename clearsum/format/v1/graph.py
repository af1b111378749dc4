"""Build the ONNX graph that scores an additive model.

Between the input and the outputs, rows run along the last axis of every tensor, so choosing a
feature or a component copies one contiguous block. Only element-wise operators, gathers and CumSum
touch the score: unlike reductions and matrix products, they give a row the same bits in any batch.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import groupby
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from clearsum.arrays import Floats, Ints
from clearsum.core.formula import Formula
from clearsum.core.tasks import Link
from clearsum.format.v1.segments import BUCKETS, make_buckets, place_segments, segment_starts

INPUT = "features"
OFFSET = "offset"
# For each link, the operator that inverts it and the name of its output.
INVERSE_LINKS = {
    "identity": ("Identity", "prediction"),
    "log": ("Exp", "prediction"),
    "logit": ("Sigmoid", "probability"),
    "softmax": ("Softmax", "probability"),
}
TABLES = "tables"
INTERCEPT = "intercept"
# Far beyond any knot, and yet a few such numbers add up without overflow.
FAR_OUT = 1e307


class _Builder:
    """Collects nodes and constants, and names the values between them."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: ArrayLike, dtype: type = np.float64, name: str = "") -> str:
        name = name or f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype=dtype), name))
        return name

    def op(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def reshape(self, value: str, shape: Sequence[int]) -> str:
        return self.op("Reshape", value, self.constant(shape, np.int64))

    def to_int(self, value: str) -> str:
        return self.op("Cast", value, to=TensorProto.INT32)

    def pick(self, value: str, places: ArrayLike) -> str:
        """Take entries along the first axis."""
        return self.op("Gather", value, self.constant(places, np.int64), axis=0)

    def look_up(self, rows: Sequence[NDArray[Any]], index: str, dtype: type = np.float64) -> str:
        """Return rows[f][index[f, n]], for rows of any lengths."""
        length = max(len(row) for row in rows)
        padded = [np.pad(row, (0, length - len(row)), mode="edge") for row in rows]
        return self.op("GatherElements", self.constant(padded, dtype), index, axis=1)


def build_graph(formula: Formula, link: Link, has_offset: bool = False) -> onnx.GraphProto:
    graph = _Builder()
    outputs = len(formula.intercept)
    starts = [segment_starts(feature) for feature in formula.features]

    values = graph.op("Transpose", INPUT, perm=[1, 0])
    # A missing value goes to the first bucket. Its segment is flat, so any number will do there.
    lowest, highest = graph.constant(-FAR_OUT), graph.constant(FAR_OUT)
    finite = graph.op("Where", graph.op("IsNaN", values), lowest, values)
    finite = graph.op("Clip", finite, lowest, highest)
    segments = _find_segments(graph, values, finite, starts)

    cells = np.concatenate([table.reshape(-1, outputs) for table in formula.tables])
    graph.constant(cells, name=TABLES)
    groups = []
    first_cell = 0
    for order, members in groupby(formula.components, key=len):
        components = list(members)
        slots, fractions = _locate(graph, formula, order, starts, finite, segments)
        shapes = np.array([[axis.size for axis in formula.axes(each)] for each in components])
        coefficients = _coefficients(graph, first_cell, shapes)
        features = np.array(components).T
        places = _places(graph, [graph.pick(slots, row) for row in features], shapes, outputs)
        terms = [
            graph.reshape(graph.op("GatherElements", each, places), [len(shapes), outputs, -1])
            for each in coefficients
        ]
        groups.append(_interpolate(graph, terms, [graph.pick(fractions, row) for row in features]))
        first_cell += shapes.prod(axis=1).sum()

    contributions = graph.op("Concat", *groups, axis=0)
    graph.op("Transpose", contributions, perm=[2, 0, 1], output="contributions")
    running = graph.op("CumSum", contributions, graph.constant(0, np.int64))
    total = graph.op("Transpose", graph.pick(running, -1), perm=[1, 0])
    total = graph.op("Add", total, OFFSET) if has_offset else total
    score = graph.op(
        "Add", total, graph.constant(formula.intercept, name=INTERCEPT), output="score"
    )
    inverse_link, mean = INVERSE_LINKS[link]
    graph.op(inverse_link, score, output=mean)

    def tensor(name: str, *shape: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", *shape])

    return helper.make_graph(
        graph.nodes,
        "clearsum",
        [tensor(INPUT, len(formula.features)), *[tensor(OFFSET, 1)] * has_offset],
        [
            tensor("score", outputs),
            tensor("contributions", len(formula.components), outputs),
            tensor(mean, outputs),
        ],
        graph.constants,
    )


def _find_segments(graph: _Builder, values: str, finite: str, starts: list[Floats]) -> str:
    """Jump close to the segment by way of a bucket, then finish with a short binary search."""
    buckets = [make_buckets(row) for row in starts]
    offsets = graph.op("Sub", finite, graph.constant([[each.centre] for each in buckets]))
    spreads = graph.constant([[each.spread] for each in buckets])
    squashed = graph.op("Div", offsets, graph.op("Add", graph.op("Abs", offsets), spreads))
    half = graph.constant(BUCKETS / 2)
    bucket = graph.to_int(graph.op("Add", graph.op("Mul", squashed, half), half))
    found = graph.look_up([each.first_segments for each in buckets], bucket, np.int32)

    for power in reversed(range(max(each.reach for each in buckets).bit_length())):
        ahead = graph.look_up([_shift(row, 2**power) for row in starts], found)
        step = graph.to_int(graph.op("GreaterOrEqual", values, ahead))
        if power:
            step = graph.op("Mul", step, graph.constant(2**power, np.int32))
        found = graph.op("Add", found, step)
    return found


def _shift(starts: Floats, steps: int) -> Floats:
    """Return the start of the segment `steps` further on; past the last, one that none reach."""
    return np.append(starts, np.full(steps, np.nan))[steps:]


def _locate(
    graph: _Builder,
    formula: Formula,
    order: int,
    starts: list[Floats],
    values: str,
    segments: str,
) -> tuple[str, str]:
    """Return every feature's slot and fraction, on its axis for components of this order."""
    placed = [
        place_segments(row, feature.axis(order))
        for row, feature in zip(starts, formula.features, strict=True)
    ]
    slots = graph.look_up([each.slots for each in placed], segments, np.int32)
    origins = graph.look_up([each.origins for each in placed], segments)
    widths = graph.look_up([each.widths for each in placed], segments)
    fractions = graph.op("Div", graph.op("Sub", values, origins), widths)
    shape = [len(starts), 1, -1]
    return graph.reshape(slots, shape), graph.reshape(fractions, shape)


def _coefficients(graph: _Builder, first_cell: int, shapes: Ints) -> list[str]:
    """Return the tables, and their differences along every subset of the axes, each flat.

    For a pair these are a, b, c and d in (a + b·u) + (c + d·u)·v, all read at one place. They
    depend on no input, so a runtime works them out once, when it loads the model.
    """
    sizes = shapes.prod(axis=1)
    bounds = (graph.constant([at], np.int64) for at in (first_cell, first_cell + sizes.sum()))
    coefficients = [graph.op("Slice", TABLES, *bounds)]
    cells = np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])
    for axis in range(shapes.shape[1]):
        following = [
            own.reshape(shape).take(np.arange(shape[axis]) + 1, axis, mode="clip").ravel()
            for own, shape in zip(cells, shapes, strict=True)
        ]
        index = graph.constant(np.concatenate(following), np.int32)
        coefficients += [
            graph.op("Sub", graph.op("Gather", each, index), each) for each in coefficients
        ]
    return [graph.reshape(each, [-1]) for each in coefficients]


def _places(graph: _Builder, slots: list[str], shapes: Ints, outputs: int) -> str:
    """Return where each component, output and row reads the flat coefficients."""
    moves = []
    for axis, slot in enumerate(slots):
        strides = shapes[:, axis + 1 :].prod(axis=1)[:, None, None] * outputs
        is_needed = axis < len(slots) - 1 or outputs > 1
        moves.append(
            graph.op("Mul", slot, graph.constant(strides, np.int32)) if is_needed else slot
        )
    sizes = shapes.prod(axis=1) * outputs
    origins = (np.cumsum(sizes) - sizes)[:, None, None] + np.arange(outputs)[:, None]
    places = reduce(partial(graph.op, "Add"), [*moves, graph.constant(origins, np.int32)])
    return graph.reshape(places, [-1])


def _interpolate(graph: _Builder, terms: list[str], fractions: list[str]) -> str:
    """Fold in one axis at a time, giving [components, outputs, rows]."""
    for fraction in fractions:
        terms = [
            graph.op("Add", value, graph.op("Mul", difference, fraction))
            for value, difference in zip(terms[::2], terms[1::2], strict=True)
        ]
    return terms[0]
