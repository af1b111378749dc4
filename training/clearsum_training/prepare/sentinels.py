"""Spot values that look like codes among a feature's amounts, and advise declaring them."""

import re
import shlex
from collections.abc import Mapping, Sequence

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Feature, NumericFeature
from clearsum.core.policy import code_name
from clearsum.errors import quote
from clearsum_training.prepare.roles import EVERY_COLUMN

MOST_CODES = 4
FEWEST_AMOUNTS = 3
FEWEST_ROWS = 5
# Gaps between a code and the amounts, in multiples of the amounts' whole range.
GAP_FOR_NINES, GAP_FOR_ANY = 0.5, 10
# As 99, -999, 9998, 99999.99 and 88888.
_NINES = re.compile(r"-?(9+[6-9](\.9+)?|8{3,}|7{3,})")


def sentinel_notes(
    features: Sequence[Feature], values: Floats, found: Mapping[str, Sequence[float]]
) -> list[str]:
    """`values` is [rows, features]. `found` has the columns for which `find_codes` found any."""
    amounts = {
        feature.name: (column, feature.special)
        for feature, column in zip(features, values.T, strict=True)
        if isinstance(feature, NumericFeature) and feature.kind == "numeric"
    }
    every_code = sorted({code for codes in found.values() for code in codes})
    # One flag will do for all, unless it would take a real amount for a code somewhere.
    if len(found) > 2 and not any(
        np.isin(column, list({*every_code} - {*found.get(name, ()), *declared})).any()
        for name, (column, declared) in amounts.items()
    ):
        subject = f"{len(found)} columns, such as {quote(next(iter(found)))}, hold"
        return [_note(subject, EVERY_COLUMN, every_code)]
    return [_note(f"{quote(name)} holds", name, codes) for name, codes in found.items()]


def _note(subject: str, name: str, codes: Sequence[float]) -> str:
    texts = list(map(code_name, codes))
    return (
        f"{subject} {', '.join(texts)}, apart from the other values; if "
        f"{'these are codes, not amounts' if len(texts) > 1 else 'this is a code, not an amount'}, "
        f"pass --special {shlex.quote(name + '=' + ','.join(texts))}"
    )


def find_codes(distinct: Floats, counts: Ints) -> list[float]:
    """Take a column's ordinary values, in ascending order, with the rows that hold each."""
    # Codes at both ends would hide each other, so those below zero are set aside first.
    low = _negative_codes(distinct, counts)
    high = _far_codes(distinct[low:], counts[low:])
    end = len(distinct) - high
    low = low or _far_codes(distinct[:end][::-1], counts[:end][::-1])
    return [*distinct[:low].tolist(), *distinct[end:].tolist()]


def _negative_codes(distinct: Floats, counts: Ints) -> int:
    """Count the few negative whole numbers, such as -9, below amounts that are never negative."""
    size = int((distinct < 0).sum())
    if not 0 < size <= min(MOST_CODES, len(distinct) - FEWEST_AMOUNTS):
        return 0
    codes, amounts = distinct[:size], distinct[size:]
    if not all(code in range(-9, 0) or _NINES.fullmatch(code_name(code)) for code in codes):
        return 0
    # The tail of a real amount runs on from its body, and thins out.
    is_apart = amounts[0] - codes[-1] > 2 * np.median(np.diff(amounts[:10]))
    is_spike = counts[:size].min() > 3 * counts[size : size + FEWEST_AMOUNTS].max()
    return size if (is_apart or is_spike) and counts[:size].max() >= FEWEST_ROWS else 0


def _far_codes(distinct: Floats, counts: Ints) -> int:
    """Count the last values that lie far beyond the rest, and are all nines or are repeated."""
    for size in range(min(MOST_CODES, len(distinct) - FEWEST_AMOUNTS), 0, -1):
        codes, amounts = distinct[-size:], distinct[:-size]
        gap, span = abs(codes[0] - amounts[-1]), abs(amounts[-1] - amounts[0])
        are_nines = all(_NINES.fullmatch(code_name(code)) for code in codes)
        are_repeated = counts[-size:].min() >= FEWEST_ROWS
        if (are_nines and gap > GAP_FOR_NINES * span) or (
            are_repeated and gap > GAP_FOR_ANY * span
        ):
            return size
    return 0
