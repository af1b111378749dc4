"""Keep a spreadsheet from running users' text as a formula, and undo that for the log's exports."""

import pyarrow as pa
import pyarrow.compute as pc

from clearsum.cells.numbers import plain_pattern

_START = r"(?:\s*[=+\-@]|[\t\r])"


def disarm(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run. Signed numbers are left alone."""
    risky = pc.match_substring_regex(text, f"^{_START}")
    if not pc.any(risky).as_py():
        return text
    is_number = pc.match_substring_regex(pc.utf8_trim_whitespace(text), plain_pattern(".,"))
    return pc.if_else(pc.and_not(risky, is_number), pc.utf8_replace_slice(text, 0, 0, "'"), text)


def make_reversible(text: pa.Array) -> pa.Array:
    """Before `disarm`: add an apostrophe to text that looks disarmed, for `restore` to take off."""
    return _replace_marked(text, f"^('+{_START})", r"'\1")


def restore(text: pa.Array) -> pa.Array:
    return _replace_marked(text, f"^'('*{_START})", r"\1")


def _replace_marked(text: pa.Array, pattern: str, replacement: str) -> pa.Array:
    if not pc.any(pc.starts_with(text, "'")).as_py():  # Far quicker than the pattern.
        return text
    return pc.replace_substring_regex(text, pattern, replacement)
