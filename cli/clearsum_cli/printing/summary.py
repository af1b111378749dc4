"""Describe a model for people."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from clearsum.display.wording import describe_held_out

ORDER_NAMES = {1: "main effect", 2: "pair"}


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
    """`model` is what `Model.describe` returns."""
    components, training = model["components"], model["training"]
    orders = Counter(ORDER_NAMES.get(len(each["features"]), "joint lattice") for each in components)
    kinds = ", ".join(count(number, kind) for kind, number in orders.items())
    lines = [
        describe_task(model["task"], model["target"], model["labels"]),
        f"Components: {len(components)} ({kinds}); hierarchy: {model['hierarchy']}",
        f"Features used: {len(model['features'])} of {training['features']}",
        f"Held out: {describe_held_out(training)}",
        *_constraints(model["features"]),
        f"Model id: {model['id']}",
        "",
        "Mean |contribution|  Component",
    ]
    ranked = sorted(components, key=lambda each: -each["importance"])
    shown = ranked[:most_components]
    lines += [f"{each['importance']:>19.4g}  {printable(each['name'])}" for each in shown]
    if len(shown) < len(ranked):
        lines.append(f"{'':>19}  and {len(ranked) - len(shown)} more; clearsum inspect lists all")
    return "\n".join(lines)
