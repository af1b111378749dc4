"""The form that tries a model: its fields, and the record that they stand for."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from clearsum.cells.text import BOOLEANS, cell_text
from clearsum.core.features import CategoricalFeature, Feature
from clearsum.core.policy import code_name
from clearsum.model import Model

from ...failures import invalid_request
from .records import example_record


@dataclass(frozen=True)
class FormField:
    """With no `choices`, it takes a number. On the page, fields are named by their places."""

    name: str
    text: str
    hint: str
    choices: list[str] | None = None

    @property
    def cell(self) -> Any:
        if self.choices is None:
            with suppress(ValueError):  # The encoder will say what is wrong with it.
                return float(self.text)
        return self.text or None


def example_fields(model: Model) -> list[FormField]:
    example, metadata = example_record(model), model.metadata
    fields = [_field(each, example[each.name]) for each in metadata.features]
    if offset := metadata.offset:
        fields.append(FormField(offset.name, str(example[offset.name]), offset.kind))
    return fields


def filled_fields(model: Model, sent: Mapping[str, str]) -> list[FormField]:
    fields = example_fields(model)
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
    return FormField(feature.name, code_name(example), hint)
