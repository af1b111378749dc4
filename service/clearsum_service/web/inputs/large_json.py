"""Parse a large body a piece at a time, and keep only what is wanted of it.

Parsed at once, 16 MB of JSON can become 1 GB of objects, and nothing else runs meanwhile. Here the
library's parser gets runs of whole members, each of about `PIECE_BYTES`, and each run is pruned
before the next is read. The plain reference is in tests/service/test_large_json.py.
"""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from itertools import chain
from typing import Any

import numpy as np
from pydantic_core import from_json

from ...failures import Failure

PIECE_BYTES = 2**17
# No request may have this many fields that are wanted, so the rest would only be more errors.
MOST_FIELDS = 100_000

_SPACE = re.compile(rb"[ \t\r\n]*+")
_TEXT = rb'"(?:[^"\\]++|\\.)*+"'
_KEY = re.compile(rb"[ \t\r\n]*+%b[ \t\r\n]*+:" % _TEXT, re.DOTALL)
_SINGLE_VALUE = re.compile(rb"%b|[^,\]}]*+" % _TEXT, re.DOTALL)
_CLOSING = {b"{": b"}", b"[": b"]"}
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"{[")], _STEPS[list(b"}]")] = 1, -1
# What stands for a list or an object where a single value is wanted. These are never changed.
_EMPTY: dict[type, Any] = {list: [], dict: {}}


@dataclass(frozen=True)
class Single:
    """A number, a text or the like. Anything else is emptied, and so can still be refused."""


@dataclass(frozen=True)
class ListOf:
    """Members past the `most` that can be of use become 0, which keeps the list's length.

    The others are each replaced by what `then` makes of them, as soon as they have been pruned.
    """

    each: "Wanted"
    most: int = 2**62
    then: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Fields:
    """`of` says what is wanted of the field with a given name, or None to drop it."""

    of: Callable[[str], "Wanted | None"]


Wanted = Single | ListOf | Fields
SINGLE = Single()


def prune(value: Any, wanted: Wanted) -> Any:
    if type(value) not in _EMPTY:
        return value
    return _keep(type(value)(), value, wanted) or _EMPTY[type(value)]


def _keep(kept: Any, members: Any, wanted: Wanted | None, are_pruned: bool = False) -> Any:
    """Add what is wanted of some members to the list or object that they belong to."""
    if isinstance(wanted, ListOf) and type(members) is list:
        room = max(wanted.most - len(kept), 0)
        useful = members[:room] if are_pruned else _prune_each(members[:room], wanted.each)
        kept += map(wanted.then, useful) if wanted.then else useful
        kept += [0] * (len(members) - room)
    elif isinstance(wanted, Fields) and type(members) is dict:
        for name, value in members.items():
            if (own := wanted.of(name)) and (len(kept) < MOST_FIELDS or name in kept):
                kept[name] = value if are_pruned else prune(value, own)
    return kept


def _prune_each(members: list[Any], wanted: Wanted) -> list[Any]:
    """Most lists hold single values, or records that are wanted whole, and so need no pruning."""
    kinds = set(map(type, members))
    is_whole = kinds.isdisjoint(_EMPTY) or (
        kinds == {dict}
        and isinstance(wanted, Fields)
        and all(map(wanted.of, set(chain.from_iterable(members))))
        and _EMPTY.keys().isdisjoint(map(type, chain.from_iterable(map(dict.values, members))))
        and max(map(len, members)) < MOST_FIELDS
        and all(members)
    )
    return members if is_whole else [prune(each, wanted) for each in members]


async def parse_in_pieces(body: bytearray, wanted: Wanted) -> Any:
    """The body's nesting must have been limited."""
    value, end = await _value(body, 0, wanted)
    _parse(body, end, len(body), b"[]")  # Only space may follow.
    return value


async def _value(body: bytearray, start: int, wanted: Wanted | None) -> tuple[Any, int]:
    """Return the value that starts here, and where it ends."""
    start = _end_of(_SPACE, body, start)
    opening = bytes(body[start : start + 1])
    if opening not in _CLOSING:
        end = _end_of(_SINGLE_VALUE, body, start)
        return _parse(body, start, end), end
    closing = _CLOSING[opening]
    kept: Any = {} if opening == b"{" else []
    end = start
    while True:
        await asyncio.sleep(0)
        first = end + 1
        if (size := _whole_members(body[first : first + PIECE_BYTES])) is None:
            end = await _large_member(body, first, kept, wanted)
        else:
            end = first + size
            members = _parse(body, first, end, opening, closing)
            if not members and (first > start + 1 or body[end : end + 1] == b","):
                raise _invalid(body, end, "a value is missing")
            _keep(kept, members, wanted)
        if body[end : end + 1] == closing:
            return kept, end + 1
        if body[end : end + 1] != b",":
            raise _invalid(body, end, f"expected `,` or `{closing.decode()}`")


async def _large_member(body: bytearray, start: int, kept: Any, wanted: Wanted | None) -> int:
    """Keep what is wanted of one member that is longer than a piece. Return where it ends."""
    if isinstance(kept, list):
        value, end = await _value(body, start, wanted.each if isinstance(wanted, ListOf) else None)
        _keep(kept, [value], wanted, are_pruned=True)
    elif key := _KEY.match(body, start):
        name = _parse(body, start, key.end() - 1)
        own = wanted.of(name) if isinstance(wanted, Fields) else None
        value, end = await _value(body, key.end(), own)
        _keep(kept, {name: value}, wanted, are_pruned=True)
    else:
        end = _end_of(_SPACE, body, start)
        if body[start - 1 : start] != b"{" or body[end : end + 1] != b"}":
            raise _invalid(body, end, "expected a field's name")
    return _end_of(_SPACE, body, end)


def _whole_members(piece: bytearray) -> int | None:
    """Return how many bytes at the start of the piece are whole members, or None if none is."""
    marks = np.frombuffer(piece.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    outside_text = ~np.logical_xor.accumulate(marks == ord('"'))
    depth = np.cumsum(_STEPS[marks] * outside_text, dtype=np.int32)
    ends = np.flatnonzero(depth < 0)[:1]
    if not len(ends):
        ends = np.flatnonzero((marks == ord(",")) & outside_text & (depth == 0))
    return int(ends[-1]) if len(ends) else None


def _end_of(pattern: re.Pattern[bytes], body: bytearray, start: int) -> int:
    found = pattern.match(body, start)
    assert found, "the pattern also matches nothing"
    return found.end()


def _parse(body: bytearray, start: int, end: int, before: bytes = b"", after: bytes = b"") -> Any:
    try:
        return from_json(before + body[start:end] + after)
    except ValueError as error:
        cause, _, place = str(error).rpartition(" at line ")
        line, column = map(int, place.split(" column "))
        if line > 1:
            raise _invalid_at(body.count(b"\n", 0, start) + line, column, cause) from None
        raise _invalid(body, start + column - 1 - len(before), cause) from None


def _invalid(body: bytearray, place: int, cause: str) -> Failure:
    line, column = body.count(b"\n", 0, place) + 1, place - body.rfind(b"\n", 0, place)
    return _invalid_at(line, column, cause)


def _invalid_at(line: int, column: int, cause: str) -> Failure:
    message = f"Invalid JSON: {cause} at line {line} column {column}"
    return Failure(HTTPStatus.BAD_REQUEST, "invalid_json", message)
