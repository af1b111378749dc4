"""The loops that score rows. Each float goes through the graph's operations, in the graph's order.

The graph passes over a whole batch for each operation. Here a block of rows stays in the cache
while every feature is located and every table is read, a vector of rows at a time. `layout.py`
describes the model's arrays, and `Kernel.run` the others.
"""

from clearsum.compiled.layout import AXES
from clearsum.compiled.machine_code import LANES, Code, Value
from clearsum.format.v1.graph import FAR_OUT
from clearsum.format.v1.segments import BUCKETS

BLOCK = 256


def write_loops(orders: tuple[int, ...], code: Code) -> None:
    """`orders` has the order of each run of components. There must be a whole block of rows."""
    with code.loop(code.rows, step=BLOCK) as next_row:
        # The last block overlaps the one before it, so that it is whole too.
        first_row = next_row.at_most(code.rows - BLOCK)
        with code.loop(code.features) as feature:
            _find_segments(code, feature, first_row)
            _locate(code, feature)
        with code.loop(code.outputs) as output:
            totals = code.totals.starting_at(output * code.rows + first_row)
            with code.loop(BLOCK, step=LANES) as row:
                # Adding to -0 changes no number, not even the sign of a zero.
                totals.set_vector_at(row, code.vector([-0.0] * LANES))
            for run, order in enumerate(orders):
                with code.loop(code.run_starts[run + 1], code.run_starts[run]) as component:
                    _read_table(code, order, component, output, first_row, totals)


def _find_segments(code: Code, feature: Value, first_row: Value) -> None:
    """Jump close to the segment by way of a bucket, then finish with a short binary search."""
    column = code.values.starting_at(first_row * code.value_row + feature * code.value_feature)
    centre, spread = (code.vector([each[feature]] * LANES) for each in (code.centres, code.spreads))
    first_segments = code.first_segments.starting_at(feature * (BUCKETS + 1))
    with code.loop(BLOCK, step=LANES) as row:
        values = code.vector([column[(row + lane) * code.value_row] for lane in range(LANES)])
        code.row_values.set_vector_at(row, values)
        offsets = _finite(values) - centre
        buckets = offsets / (abs(offsets) + spread) * (BUCKETS / 2) + BUCKETS / 2
        for lane, bucket in enumerate(buckets.lanes()):
            code.row_segments[row + lane] = first_segments[bucket.truncated()]

    # Rows are the inner loop, so that none waits for its own last step.
    longest_step = code.longest_steps[feature]
    with code.loop(code.halvings[feature]) as halving:
        step = longest_step >> halving
        ahead = code.starts.starting_at(step)
        with code.loop(BLOCK) as row:
            segment = code.row_segments[row]
            code.row_segments[row] = segment + code.row_values[row].reaches(ahead[segment]) * step


def _locate(code: Code, feature: Value) -> None:
    """Look up each row's slot, and work out its fraction, on both of the feature's axes."""
    slots = code.row_slots.starting_at(feature * AXES * BLOCK)
    fractions = code.row_fractions.starting_at(feature * AXES * BLOCK)
    with code.loop(BLOCK, step=LANES) as row:
        values = _finite(code.row_values.vector_at(row))
        places = [code.row_segments[row + lane] * AXES for lane in range(LANES)]
        spans = [code.spans.starting_at(place * 2) for place in places]
        for axis in range(AXES):
            origins, widths = code.pairs_at(spans, axis * 2)
            fractions.set_vector_at(row + axis * BLOCK, (values - origins) / widths)
            for lane, place in enumerate(places):
                slots[row + axis * BLOCK + lane] = code.slots[place + axis]


def _finite(values: Value) -> Value:
    return values.at_least(-FAR_OUT).at_most(FAR_OUT)


def _read_table(
    code: Code, order: int, component: Value, output: Value, first_row: Value, totals: Value
) -> None:
    """Write down one component's contributions to one output, and add them to the totals."""
    own = [component * code.highest_order + along for along in range(order)]
    slots = [code.row_slots.starting_at(code.axes[each] * BLOCK) for each in own]
    fractions = [code.row_fractions.starting_at(code.axes[each] * BLOCK) for each in own]
    # Along the last axis, one cell's coefficients follow another's.
    strides = [*(code.strides[each] for each in own[:-1]), 2**order]
    first = code.first_coefficients[component * code.outputs + output]
    table = code.coefficients.starting_at(first)
    contributions = code.contributions.starting_at(
        first_row * code.contribution_row
        + component * code.contribution_component
        + output * code.contribution_output
    )

    def cell_of(row: Value) -> Value:
        cell = table
        for slot, stride in zip(slots, strides, strict=True):
            cell = cell.starting_at(slot[row] * stride)
        return cell

    with code.loop(BLOCK, step=LANES) as row:
        cells = [cell_of(row + lane) for lane in range(LANES)]
        terms = [each for place in range(0, 2**order, 2) for each in code.pairs_at(cells, place)]
        for fraction in (each.vector_at(row) for each in fractions):
            pairs = zip(terms[::2], terms[1::2], strict=True)
            terms = [value + difference * fraction for value, difference in pairs]
        totals.set_vector_at(row, totals.vector_at(row) + terms[0])
        for lane, contribution in enumerate(terms[0].lanes()):
            contributions[(row + lane) * code.contribution_row] = contribution
