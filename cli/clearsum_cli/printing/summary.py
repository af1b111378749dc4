"""Describe a model for people."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from clearsum.display.evidence import (
    EVIDENCE_LEGEND,
    STAND_IN_LEGEND,
    describe_detail,
    describe_exception,
    describe_stand_ins,
)
from clearsum.display.wording import describe_held_out

ORDER_NAMES = {1: "main effect", 2: "pair"}
LEGEND_WIDTH = 88


def printable(name: object) -> str:
    """Keep control characters in users' text away from the terminal."""
    return str(name) if str(name).isprintable() else repr(name)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe_task(task: str, target: str, labels: Sequence[object]) -> str:
    text = f"Task: {task}, predicting {printable(target)}"
    if task == "binary":
        return f"{text}; the positive class is {printable(labels[-1])}"
    return f"{text} among {len(labels)} classes" if labels else text


def _constraints(features: list[dict[str, Any]]) -> Iterator[str]:
    for direction, title in ((1, "Increasing in"), (-1, "Decreasing in")):
        if names := [printable(each["name"]) for each in features if each["monotone"] == direction]:
            yield f"{title}: {', '.join(names)}"


def summarise(model: dict[str, Any], most_components: int | None = None) -> str:
    """`model` is what `Model.describe` returns.

    With `most_components` the summary is brief, and leaves out the detail and the stand-ins.
    """
    components, training = model["components"], model["training"]
    orders = Counter(ORDER_NAMES.get(len(each["features"]), "joint lattice") for each in components)
    kinds = ", ".join(count(number, kind) for kind, number in orders.items())
    lines = [
        describe_task(model["task"], model["target"], model["labels"]),
        *(f"{each['kind'].capitalize()}: {printable(each['name'])}" for each in model["offsets"]),
        f"Reasons for: {printable(model['reasons_for'])}",
        f"Components: {len(components)} ({kinds}); hierarchy: {model['hierarchy']}",
        *([f"Bands and cells: {model['bands']:,}"] if model["bands"] else []),
        f"Features used: {len(model['features'])} of {training['features']}",
        f"Held out: {describe_held_out(training)}",
        *_constraints(model["features"]),
        f"Model id: {model['id']}",
        "",
        *_component_lines(model, most_components),
    ]
    return "\n".join(lines)


def _component_lines(model: dict[str, Any], most: int | None) -> Iterator[str]:
    ranked = sorted(model["components"], key=lambda each: -each["importance"])
    shown, used = ranked[:most], {feature["name"] for feature in model["features"]}
    has_evidence = any(each["evidence"] for each in ranked)
    with_stand_ins = sum(bool(each["stand_ins"]) for each in ranked)

    def line(text: str, importance: str = "", z: str = "", needed: str = "") -> str:
        return f"{importance:>19}  " + f"{z:>8}  {needed:>6}  " * has_evidence + text

    yield line("Component", "Mean |contribution|", "Evidence", "Needed")
    for component in shown:
        title, evidence = printable(component["name"]), component["evidence"]
        if exception := describe_exception(component):
            title += f" ({exception})"
        figures = [f"{evidence[key]:.1f}" for key in ("z", "needed")] if evidence else []
        yield line(title, f"{component['importance']:.4g}", *figures)
        if most is None and (detail := describe_detail(component)):
            yield line(f"  detail: {printable(detail)}")
        if most is None and (stand_ins := describe_stand_ins(component, used)):
            yield line(f"  stand-ins: {printable(stand_ins)}")
    if len(shown) < len(ranked):
        yield line(f"and {len(ranked) - len(shown)} more; clearsum inspect lists all")

    if most is None:
        for legend, applies in ((EVIDENCE_LEGEND, has_evidence), (STAND_IN_LEGEND, with_stand_ins)):
            if applies:
                yield "\n" + textwrap.fill(legend, LEGEND_WIDTH)
    elif with_stand_ins:
        yield (
            f"\nOther features could stand in for {count(with_stand_ins, 'main effect')}; "
            "clearsum inspect names them."
        )
