"""Split a percentage or an amount of money into its digits, its sign and its unit."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clearsum.arrays import Floats

PERCENT = "%"

# Not every three capitals are a currency: TOP 10 and SKU 123 are no amounts.
_CODES = (
    "AED|ARS|AUD|BDT|BGN|BHD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|"
    "ISK|JOD|JPY|KES|KRW|KWD|KZT|LKR|MAD|MXN|MYR|NGN|NOK|NZD|OMR|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|"
    "RUB|SAR|SEK|SGD|THB|TRY|TWD|TZS|UAH|UGX|USD|VND|XAF|XOF|ZAR"
)
# Both Python and Arrow can read these patterns.
SYMBOL = "[A-Z]{0,2}[$£¥฿\u20a0-\u20bf]"
CURRENCY = rf"{_CODES}|{SYMBOL}|(?:kr|Fr|Rs)\.?|zł|Kč|Ft|円|元"
_UNIT = re.compile(f"{PERCENT}|{CURRENCY}")
_SAME_CURRENCY = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}

# The point in Rs.500 belongs to the unit, and that in $.50 to the digits.
_DIGITS = "(?P<digits>(?:\\B[.,])?[0-9](?:[0-9.,'\u2019 \u00a0\u202f]*[0-9])?)"
# What may be left of a cell without its unit, with # for the digits. Accountants write 0 as a dash.
_SIGNS = {"#": 1, "+#": 1, "#,-": 1, "-#": -1, "#-": -1, "(#)": -1, "-": 0}
# More than any unit with any of those. Searching a long text for a unit is slow.
LONGEST_FORM = 20


@dataclass(frozen=True)
class Split:
    """A cell's place in `units` is -1 if it is not digits with a unit."""

    digits: pa.Array
    signs: Floats
    units: list[str]
    places: NDArray[np.intp]


def split_units(text: pa.Array) -> Split:
    # However many amounts a column has, it writes them in few forms, such as -$# or # €.
    marked = pc.replace_substring(text.fill_null(""), "#", "?")
    forms = pc.replace_substring_regex(marked, _DIGITS, "#").dictionary_encode()
    read = [_read_form(form) for form in forms.dictionary.to_pylist()]
    units = list(dict.fromkeys(unit for unit, _ in read if unit))
    rows = forms.indices.to_numpy()
    return Split(
        digits=pc.struct_field(pc.extract_regex(text, _DIGITS), "digits").fill_null("0"),
        signs=np.array([sign for _, sign in read], float)[rows],
        units=units,
        places=np.array([units.index(unit) if unit else -1 for unit, _ in read], np.intp)[rows],
    )


def without_unit(text: str) -> str:
    """Return the digits of one percentage or amount of money, and any other text as it is."""
    digits = re.search(_DIGITS, text)
    return digits[0] if digits and _read_form(re.sub(_DIGITS, "#", text))[0] else text


def _read_form(form: str) -> tuple[str, int]:
    """Return the unit and the sign, or no unit if this is not the form of an amount."""
    form = "".join(form.split()).replace("−", "-").replace("\uffe5", "¥").replace("\uff05", "%")
    if len(form) > LONGEST_FORM or not (unit := _UNIT.search(form)):
        return "", 0
    sign = _SIGNS.get(form.replace(unit[0], "", 1))
    if sign is None or (sign == 0 and unit[0] == PERCENT):
        return "", 0
    return _SAME_CURRENCY.get(unit[0], unit[0]), sign
