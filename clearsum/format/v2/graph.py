"""Build version 1's graph with look-up tables that are not padded.

Version 1 makes each feature's row as long as the longest, so one category with thousands of levels
swells every other feature. Its `build_graph` names its own builder and may never be edited, so that
function is repeated here, word for word but for the builder.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from clearsum.core.formula import Formula
from clearsum.core.tasks import Link
from clearsum.format.v1.graph import (
    FAR_OUT,
    INPUT,
    INTERCEPT,
    INVERSE_LINKS,
    OFFSET,
    TABLES,
    _Builder,
    _coefficients,
    _find_segments,
    _interpolate,
    _locate,
    _places,
)
from clearsum.format.v1.segments import segment_starts


class _UnpaddedBuilder(_Builder):
    def look_up(self, rows: Sequence[NDArray[Any]], index: str, dtype: type = np.float64) -> str:
        """Return rows[f][index[f, n]], from the rows laid end to end."""
        starts = np.cumsum([0, *map(len, rows)])[:-1, None]
        places = self.reshape(self.op("Add", index, self.constant(starts, np.int32)), [-1])
        found = self.op("GatherElements", self.constant(np.concatenate(rows), dtype), places)
        return self.reshape(found, [len(rows), -1])


def build_graph(formula: Formula, link: Link, has_offset: bool = False) -> onnx.GraphProto:
    graph = _UnpaddedBuilder()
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
