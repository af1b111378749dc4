"""Turn one column into a feature, or say why it is left out."""

from collections import Counter

import numpy as np

from clearsum.cells.frame import Frame
from clearsum.cells.levels import distinct_cells, read_level
from clearsum.cells.numbers import read_numbers
from clearsum.cells.text import USUALLY_MISSING, NameMatcher, level_name, loose_name
from clearsum.core.features import (
    LARGEST_KNOT,
    CategoricalFeature,
    Direction,
    Feature,
    NumericFeature,
)
from clearsum.errors import ClearsumError, InputError, quote
from clearsum_training.options import Options
from clearsum_training.prepare.column_kinds import column_kind, is_row_id
from clearsum_training.prepare.knots import choose_knots
from clearsum_training.recipe import SlotRecipe

# With a slot of their own. This bounds the file's size; less common levels count as rare.
MOST_LEVELS = 20_000
MOST_ORDERED_LEVELS = 32
# With no more levels than this, a column is a category even if most of its cells differ.
FEW_LEVELS = 16
MOST_SPECIAL_CODES = 16


class LeftOut(Exception):
    """The column cannot be a feature. The message says why."""


def build_feature(
    frame: Frame, name: str, options: Options, recipe: SlotRecipe, notes: list[str]
) -> Feature:
    """Column names in `options` must be spelled as in the frame. Remarks are added to `notes`."""
    if len(options.special.get(name, ())) > MOST_SPECIAL_CODES:
        raise ClearsumError(f"{quote(name)} has over {MOST_SPECIAL_CODES} special codes")
    if name in options.order:
        return _ordered(frame, name, options, notes)
    kind = column_kind(frame, name)
    if name in options.numeric or (kind == "numbers" and name not in options.categorical):
        return _numeric(frame, name, options, recipe, notes)
    if name in options.categorical or kind == "levels":
        if _direction(name, options):
            raise ClearsumError(
                f"{quote(name)} is a category, so it needs an order to be monotone in: pass "
                f"--order {quote(name + '=LOWEST,...,HIGHEST')}"
            )
        return _categorical(frame, name, options, recipe, notes)
    if kind == "dates":
        raise LeftOut("it holds dates; derive a number, such as an age in days")
    raise LeftOut(f"it holds values of type {frame.column(name).type}")


def _direction(name: str, options: Options) -> Direction:
    return 1 if name in options.increasing else -1 if name in options.decreasing else 0


def _numeric(
    frame: Frame, name: str, options: Options, recipe: SlotRecipe, notes: list[str]
) -> NumericFeature:
    special = sorted({_special_number(name, text) for text in options.special.get(name, ())})
    numbers = read_numbers(frame, name, booleans=True, codes=special)
    if numbers.problems:
        is_units_row = numbers.bad[0] and numbers.bad.sum() == 1
        raise InputError(
            numbers.problems,
            ("If this row holds units, delete it. " if is_units_row else "")
            + f"Correct the cells, or pass --categorical {quote(name)} or --ignore {quote(name)}.",
        )
    values = numbers.values + 0.0  # Makes -0.0 into 0.0.
    present = values[~np.isnan(values)]
    if len(present) == 0:
        raise LeftOut("every value is missing")
    if len(present) == len(values) and np.ptp(present) == 0:
        raise LeftOut("it is constant")
    if name not in options.numeric and not _direction(name, options) and is_row_id(name, values):
        raise LeftOut("it looks like a row id (--numeric keeps it)")
    if np.abs(present).max() > LARGEST_KNOT:
        raise ClearsumError(f"{quote(name)} holds numbers too large to work with")

    for code in special:
        if not (present == code).any():
            notes.append(f"{quote(name)} never holds its special code {code:g}")
    ordinary = present[~np.isin(present, special)]
    if len(ordinary) == 0:
        raise ClearsumError(f"{quote(name)} holds only special codes; pass --categorical instead")
    knots, pair_knots = choose_knots(ordinary, recipe)
    return NumericFeature(
        name=name,
        kind="boolean" if knots.tolist() == [0, 1] else "numeric",
        knots=tuple(knots.tolist()),
        pair_knots=tuple(pair_knots.tolist()),
        special=tuple(special),
        missing_seen=len(present) < len(values),
        monotone=_direction(name, options),
    )


def _special_number(name: str, text: str) -> float:
    try:
        if abs(code := float(text)) <= LARGEST_KNOT:
            return code + 0.0
    except ValueError:
        pass
    raise ClearsumError(f"the special code {quote(text)} of {quote(name)} is not a number")


def _categorical(
    frame: Frame, name: str, options: Options, recipe: SlotRecipe, notes: list[str]
) -> CategoricalFeature:
    counts, has_missing = _count_levels(frame, name, options, notes)
    if not counts:
        raise LeftOut("every value is missing")
    if len(counts) == 1 and not has_missing:
        raise LeftOut("it is constant")

    matcher = NameMatcher(list(counts))
    special = set()
    for text in options.special.get(name, ()):
        if not (found := matcher.candidates(text)):
            raise ClearsumError(f"{quote(name)} never holds its special code {quote(text)}")
        special.update(found)
    # Special codes come first, so that they keep a slot of their own in pairs too.
    ranked = sorted(counts, key=lambda level: (level not in special, -counts[level], level))
    common = [each for each in ranked if counts[each] >= options.min_level_rows or each in special]
    mostly_distinct = len(counts) > counts.total() / 2 and len(counts) > FEW_LEVELS
    if mostly_distinct and name not in options.categorical:
        raise LeftOut("it looks like an id or free text (--categorical keeps it)")
    levels = common[:MOST_LEVELS]
    if len(common) > MOST_LEVELS:
        notes.append(
            f"{quote(name)} has {len(common):,} levels with enough rows, and the limit is "
            f"{MOST_LEVELS:,}; the {len(common) - MOST_LEVELS:,} least common count as rare"
        )
    if not levels and not has_missing:
        raise LeftOut(f"no level has {options.min_level_rows} rows (see min_level_rows)")

    spellings = Counter(map(loose_name, counts))
    if alike := [level for level in ranked if spellings[loose_name(level)] > 1]:
        shown = ", ".join(map(quote, sorted(alike, key=loose_name)[:4]))
        notes.append(f"{quote(name)} has levels that are spelled alike, and kept apart: {shown}")
    return CategoricalFeature(
        name=name,
        levels=tuple(levels),
        rare=tuple(sorted(ranked[len(levels) :])),
        pair_levels=min(len(levels), recipe.most_pair_levels),
        special=tuple(sorted(special)),
        missing_seen=has_missing,
    )


def _ordered(frame: Frame, name: str, options: Options, notes: list[str]) -> CategoricalFeature:
    counts, has_missing = _count_levels(frame, name, options, notes)
    matcher = NameMatcher(list(counts))

    def as_in_the_data(text: str) -> str:
        found = matcher.candidates(level_name(text))
        return found[0] if len(found) == 1 else level_name(text)

    special = tuple(map(as_in_the_data, options.special.get(name, ())))
    levels = (*map(as_in_the_data, options.order[name]), *special)
    if not 2 <= len(options.order[name]) <= MOST_ORDERED_LEVELS:
        raise ClearsumError(
            f"the order of {quote(name)} must have 2 to {MOST_ORDERED_LEVELS} levels"
        )
    if len(set(levels)) < len(levels):
        raise ClearsumError(
            f"{quote(max(levels, key=levels.count))} is given twice for {quote(name)}"
        )
    if absent := [level for level in counts if level not in levels]:
        raise ClearsumError(
            f"the order of {quote(name)} leaves out {', '.join(map(quote, absent[:5]))}; put each "
            "level in the order, or declare it with --special"
        )
    notes += [f"{quote(name)} never holds {quote(each)}" for each in levels if each not in counts]
    return CategoricalFeature(
        name=name,
        levels=levels,
        pair_levels=len(levels),
        special=special,
        missing_seen=has_missing,
        monotone=_direction(name, options),
    )


def _count_levels(
    frame: Frame, name: str, options: Options, notes: list[str]
) -> tuple[Counter[str], bool]:
    """Return the rows of each level, and whether any value is missing."""
    cells, places = distinct_cells(frame, name)
    counts: Counter[str] = Counter()
    has_blanks = False
    for cell, rows in zip(cells, np.bincount(places).tolist(), strict=True):
        if (level := read_level(cell)) is None:
            has_blanks = True
        else:
            counts[level] += rows
    # Beside blanks, a word such as NA must mean something else, and stays a level.
    markers = [] if has_blanks else [each for each in counts if each.casefold() in USUALLY_MISSING]
    declared = {loose_name(each) for each in options.special.get(name, ())}
    markers = [each for each in markers if loose_name(each) not in declared]
    for marker in markers:
        del counts[marker]
        notes.append(f"{quote(name)}: read {quote(marker)} as missing")
    return counts, has_blanks or bool(markers)
