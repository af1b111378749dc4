"""Decide which spellings in a training column are one level."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from clearsum.cells.levels import could_be_thousands
from clearsum.cells.text import loose_name, number_name, plain_name

# A spelling with less of its level's rows than this is taken for a slip of the keyboard.
COMMON_SHARE = 0.05
FEWEST_COMMON_ROWS = 5


def choose_spellings(counts: Counter[str]) -> dict[str, str]:
    """Map each spelling to its level, which is named after the commonest one.

    Spellings such as `a` and `A` stay apart if both are common, since they may be two codes.
    """
    chosen: dict[str, str] = {}
    ranked = sorted(counts, key=lambda each: (-counts[each], each))
    for alike in _grouped(ranked, loose_name):
        same = _grouped(alike, plain_name) if len(alike) > 1 else [alike]
        rows = [sum(counts[each] for each in group) for group in same]
        fewest = max(FEWEST_COMMON_ROWS, COMMON_SHARE * sum(rows))
        are_common = sum(each >= fewest for each in rows) > 1
        stay_apart = are_common or any(could_be_thousands(each, counts) for each in alike)
        for group in same if stay_apart else [alike]:
            # A comma may part the items of a list, so it stays in the name.
            name = group[0] if "," in group[0] else number_name(group[0])
            chosen |= dict.fromkeys(group, unicodedata.normalize("NFC", name))
    return chosen


def _grouped(spellings: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    groups = defaultdict(list)
    for spelling in spellings:
        groups[key(spelling)].append(spelling)
    return list(groups.values())
