"""Prove a model's promises from its file alone: hierarchy, additivity and monotonicity."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx

from clearsum.arrays import Floats
from clearsum.core.features import CategoricalFeature, Feature
from clearsum.core.formula import JOINER, Formula, Hierarchy, is_allowed, read_table
from clearsum.errors import quote
from clearsum.format.model_file import ModelFile, build_graph
from clearsum.format.probes import probe_rows
from clearsum.scoring.session import INPUT, OFFSET, Session

# As a share of the score's scale. Centring leaves rounding noise in flat stretches.
TOLERANCE = 1e-12


@dataclass(frozen=True)
class Check:
    """`failure` is empty if the claim holds, and otherwise gives a counter-example."""

    claim: str
    failure: str = ""


def prove(file: ModelFile) -> list[Check]:
    hierarchy, *monotonicity = prove_tables(file.formula, file.metadata.hierarchy)
    additivity = Check("additivity: the graph adds up these tables", _additivity_fault(file))
    return [hierarchy, additivity, *monotonicity]


def prove_tables(formula: Formula, hierarchy: Hierarchy) -> list[Check]:
    """The checks that need no graph. `formula` must be centred."""
    checks = [Check(f"hierarchy: {hierarchy}", next(_hierarchy_faults(formula, hierarchy), ""))]
    for place in formula.used_features:
        if (feature := formula.features[place]).monotone:
            direction = "increasing" if feature.monotone > 0 else "decreasing"
            claim = f"monotonicity: {direction} in {quote(feature.name)}"
            checks.append(Check(claim, _monotonicity_fault(formula, place)))
    return checks


def _hierarchy_faults(formula: Formula, hierarchy: Hierarchy) -> Iterator[str]:
    components = formula.components
    mains = {each[0] for each in components if len(each) == 1}
    for component in components:
        name = quote(JOINER.join(formula.features[each].name for each in component))
        if not is_allowed(component, mains, hierarchy):
            absent = [formula.features[each].name for each in component if each not in mains]
            yield f"{name} has no main effect for {' or '.join(map(quote, absent))}"
        if (
            len(component) > 2
            and sum(not set(component).isdisjoint(each) for each in components) > 1
        ):
            yield f"the joint lattice {name} shares a feature with another component"


def _additivity_fault(file: ModelFile) -> str:
    """The proof is that the graph is the very one that the tables define. Probe rows show that
    this runtime executes it rightly, and give a counter-example if it is another."""
    formula = file.formula
    rows = probe_rows(formula.features)
    expected = formula.contributions(rows)
    contributions, score = np.empty_like(expected), np.empty_like(expected[:, 0])
    has_offset = bool(file.metadata.offsets)
    offsets = np.linspace(-1, 1, len(rows))[:, None] * has_offset
    inputs = {INPUT: rows, OFFSET: offsets} if has_offset else {INPUT: rows}
    Session(file.content).run(inputs, {"contributions": contributions, "score": score})

    actual = np.concatenate([contributions, score[:, None]], axis=1)
    expected = np.concatenate([expected, (formula.scores(rows) + offsets)[:, None]], axis=1)
    allowed = TOLERANCE * max(np.abs(expected).max(), np.abs(formula.intercept).max())
    if (wrong := ~(np.abs(actual - expected) <= allowed)).any():
        first = tuple(np.argwhere(wrong)[0])
        names = [*(quote(each.name) for each in file.metadata.components), "the score"]
        return (
            f"for {_as_record(formula, rows[first[0]])}, the graph gives {actual[first]} in "
            f"{names[first[1]]}, and the tables give {expected[first]}"
        )
    proto = onnx.load_model_from_string(file.content)
    if proto.functions or proto.graph != build_graph(formula, file.metadata, file.format_version):
        return "the graph is not the one that the tables and the metadata define"
    return ""


def _monotonicity_fault(formula: Formula, place: int) -> str:
    """On each interval, add up every component's least gain over all its other features' slots.

    Between slots a table is an average of them, and no other feature is in two of these components.
    So that sum is the least gain of the score over all rows, and some row attains it.
    """
    feature = formula.features[place]
    knots = feature.axis().slot_values()[: feature.axis().ordered]
    gains = {
        component: _gains(formula, component, table, place, knots)
        for component, table in zip(formula.components, formula.tables, strict=True)
        if place in component
    }
    allowed = TOLERANCE * sum(np.abs(table).max() for table in formula.tables)
    main = {component: each for component, each in gains.items() if len(component) == 1}
    for name, parts in (("the score", gains), ("the main effect", main)):
        least = sum(each.min(axis=tuple(range(1, each.ndim))) for each in parts.values())
        if np.min(least, initial=0) >= -allowed:
            continue
        interval = int(np.argmin(least))
        row = np.array([each.axis().slot_values()[0] for each in formula.features])
        for component, each in parts.items():
            slots = np.unravel_index(each[interval].argmin(), each.shape[1:])
            for other, slot in zip((one for one in component if one != place), slots, strict=False):
                row[other] = formula.features[other].axis(len(component)).slot_values()[slot]
        row[place] = knots[interval]
        return (
            f"{name} {'falls' if feature.monotone > 0 else 'rises'} by {-np.min(least):.6g} when "
            f"{quote(feature.name)} goes to {json.dumps(_as_cell(feature, knots[interval + 1]))} "
            f"in {_as_record(formula, row)}"
        )
    return ""


def _gains(
    formula: Formula, component: tuple[int, ...], table: Floats, place: int, knots: Floats
) -> Floats:
    """Return [intervals, other axes..., outputs]: the change, in the promised direction."""
    feature = formula.features[place]
    lines = np.moveaxis(table, component.index(place), 0)
    axis = feature.axis(len(component))
    at_knots = read_table(lines.reshape(len(lines), -1), [axis], knots[:, None])
    return feature.monotone * np.diff(at_knots, axis=0).reshape(len(knots) - 1, *lines.shape[1:])


def _as_record(formula: Formula, row: Floats) -> str:
    """Write a row as a record that REST would take."""
    pairs = zip(formula.features, row.tolist(), strict=True)
    return json.dumps({feature.name: _as_cell(feature, value) for feature, value in pairs})


def _as_cell(feature: Feature, value: float) -> str | float | None:
    if np.isnan(value):
        return None
    if not isinstance(feature, CategoricalFeature):
        return float(value)
    return [*feature.levels, *feature.rare, "(an unseen level)"][int(value)]
