"""Write numbers as a person would: in full, and with no exponent.

An `amount` is a figure that was worked out. A feature's value is written `as_given`.
"""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

UNKNOWN = "–"  # noqa: RUF001
# Outside these sizes, a number written in full is a row of zeros that nobody can count.
SMALLEST_IN_FULL, LARGEST_IN_FULL = 1e-15, 1e21
# Smaller inputs may be years, which take no separator.
SMALLEST_GROUPED = 10_000
SMALLEST_SHARE = 1e-6
# The exponential of more than this is no float.
LARGEST_LOGARITHM = 709


def _fits_in_full(number: float) -> bool:
    return number == 0 or SMALLEST_IN_FULL <= abs(number) < LARGEST_IN_FULL


def decimals_for(sizes: Iterable[float], digits: int = 4) -> int:
    """Return the decimals that give the largest of some numbers this many digits."""
    largest = max(map(abs, sizes), default=0)
    if not 0 < largest < math.inf:
        return 0
    return max(digits - 1 - math.floor(math.log10(largest)), 0)


def fixed(number: float, decimals: int, signed: bool = False) -> str:
    """Numbers that stand in one column share their decimals."""
    rounded = round(float(number), decimals)
    sign = "−" if rounded < 0 else "+" * (signed and rounded > 0)
    return sign + format(abs(rounded), f",.{decimals}f" if _fits_in_full(rounded) else ".4g")


def aligned(numbers: Iterable[float | None], digits: int = 4, signed: bool = False) -> list[str]:
    """Write a column whose largest number has this many digits, which also hides rounding noise."""
    numbers = list(numbers)
    decimals = decimals_for([each for each in numbers if each is not None], digits)
    return [UNKNOWN if each is None else fixed(each, decimals, signed) for each in numbers]


def amount(number: float | None, digits: int = 4, signed: bool = False) -> str:
    """Keep every digit before the point, and at least `digits` in all."""
    if number is None or math.isnan(number):
        return UNKNOWN
    text = fixed(number, decimals_for([number], digits), signed)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def whole(number: float | None) -> str:
    return UNKNOWN if number is None else fixed(number, 0)


def span(ends: Sequence[float] | None, digits: int = 4, signed: bool = False) -> str:
    return UNKNOWN if ends is None else " to ".join(amount(each, digits, signed) for each in ends)


def exponential(logarithm: float) -> float:
    return math.exp(min(logarithm, LARGEST_LOGARITHM))


def factor(logarithm: float) -> str:
    """Write what a step on a logarithmic scale multiplies by."""
    number = exponential(logarithm)
    return fixed(number, max(decimals_for([number], digits=3), 3 if number < 10 else 0))


def as_typed(number: float, digits: int | None = None) -> str:
    """Write an input so that it can be typed again. With no `digits`, it is exact."""
    if not _fits_in_full(number):
        return repr(float(number))
    rounded = (
        float(number) if digits is None else round(float(number), decimals_for([number], digits))
    )
    return f"{Decimal(repr(rounded)).normalize():f}"


def as_given(number: float, digits: int | None = None) -> str:
    """Write an input for reading."""
    text = as_typed(number, digits)
    if not SMALLEST_GROUPED <= abs(number) < LARGEST_IN_FULL:
        return text
    whole, point, fraction = text.partition(".")
    return f"{int(whole):,}{point}{fraction}"


def told_apart(values: Sequence[float]) -> list[str]:
    """Write inputs with as few digits as keep them different."""
    for digits in range(4, 18):
        if len(set(texts := [as_given(each, digits) for each in values])) == len(set(values)):
            break
    return texts


def with_commas(text: str) -> str:
    """Group the thousands of the inputs in a text such as "18500 to 240000"."""
    return re.sub(r"(?<![\d.])\d{5,}", lambda found: f"{int(found[0]):,}", text)


def percent(share: float | None) -> str:
    """Write a share of some rows, which may well be none or all of them."""
    if share is None or math.isnan(share):
        return UNKNOWN
    return f"{amount(100 * share, 2)}%" if 0 < share < 0.01 else f"{share:.1%}"


def chance(share: float, apart_from: float | None = None) -> str:
    """Write a probability. It never reads as a certainty, nor as `apart_from` unless equal."""
    if share < SMALLEST_SHARE:
        return f"under {SMALLEST_SHARE:.4%}"
    if share > 1 - SMALLEST_SHARE:
        return f"over {1 - SMALLEST_SHARE:.4%}"
    decimals = max(decimals_for([100 * min(share, 1 - share)], digits=2), 1)
    if apart_from is not None and apart_from != share:
        while abs(share - apart_from) * 100 < 10.0**-decimals:
            decimals += 1
    return f"{share:.{decimals}%}"
