"""The words for why a component is in a model, for the command line and the pages alike.

Each function takes a component as `Model.describe` gives it.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from clearsum.display.numerals import as_given

PLACES_SHOWN = 8

EVIDENCE_LEGEND = (
    "Evidence says how far a component is from having no effect, in standard deviations, allowing "
    "for all the other components. Needed is the figure that it had to pass, given how many "
    "candidates were tried. Detail is a departure from a smooth shape that the data demanded."
)
STAND_IN_LEGEND = (
    "A stand-in is another feature from which a main effect's contribution can largely be "
    "predicted, with the correlation of that prediction. The nearer that is to 1, the more "
    "likely a refit is to choose the stand-in, or to divide the effect between them differently."
)
KEPT_FOR = {
    "evidence": "",
    "hierarchy": "kept because a pair needs it",
    "user": "kept because the training options ask for it",
    "nothing": "flat, and kept only because a model needs one component; none had evidence",
}


def describe_exception(component: Mapping[str, Any]) -> str:
    """Say why a component was kept, unless that was for its evidence."""
    return KEPT_FOR[component["evidence"]["kept_for"]] if component["evidence"] else ""


def describe_detail(component: Mapping[str, Any]) -> str:
    """Return a text such as "steps at 18, 65; a spike at 0", or nothing."""
    places: dict[str, list[str]] = {}
    for detail in component["evidence"]["detail"] if component["evidence"] else ():
        places.setdefault(detail["kind"], []).append(_place(component["features"], detail["at"]))
    return "; ".join(_describe_kind(kind, own) for kind, own in places.items())


def describe_stand_ins(component: Mapping[str, Any], used: Collection[str]) -> str:
    """`used` holds the names of the model's features."""
    return ", ".join(
        f"{each['feature']} ({each['correlation']:.2f}"
        f"{', also in the model' if each['feature'] in used else ''})"
        for each in component["stand_ins"] or ()
    )


def _describe_kind(kind: str, places: Sequence[str]) -> str:
    if kind == "grain":
        return "fine structure throughout"
    title = f"a {kind}" if len(places) == 1 else f"{kind}s"
    more = f" and {len(places) - PLACES_SHOWN:,} more" if len(places) > PLACES_SHOWN else ""
    return f"{title} at {', '.join(places[:PLACES_SHOWN])}{more}"


def _place(features: Sequence[str], at: Sequence[float | str | None]) -> str:
    values = [
        "(missing)" if each is None else each if isinstance(each, str) else as_given(each, 8)
        for each in at
    ]
    if len(values) == 1:
        return values[0]
    named = (f"{feature} = {value}" for feature, value in zip(features, values, strict=False))
    return f"({', '.join(named)})"
