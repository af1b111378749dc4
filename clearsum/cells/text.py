"""What a single cell means. Training, batch scoring and REST all go through these rules."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

# Compared after trimming, and without regard to letter case.
ALWAYS_MISSING = frozenset({"", "null", "nan"})
# In a category these can be real levels: NA is also North America.
USUALLY_MISSING = frozenset({"na", "n/a", "#n/a", "<na>", "?", "\\n"})
MISSING_NUMBER = ALWAYS_MISSING | USUALLY_MISSING | {"none", "."}

BOOLEANS = {"false": 0.0, "true": 1.0}

# Three zeros could be a thousand.
_WHOLE_DECIMAL = re.compile(r"(-?[0-9]+)[.,]00?")
_LEADING_ZEROS = re.compile(r"^0+(?=[0-9]+$)")


def cell_text(cell: object) -> str | None:
    """Write a Python value as a text file would hold it; None stands for missing."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, float | np.floating) and math.isnan(cell):
        return None
    return str(cell)


def level_name(text: str) -> str:
    """Return the name that a level is stored under: ` 1.0` and `1` are one level."""
    text = text.strip()
    whole = _WHOLE_DECIMAL.fullmatch(text)
    return whole[1] if whole else text


def loose_name(text: str) -> str:
    """Return a key shared by spellings that differ in letter case or spacing, or as 1 and true."""
    key = " ".join(level_name(unicodedata.normalize("NFKC", text)).casefold().split())
    return {"true": "1", "false": "0"}.get(key) or _LEADING_ZEROS.sub("", key)


class NameMatcher:
    """Finds a name as it is spelled, or else by its loose spelling if only one name has that."""

    def __init__(self, names: list[str]) -> None:
        self._exact = set(names)
        self._loose: dict[str, list[str]] = {}
        for name in names:
            self._loose.setdefault(loose_name(name), []).append(name)

    def candidates(self, text: str) -> list[str]:
        return [text] if text in self._exact else self._loose.get(loose_name(text), [])

    def candidates_for_each(self, texts: Sequence[str]) -> list[list[str]]:
        """Texts that differ only in spelling, such as B and b, must each be found exactly."""
        spellings = Counter(map(loose_name, set(texts)))
        return [
            self.candidates(text) if text in self._exact or spellings[loose_name(text)] == 1 else []
            for text in texts
        ]
