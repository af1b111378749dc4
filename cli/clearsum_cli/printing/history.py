"""Describe what was done to a model after its first fit."""

from collections.abc import Iterator
from typing import Any

from clearsum.display.history import describe_effect, describe_step
from clearsum_cli.printing.summary import printable


def step_lines(step: dict[str, Any]) -> Iterator[str]:
    yield describe_step(step)
    for change in step["changes"]:
        yield f"  - {printable(change['text'])}"
        if change["why"]:
            yield f"    why: {printable(change['why'])}"
    yield from (f"  {line}" for line in describe_effect(step))
