"""What the pages are made of: parts with text, tables and charts, in one file with its script."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clearsum.display import history
from clearsum.display.charts.chart import Chart
from clearsum.display.rendering import make_environment
from clearsum.report.script import TEMPLATES, content_policy, page_script
from clearsum.version import VERSION


class Alarm(str):
    """A cell that must catch the eye."""


@dataclass(frozen=True)
class Table:
    """The columns in `words` hold text, and the others numbers.

    If it `is_findable`, a reader's search keeps only the rows whose first cell matches.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = (0,)
    is_findable: bool = False

    @classmethod
    def of(cls, columns: Mapping[str, Iterable[str]], **options: Any) -> "Table":
        return cls(list(columns), list(zip(*columns.values(), strict=True)), **options)


@dataclass(frozen=True)
class Part:
    """A heading, and what stands under it in this order."""

    heading: str
    text: str = ""
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    is_findable: bool = False


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(note: str) -> str:
    """Notes start in lower case, and have no full stop."""
    return f"{capital(note)}."


def as_set(value: object) -> str:
    """Write a setting as a file of options would have it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def render(template: str, script_address: str | None = None, **facts: Any) -> str:
    """The page holds its script, unless there is an address to load it from."""
    environment = make_environment(TEMPLATES)
    environment.tests["alarm"] = lambda cell: isinstance(cell, Alarm)
    environment.filters["as_set"] = as_set
    environment.globals |= {"history": history, "version": VERSION}
    if not script_address:
        script = page_script()
        facts |= {"script": script, "policy": content_policy(script)}
    return environment.get_template(template).render(facts, script_address=script_address)
