"""A model's form: its fields, and the record that the texts in them stand for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote as percent_encode

import numpy as np

from clearsum.cells.frame import NumberStyle, as_frame
from clearsum.cells.levels import read_level
from clearsum.cells.numbers import read_numbers
from clearsum.cells.text import AMBIGUOUS, BOOLEANS, cell_text
from clearsum.core.features import UNSEEN_CODE, CategoricalFeature, Feature, NumericFeature
from clearsum.core.policy import MISSING_CODE, code_name
from clearsum.core.slots import slot_label
from clearsum.display.numerals import as_typed
from clearsum.errors import InputError, Message, quote, suggest
from clearsum.format.metadata import Metadata
from clearsum.model import Model
from clearsum.scoring.encoding import percentage_problems
from clearsum.scoring.offset import MEANINGS, Offset

# What stands before an input's name in a field's: its text, that of the decision behind a what-if,
# and a text that is confirmed as an unseen level.
TYPED, BEFORE, UNSEEN = "input:", "before:", "unseen:"
# A category with more levels than the first is typed, with the commonest as suggestions.
MOST_CHOICES, MOST_SUGGESTIONS = 30, 2000
# A field of the usual width shows this many characters. Levels often differ only at their ends.
SHOWN_CHARACTERS = 24
RANGE_DIGITS = 4
REQUIRED = "It must be given"
# A browser respells line breaks in a field's name.
_UNSAFE_IN_A_NAME = re.compile(r"[\x00-\x1f%]")


@dataclass(frozen=True)
class Field:
    """With `choices`, which map values to their labels, it is a list. Otherwise it is typed.

    `is_unseen` marks a typed level that training never saw.
    """

    input: Feature | Offset
    hints: Sequence[str]
    choices: Mapping[str, str] | None = None
    suggestions: Sequence[str] = ()
    text: str = ""
    problem: str = ""
    is_unseen: bool = False

    @property
    def name(self) -> str:
        return self.input.name

    @property
    def has_long_levels(self) -> bool:
        return any(len(each) > SHOWN_CHARACTERS for each in self.choices or self.suggestions)

    def key(self, kind: str = TYPED) -> str:
        """Return the name under which the browser sends it."""
        return kind + _UNSAFE_IN_A_NAME.sub(lambda found: percent_encode(found[0]), self.name)


def empty_fields(metadata: Metadata) -> list[Field]:
    fields = [_feature_field(metadata, each) for each in metadata.features]
    for offset in metadata.offsets:
        hints = {
            "exposure": "The exposure, above 0",
            "offset": f"An offset: {MEANINGS[offset.link]}",
        }
        fields.append(Field(offset, [hints[offset.kind], REQUIRED]))
    return fields


def with_record(fields: Sequence[Field], record: Mapping[str, Any]) -> list[Field]:
    """Fill the fields with texts that are read back as these cells."""
    return [replace(each, text=_as_text(each.input, record[each.name])) for each in fields]


def with_sent(fields: Sequence[Field], sent: Mapping[str, str], kind: str = TYPED) -> list[Field]:
    """A field that was not sent keeps its text."""
    return [replace(each, text=sent.get(each.key(kind), each.text)) for each in fields]


def read_fields(model: Model, fields: Sequence[Field]) -> tuple[dict[str, Any], list[Field]]:
    """Return the record as JSON would hold it, and the fields with their problems, if any.

    The record has numbers where the fields have text, so that it replays like any other.
    """
    record, problems = dict.fromkeys(model.encoder.names), {}
    for field in fields:
        try:
            record[field.name] = _read_cell(field)
        except InputError as error:
            problems[field.name] = _for_a_person(error.problems[0].cause, field.text)
    try:
        model.encoder.encode_records([record])
    except InputError as error:
        problems = {each.column: str(each.cause) for each in error.problems} | problems
    return record, [replace(each, problem=problems.get(each.name, "")) for each in fields]


def query_unseen(model: Model, fields: Sequence[Field], sent: Mapping[str, str]) -> list[Field]:
    """A slip in a typed level must not be logged, so one that the model lacks needs confirming."""

    def checked(field: Field) -> Field:
        feature = field.input
        if not isinstance(feature, CategoricalFeature) or not field.suggestions or field.problem:
            return field
        if model.encoder.level_code(feature, field.text) != UNSEEN_CODE:
            return field
        if sent.get(field.key(UNSEEN)) == field.text:
            return replace(field, is_unseen=True)
        hint = suggest(field.text, field.suggestions)
        return replace(field, is_unseen=True, problem=f"training never saw this level{hint}")

    return list(map(checked, fields))


def _read_cell(field: Field) -> Any:
    """Read the text by the rules for a file's cells, or raise InputError."""
    feature = field.input
    if isinstance(feature, CategoricalFeature):
        return None if read_level(field.text) is None else field.text
    frame, is_boolean = as_frame({"typed": [field.text]}), feature.kind == "boolean"
    if _reaches_thousands(feature):
        frame = replace(frame, style=NumberStyle(doubtful=frozenset(frame.names)))
    numbers = read_numbers(frame, "typed", is_boolean)
    problems = numbers.problems
    if isinstance(feature, NumericFeature) and not problems:
        problems = percentage_problems(frame, "typed", feature, numbers)
    if problems:
        raise InputError(problems)
    if np.isnan(value := float(numbers.values[0])):
        return None
    return bool(value) if is_boolean and value in (0, 1) else value


def _reaches_thousands(feature: Feature | Offset) -> bool:
    """For such a feature, 31.000 could be how someone writes 31000."""
    return isinstance(feature, NumericFeature) and max(map(abs, feature.knots)) >= 1000


def _for_a_person(cause: str, text: str) -> str:
    """A file settles its decimal mark with an option, and a form has none."""
    if isinstance(cause, Message) and cause.advises("decimal"):
        if re.match(AMBIGUOUS, text := text.strip()):
            whole, fraction = re.sub("[.,]", "", text), text.replace(",", ".")
            return f"{quote(text)} could be misread; write either {whole} or {fraction}0"
        return (
            f"{quote(text)} could be misread; write it with a point for decimals, and with "
            "nothing between thousands"
        )
    return str(cause)


def _as_text(feature: Feature | Offset, cell: Any) -> str:
    if cell is None or isinstance(feature, CategoricalFeature):
        return _on_one_line(cell_text(cell) or "")
    if feature.kind == "boolean" and cell in (0, 1):
        return "true" if cell else "false"
    text = as_typed(float(cell))
    return text + "0" * (_reaches_thousands(feature) and bool(re.match(AMBIGUOUS, text)))


def _on_one_line(level: str) -> str:
    """A field drops line breaks. With a space in their place, it is still the same level."""
    return " ".join(level.splitlines())


def _feature_field(metadata: Metadata, feature: Feature) -> Field:
    wording = metadata.policy.code_wording.get(feature.name, {})
    takes_unseen = metadata.unseen != "refuse"
    codes = {code: wording.get(code, "a special code") for code in map(code_name, feature.special)}
    hints = [f"{code}: {meaning}" for code, meaning in codes.items()]
    if not (takes_unseen or feature.missing_seen):
        hints.append(REQUIRED)
    elif MISSING_CODE in wording:
        hints.append(f"Empty: {wording[MISSING_CODE]}")

    if isinstance(feature, CategoricalFeature):
        levels = list(map(_on_one_line, feature.codes))
        if len(levels) > MOST_CHOICES:
            hints.insert(0, f"Type to choose among {len(levels):,} levels")
            return Field(feature, hints, suggestions=_in_order(feature, levels[:MOST_SUGGESTIONS]))
        choices = {level: level for level in _in_order(feature, levels)}
        if takes_unseen:
            choices.setdefault(slot_label("unseen"), "(another level, which training never saw)")
    elif feature.kind == "boolean":
        choices = {word: word for word in BOOLEANS}
    else:
        low, high = (as_typed(feature.knots[end], RANGE_DIGITS) for end in (0, -1))
        return Field(feature, [f"Trained on {low} to {high}", *hints])
    choices |= {code: f"{code}: {meaning}" for code, meaning in codes.items()}
    return Field(feature, hints[len(codes) :], choices)


def _in_order(feature: CategoricalFeature, levels: list[str]) -> list[str]:
    """Keep a declared order. Otherwise go by the alphabet, with 2 before 10."""

    def key(level: str) -> str:
        return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), level.casefold())

    return levels if feature.monotone else sorted(levels, key=key)
