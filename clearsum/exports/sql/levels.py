"""Find the slot of a category's cell, by the rules of `clearsum.cells.levels`.

A cell is trimmed and looked up as it is spelled, and then by its `loose_name`. The few spellings
whose loose name SQL cannot work out are refused, since they might be a level.
"""

import re
import unicodedata
from collections import Counter, defaultdict

from clearsum.cells.levels import LevelMatcher
from clearsum.cells.text import ALWAYS_MISSING, AMBIGUOUS, USUALLY_MISSING, loose_name, plain_name
from clearsum.core.features import CategoricalFeature
from clearsum.exports.sql.characters import WHITESPACE, Folding, character_class, folding_for
from clearsum.exports.sql.dialects import DECIMAL, FLOAT, OPAQUE, Dialect
from clearsum.exports.sql.steps import Steps
from clearsum.exports.sql.syntax import (
    Branch,
    Node,
    both,
    call,
    case,
    either,
    equal,
    is_not,
    is_null,
    whole,
)

# Stands for the slot of a cell that SQL cannot read as Clearsum would.
UNREADABLE = -1

NUMBER = "^[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?$"
# Numbers whose loose name comes from dropping zeros. Longer fractions may be widened float32s.
SIMPLE_NUMBER = "^([0-9]+|-?(0|[1-9][0-9]*)([.]0+)?|-?(0|[1-9][0-9]{0,2})[.][0-9]{1,4}0*)$"
WHOLE_DECIMAL = "^(-?[0-9]+)[.,]00?$"
LEADING_ZEROS = "^0+([0-9]+)$"
TRAILING_ZEROS = ("^(-?[0-9]+[.][0-9]*[1-9])0+$", "^(-?[0-9]+)[.]0+$")
SYNONYMS = {"true": "1", "false": "0", "-0": "0"}


class Spellings:
    """A category's slots, by three keys that are tried in turn."""

    def __init__(self, feature: CategoricalFeature) -> None:
        size = feature.axis().size
        self.unseen, self.missing = size - 2, size - 1
        matcher = LevelMatcher(feature.codes)
        known = {each: feature.codes[level] for each, level in matcher.spellings.items()}
        self.exact = {
            each: slot for each, slot in known.items() if each.casefold() not in ALWAYS_MISSING
        }
        for name in dict.fromkeys(each for level in known for each in _other_spellings(level)):
            if name not in known:
                level = matcher.find(name)
                self.exact[name] = self.unseen if level is None else feature.codes[level]

        groups = defaultdict(list)
        for spelling in known:
            groups[loose_name(spelling)].append(spelling)
        self.has_numbers = any(re.match(NUMBER, key) for key in groups)
        self.plain: dict[str, int] = {}
        self.loose = dict.fromkeys(sorted(USUALLY_MISSING), self.missing)
        for key, alike in groups.items():
            if len(alike) == 1:
                self.loose[key] = known[alike[0]]
            elif re.match(NUMBER, key):
                self.loose[key] = UNREADABLE
            else:  # Training kept these apart, so only their spacing may differ.
                uses = Counter(map(plain_name, alike))
                single = (each for each in alike if uses[plain_name(each)] == 1)
                self.plain |= {plain_name(each): known[each] for each in single}
                self.loose.setdefault(key, self.unseen)
        self.loose |= {word: self.loose[key] for word, key in SYNONYMS.items() if key in groups}
        self.loose |= dict.fromkeys(sorted(ALWAYS_MISSING), self.missing)


def _other_spellings(level: str) -> list[str]:
    """Return those that `loose_name` in SQL would refuse or get wrong, and that are likely."""
    decomposed, thousands = unicodedata.normalize("NFD", level), f"{level[:-3]}.{level[-3:]}"
    return [decomposed, thousands] if re.match(AMBIGUOUS, thousands) else [decomposed]


def find_slot(steps: Steps, feature: CategoricalFeature, cell: Node) -> Node:
    """Return the cell's slot in the feature's main effect, or `UNREADABLE`."""
    dialect, spellings = steps.dialect, Spellings(feature)
    name = steps.let("name", _level_name(dialect, cell, spellings.has_numbers))
    numerals = "0123456789+-.,e" if spellings.has_numbers else ""
    folding = folding_for([*spellings.loose, numerals])

    doubts = [
        dialect.has_type(cell, OPAQUE),
        dialect.matches(name, character_class(dialect, folding.doubtful)),
    ]
    if spellings.has_numbers:
        is_simple = dialect.matches(name, SIMPLE_NUMBER)
        doubts.append(both(dialect.matches(name, NUMBER), is_not(is_simple)))
    # DuckDB writes the sign of a NaN.
    is_nan = both(equal(name, dialect.text("-nan")), dialect.has_type(cell, FLOAT))
    settled: list[Branch] = [
        (either(is_null(name), is_nan), whole(spellings.missing)),
        (either(*doubts), whole(UNREADABLE)),
    ]

    spaced = dialect.replace(name, f"{character_class(dialect, WHITESPACE)}+", " ")
    key = _folded(dialect, spaced, folding)
    if spellings.has_numbers:
        key = _without(dialect, key, LEADING_ZEROS, *TRAILING_ZEROS)
    found = [dialect.look_up(spellings.plain, spaced)] if spellings.plain else []
    found += [dialect.look_up(spellings.loose, key), whole(spellings.unseen)]
    exact = [dialect.look_up(spellings.exact, name)] if spellings.exact else []
    return steps.let("found", call("COALESCE", *exact, case(settled, call("COALESCE", *found))))


def _trimmed_text(dialect: Dialect, cell: Node) -> Node:
    spaces = character_class(dialect, WHITESPACE)
    return dialect.replace(dialect.as_text(cell), f"^{spaces}+|{spaces}+$", "")


def _level_name(dialect: Dialect, cell: Node, has_numbers: bool) -> Node:
    text = _trimmed_text(dialect, cell)
    if not has_numbers:
        return text
    # A decimal's zeros come from its column's scale, and are no part of its spelling.
    shortest = _without(dialect, dialect.as_text(cell), *TRAILING_ZEROS)
    is_decimal = dialect.has_type(cell, DECIMAL)
    return case([(is_decimal, shortest)], _without(dialect, text, WHOLE_DECIMAL))


def _without(dialect: Dialect, text: Node, *patterns: str) -> Node:
    """Where the text matches a pattern, keep only its first group."""
    for pattern in patterns:
        text = dialect.replace(text, pattern, r"\1")
    return text


def _folded(dialect: Dialect, text: Node, folding: Folding) -> Node:
    single = {each: folded for each, folded in folding.cases.items() if len(folded) == 1}
    text = call("TRANSLATE", text, *map(dialect.text, map("".join, (single, single.values()))))
    for each, folded in folding.cases.items():
        if each not in single:  # Such as ß, which is ss.
            text = call("REPLACE", text, dialect.text(each), dialect.text(folded))
    return text
