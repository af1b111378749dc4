"""Numbers as people read them."""

import math
import re
from collections.abc import Sequence

UNKNOWN = "–"  # noqa: RUF001


def number(value: float | None, digits: int = 4) -> str:
    """Keep that many digits, and every digit before the point. A year gets no comma."""
    if value is None or math.isnan(value):
        return UNKNOWN
    size = abs(value)
    if not 1e-5 <= size < 1e15:
        return f"{value + 0.0:.{digits}g}".replace("-", "−")
    decimals = max(digits - 1 - math.floor(math.log10(size)), 0)
    text = f"{value:{',' if size >= 10_000 else ''}.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text).replace("-", "−")


def signed(value: float | None, digits: int = 3) -> str:
    return ("+" if value is not None and value > 0 else "") + number(value, digits)


def whole(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def percent(share: float | None) -> str:
    if share is None or math.isnan(share):
        return UNKNOWN
    return f"{number(100 * share, 2)}%" if 0 < share < 0.01 else f"{share:.1%}"


def span(ends: Sequence[float] | None, digits: int = 4) -> str:
    return UNKNOWN if ends is None else " to ".join(number(each, digits) for each in ends)


def with_commas(text: str) -> str:
    """Group the thousands of the amounts in a text such as "18500 to 240000"."""
    return re.sub(r"(?<![\d.])\d{5,}", lambda found: f"{int(found[0]):,}", text)


def told_apart(values: Sequence[float]) -> list[str]:
    """Write numbers with as few digits as keep them different."""
    for digits in range(4, 18):
        if len(set(texts := [number(each, digits) for each in values])) == len(set(values)):
            break
    return texts
