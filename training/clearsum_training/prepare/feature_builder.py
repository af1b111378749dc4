"""Turn one column into a feature, or say why it is left out."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clearsum.cells.frame import Frame, is_bytes
from clearsum.cells.levels import distinct_levels
from clearsum.cells.numbers import Numbers, read_numbers
from clearsum.cells.spellings import choose_spellings
from clearsum.cells.text import USUALLY_MISSING, NameMatcher, level_name, loose_name
from clearsum.core.features import (
    LARGEST_KNOT,
    CategoricalFeature,
    Direction,
    Feature,
    NumericFeature,
)
from clearsum.core.resolution import find_resolution
from clearsum.errors import ClearsumError, InputError, quote
from clearsum_training.options import Options
from clearsum_training.prepare.column_kinds import column_kind, is_id, may_be_levels
from clearsum_training.prepare.knots import choose_knots
from clearsum_training.prepare.roles import EVERY_COLUMN
from clearsum_training.prepare.sentinels import find_codes
from clearsum_training.recipe import SlotRecipe

# With a slot of their own. This bounds the file's size; less common levels count as rare.
MOST_LEVELS = 20_000
MOST_ORDERED_LEVELS = 32
# With no more levels than this, a column is a category even if most of its cells differ.
FEW_LEVELS = 16
MOST_SPECIAL_CODES = 16


class LeftOut(Exception):
    """The column cannot be a feature. The message says why."""


class Built(NamedTuple):
    """`likely_codes` are values that look like special codes, and were not declared."""

    feature: Feature
    likely_codes: Sequence[float] = ()


def build_feature(
    frame: Frame, name: str, options: Options, recipe: SlotRecipe, notes: list[str]
) -> Built:
    """Column names in `options` must be spelled as in the frame. Remarks are added to `notes`."""
    _check_code_count(name, len(options.special.get(name, ())))
    if name in options.order:
        return Built(_ordered(frame, name, options, notes))
    kind = column_kind(frame, name)
    if kind == "codes" and (_direction(name, options) or name in options.special):
        kind = "numbers"  # Either option says that the column holds amounts.
    if name in options.numeric or (kind == "numbers" and name not in options.categorical):
        return _numeric(frame, name, options, recipe, notes)
    if kind == "codes" and name not in options.categorical:
        return Built(_padded_codes(frame, name, options, recipe, notes))
    if name in options.categorical or kind == "levels":
        if _direction(name, options):
            raise ClearsumError(
                f"{quote(name)} is a category, so it needs an order to be monotone in: pass "
                f"--order {quote(name + '=LOWEST,...,HIGHEST')}"
            )
        return Built(_categorical(frame, name, options, recipe, notes))
    if kind == "dates":
        raise LeftOut("it holds dates; derive a number, such as an age in days")
    if is_bytes(frame.column(name)):
        raise LeftOut("it holds bytes that are not UTF-8 text; decode them first")
    raise LeftOut(f"it holds values of type {frame.column(name).type}")


def _check_code_count(name: str, codes: int) -> None:
    if codes > MOST_SPECIAL_CODES:
        raise ClearsumError(f"{quote(name)} has over {MOST_SPECIAL_CODES} special codes")


def _group_hint(has_repeats: bool) -> str:
    return "; if rows that share it belong together, pass it as --group" if has_repeats else ""


def _direction(name: str, options: Options) -> Direction:
    return 1 if name in options.increasing else -1 if name in options.decreasing else 0


def _numeric(
    frame: Frame, name: str, options: Options, recipe: SlotRecipe, notes: list[str]
) -> Built:
    own, shared = (
        {_special_number(each, text) for text in options.special.get(each, ())}
        for each in (name, EVERY_COLUMN)
    )
    special = sorted(own | shared)
    _check_code_count(name, len(special))
    numbers = read_numbers(frame, name, booleans=True, codes=special)
    if numbers.problems:
        raise InputError(numbers.problems, _advice(frame, name, numbers))
    values, is_missing = numbers.values, np.isnan(numbers.values)
    present = values[~is_missing] if is_missing.any() else values
    distinct, counts = np.unique(present, return_counts=True)
    distinct += 0.0  # Makes -0.0 into 0.0.
    if len(present) == 0:
        raise LeftOut("every value is missing")
    if len(present) == len(values) and len(distinct) == 1:
        raise LeftOut("it is constant")
    is_amount = name in options.numeric or _direction(name, options) or numbers.unit
    if not is_amount and is_id(name, distinct, len(values)):
        hint = _group_hint(len(distinct) < len(present))
        raise LeftOut(f"it looks like a row id (--numeric keeps it){hint}")
    if np.abs(distinct).max() > LARGEST_KNOT:
        raise ClearsumError(f"{quote(name)} holds numbers too large to work with")

    for code in sorted(own):
        if code not in distinct:
            notes.append(f"{quote(name)} never holds its special code {code:g}")
    ordinary = present[~np.isin(present, special)] if special else present
    if len(ordinary) == 0:
        if not own:
            raise LeftOut("it holds only special codes (--categorical keeps it)")
        raise ClearsumError(f"{quote(name)} holds only special codes; pass --categorical instead")
    knots, pair_knots = choose_knots(ordinary, recipe)
    if special:
        is_ordinary = ~np.isin(distinct, special)
        distinct, counts = distinct[is_ordinary], counts[is_ordinary]
    feature = NumericFeature(
        name=name,
        kind="boolean" if knots.tolist() == [0, 1] else "numeric",
        knots=tuple(knots.tolist()),
        pair_knots=tuple(pair_knots.tolist()),
        special=tuple(special),
        missing_seen=len(present) < len(values),
        monotone=_direction(name, options),
        resolution=find_resolution(distinct, knots),
    )
    return Built(feature, find_codes(distinct, counts) if feature.kind == "numeric" else ())


def _advice(frame: Frame, name: str, numbers: Numbers) -> str:
    is_units_row = numbers.bad[0] and numbers.bad.sum() == 1
    advice = "If this row holds units, delete it.\n" if is_units_row else ""
    if may_be_levels(frame, name):
        advice += f"If {quote(name)} holds levels, pass --categorical {quote(name)}.\n"
    return advice + "Correct the cells, and leave empty any whose value is unknown."


def _special_number(name: str, text: str) -> float:
    try:
        if abs(code := float(text)) <= LARGEST_KNOT:
            return code + 0.0
    except ValueError:
        pass
    raise ClearsumError(f"the special code {quote(text)} of {quote(name)} is not a number")


def _padded_codes(
    frame: Frame, name: str, options: Options, recipe: SlotRecipe, notes: list[str]
) -> CategoricalFeature:
    way_round = "if they are amounts, pass it as --numeric"
    try:
        feature = _categorical(frame, name, options, recipe, notes)
    except LeftOut as reason:
        raise LeftOut(f"{reason}; its numbers are padded with zeros, so {way_round}") from None
    notes.append(f"{quote(name)} is a category, as its numbers are padded with zeros; {way_round}")
    return feature


def _categorical(
    frame: Frame, name: str, options: Options, recipe: SlotRecipe, notes: list[str]
) -> CategoricalFeature:
    counts, has_missing = _count_levels(frame, name, options, notes)
    if not counts:
        raise LeftOut("every value is missing")
    if len(counts) > max(counts.total() / 2, FEW_LEVELS) and name not in options.categorical:
        # As a category it would be all rare levels, unless some of them are common.
        has_common = max(counts.values()) >= options.min_level_rows
        way_round = " (--categorical keeps it)" if has_common else ""
        hint = _group_hint(len(counts) < counts.total())
        raise LeftOut(f"it looks like an id or free text{way_round}{hint}")
    counts = _merge_spellings(name, counts, notes)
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
    counts = _merge_spellings(name, counts, notes)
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
    """Return the rows of each spelling, and whether any value is missing."""
    levels, places = distinct_levels(frame, name)
    has_blanks, present = levels.null_count > 0, levels.drop_null().dictionary_encode()
    rows_of_cells = np.bincount(places)[levels.is_valid().to_numpy(zero_copy_only=False)]
    rows = np.bincount(present.indices, rows_of_cells).astype(np.int64)
    counts = Counter(dict(zip(present.dictionary.to_pylist(), rows.tolist(), strict=True)))
    # Beside blanks, a word such as NA must mean something else, and stays a level.
    markers = [] if has_blanks else [each for each in counts if each.casefold() in USUALLY_MISSING]
    declared = {loose_name(each) for each in options.special.get(name, ())}
    markers = [each for each in markers if loose_name(each) not in declared]
    for marker in markers:
        del counts[marker]
        notes.append(f"{quote(name)}: read {quote(marker)} as missing")
    return counts, has_blanks or bool(markers)


def _merge_spellings(name: str, counts: Counter[str], notes: list[str]) -> Counter[str]:
    chosen = choose_spellings(counts)
    merged: Counter[str] = Counter()
    for spelling, level in chosen.items():
        merged[level] += counts[spelling]
    if others := [each for each, level in chosen.items() if each != level and level in counts]:
        shown = ", ".join(f"{quote(each)} as {quote(chosen[each])}" for each in others[:3])
        notes.append(f"{quote(name)}: read {shown}{', ...' if len(others) > 3 else ''}")
    return merged
