"""The form that tries a model: its fields, and the record that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qsl

import numpy as np

from clearsum.cells.frame import as_frame
from clearsum.cells.numbers import read_numbers
from clearsum.cells.text import BOOLEANS, cell_text
from clearsum.core.features import CategoricalFeature, Feature, NumericFeature
from clearsum.core.policy import code_name
from clearsum.errors import InputError, Problem
from clearsum.model import Model
from clearsum.scoring.encoding import percentage_problems

from ...failures import invalid_request
from .records import example_record

# No model has a form this long, and reading one would take too much memory.
MOST_FORM_FIELDS = 100_000


@dataclass(frozen=True)
class FormField:
    """With no `choices`, it takes a number. On the page, fields are named by their places."""

    name: str
    text: str
    hint: str
    choices: list[str] | None = None
    problem: str = ""
    feature: NumericFeature | None = None

    def cell(self) -> Any:
        """Read the text by the rules for a file's cells, or raise InputError."""
        if self.choices is not None:
            return self.text or None
        frame = as_frame({"typed": [self.text]})
        numbers = read_numbers(frame, "typed")
        problems = numbers.problems
        if self.feature and not problems:
            problems = percentage_problems(frame, "typed", self.feature, numbers)
        if problems:
            raise InputError([replace(each, column=self.name) for each in problems])
        return None if np.isnan(numbers.values[0]) else float(numbers.values[0])


def read_record(fields: Sequence[FormField]) -> dict[str, Any]:
    """Raise InputError with the problems of all the fields."""
    record = {}
    problems: list[Problem] = []
    for field in fields:
        try:
            record[field.name] = field.cell()
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(problems)
    return record


def with_problems(fields: Sequence[FormField], error: InputError) -> list[FormField]:
    causes = {each.column: str(each.cause) for each in error.problems}
    return [replace(field, problem=causes.get(field.name, "")) for field in fields]


def example_fields(model: Model) -> list[FormField]:
    example, metadata = example_record(model), model.metadata
    fields = [_field(each, example[each.name]) for each in metadata.features]
    for offset in metadata.offsets:
        fields.append(FormField(offset.name, str(example[offset.name]), offset.kind))
    return fields


def filled_fields(model: Model, body: bytearray) -> list[FormField]:
    fields, sent = example_fields(model), {}
    if body.count(b"&") < MOST_FORM_FIELDS:
        sent = dict(parse_qsl(body.decode("latin-1"), keep_blank_values=True))
    if sent.get("id") != model.id or any(str(place) not in sent for place in range(len(fields))):
        raise invalid_request(None, "the form is not this model's; open the page again")
    return [replace(field, text=sent[str(place)]) for place, field in enumerate(fields)]


def _field(feature: Feature, example: Any) -> FormField:
    if isinstance(feature, CategoricalFeature):
        return FormField(feature.name, example or "", "", list(feature.codes))
    if feature.kind == "boolean" and not feature.special:
        return FormField(feature.name, cell_text(example) or "", "", list(BOOLEANS))
    hint = f"{feature.knots[0]:g} to {feature.knots[-1]:g}"
    if feature.special:
        hint += f"; codes {', '.join(map(code_name, feature.special))}"
    return FormField(feature.name, code_name(example), hint, feature=feature)
