"""What a single cell means. Training, batch scoring and REST all go through these rules."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

# Compared after trimming, and without regard to letter case.
ALWAYS_MISSING = frozenset({"", "null", "nan"})
# In a category these can be real levels: NA is also North America.
USUALLY_MISSING = frozenset({"na", "n/a", "#n/a", "<na>", "?", "\\n"})
MISSING_NUMBER = ALWAYS_MISSING | USUALLY_MISSING | {"none", "."}

BOOLEANS = {"false": 0.0, "true": 1.0}

# One mark and three digits: a decimal fraction or a thousands separator, for all that it shows.
AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"

# Respelling can take a hundred times a text's memory, so a longer one counts as it is written.
LONGEST_RESPELLED = 10_000

_WHOLE_DECIMAL = re.compile(r"(-?[0-9]+)[.,]00?")
_LEADING_ZEROS = re.compile(r"^0+(?=[0-9]+([.,][0-9]+)?$)")
# Programs sign their exponents. 1E3 is more likely a code, and so is 01.10.
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)([.,][0-9]+)?|\.[0-9]+)([eE][+-][0-9]{1,3})?")


def cell_text(cell: object) -> str | None:
    """Write a Python value as a text file would hold it; None stands for missing."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, float | np.floating) and math.isnan(cell):
        return None
    if isinstance(cell, Decimal):
        return None if cell.is_nan() else _shortest(cell)
    return str(cell)


def level_name(text: str) -> str:
    """Return the name under which a level is looked up first: ` 1.0` is `1`."""
    text = text.strip()
    whole = _WHOLE_DECIMAL.fullmatch(text)
    return whole[1] if whole else text


def number_name(text: str) -> str:
    """Return a number in its shortest spelling, and any other text as it is."""
    if not _NUMBER.fullmatch(text) or re.match(AMBIGUOUS, text):
        return text
    name = _shortest(Decimal(text.replace(",", ".")))
    if "." in name:  # The float32 of 0.1 is written as 0.10000000149011612 once it is widened.
        with np.errstate(over="ignore"):
            narrow = np.float32(name)
        if float(narrow) == float(name):
            return np.format_float_positional(narrow, trim="-")
    return name


def _shortest(number: Decimal) -> str:
    text = f"{number:f}" if number else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def plain_name(text: str) -> str:
    """Return a key shared by spellings that never mean different things.

    They differ in their Unicode form, in spacing, or in how a number is written.
    """
    if len(text) > LONGEST_RESPELLED and len(text := text.strip()) > LONGEST_RESPELLED:
        return text
    return number_name(" ".join(unicodedata.normalize("NFKC", text).split()))


def loose_name(text: str) -> str:
    """Return a key shared by spellings that seldom mean different things.

    Beyond `plain_name`, they differ in letter case, in leading zeros, or as 1, true and 1.000.
    """
    key = _LEADING_ZEROS.sub("", plain_name(text).casefold())
    if "." in key and re.match(AMBIGUOUS, key):
        key += "0"  # With a fourth digit, it is plainly a fraction.
    return {"true": "1", "false": "0"}.get(key) or number_name(key)


class NameMatcher:
    """Finds a name as it is spelled, or else the names that are spelled most like it."""

    def __init__(self, names: list[str]) -> None:
        self._exact = set(names)
        self._loose: dict[str, list[str]] = {}
        for name in names:
            self._loose.setdefault(loose_name(name), []).append(name)

    def candidates(self, text: str) -> list[str]:
        if text in self._exact:
            return [text]
        found = self._loose.get(loose_name(text), [])
        if len(found) > 1:
            return [name for name in found if plain_name(name) == plain_name(text)] or found
        return found

    def candidates_for_each(self, texts: Sequence[str]) -> list[list[str]]:
        """Texts that differ only in spelling, such as B and b, must each be found exactly."""
        spellings = Counter(map(loose_name, set(texts)))
        return [
            self.candidates(text) if text in self._exact or spellings[loose_name(text)] == 1 else []
            for text in texts
        ]
