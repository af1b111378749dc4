"""The words for what was done to a model, for the command line and the pages alike.

Each function takes a step as `Model.describe` gives it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from clearsum.core.tasks import LOSSES
from clearsum.display.numerals import amount
from clearsum.display.wording import HELD_OUT_ROWS, TITLES

ACTIONS = {"edit": "Edited", "band": "Banded", "refit": "Refitted"}


def describe_step(step: Mapping[str, Any]) -> str:
    rows = f", with {step['data']['rows']:,} rows" if step["data"] else ""
    return f"{ACTIONS[step['action']]} from the model {step['parent']}{rows}"


def describe_effect(step: Mapping[str, Any]) -> Iterator[str]:
    """Say what the step cost on held-out rows, and how many predictions it changed."""
    if not (data := step["data"]):
        return
    if cost := data["cost"]:
        before, after = cost["before"], cost["after"]
        which = HELD_OUT_ROWS[cost["kind"]].format(held_out_rows=cost["rows"], rows=data["rows"])
        yield f"Held-out cost, on {which}:"
        for name in (each for each in after if each in before):
            old, new = before[name], after[name]
            margin = f" ± {amount(cost['margin'], 2)}" if name in LOSSES and cost["margin"] else ""
            change = f"{amount(new - old, 2, signed=True)}{margin}"
            yield f"  {TITLES[name]} from {amount(old, 5)} to {amount(new, 5)} ({change})"
    if data["flipped"] is not None:
        yield f"Predictions that changed: {data['flipped']:.2%} of the rows"
