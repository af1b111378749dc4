"""Say how SQL can fold a text's letter case as Clearsum does, and for which characters it cannot.

Clearsum compares levels after Unicode's NFKC and case folding. Spark has neither, and LOWER depends
on a database's locale, so the query names each character that matters to a feature. One matters if
it folds to characters of the feature's levels: a text with any other is no level, folded or not.
"""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from clearsum.exports.sql.dialects import Dialect

# No later character has a letter case or another form.
LAST_CHARACTER = 0x2FFFF
# The Korean vowels and final consonants that join the letter before them.
JOINING_JAMO = (*range(0x1161, 0x1176), *range(0x11A8, 0x11C3))
WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


@dataclass(frozen=True)
class Folding:
    """A text with none of `doubtful` is folded by putting each of `cases` in its other form."""

    cases: dict[str, str]
    doubtful: list[str]


def folding_for(keys: Iterable[str]) -> Folding:
    """`keys` are the folded texts that must be recognised."""
    alphabet = {part for each in set("".join(keys)) for part in _parts(each)}
    cased, unsteady = _special_characters()
    return Folding(
        {each: each.casefold() for each, parts in cased.items() if parts <= alphabet},
        [each for each, parts in unsteady.items() if parts <= alphabet],
    )


def character_class(dialect: Dialect, characters: Iterable[str]) -> str:
    """Return a regular expression for any one of the characters."""
    ranges = []
    points = sorted(map(ord, characters))
    for _, neighbours in groupby(enumerate(points), key=lambda each: each[1] - each[0]):
        run = [point for _, point in neighbours]
        ranges.append("-".join(map(dialect.code_point, sorted({run[0], run[-1]}))))
    return f"[{''.join(ranges)}]"


def _parts(character: str) -> set[str]:
    return set(unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold()))


@cache
def _special_characters() -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """Return the characters that only case folding changes, and those that NFKC can change.

    NFKC can replace a character, join it to the one before, or swap it with a neighbour.
    """
    characters = [chr(point) for point in range(LAST_CHARACTER + 1)]
    pairs = [each.split() for each in filter(None, map(unicodedata.decomposition, characters))]
    seconds = [int(each[1], 16) for each in pairs if len(each) == 2 and each[0][0] != "<"]
    joining = set(map(chr, [*seconds, *JOINING_JAMO]))
    cased, unsteady = {}, {}
    for each in characters:
        is_replaced = not unicodedata.is_normalized("NFKC", each) and not each.isspace()
        if is_replaced or each in joining or unicodedata.combining(each):
            unsteady[each] = _parts(each)
        elif each.casefold() != each:
            cased[each] = _parts(each)
    return cased, unsteady
