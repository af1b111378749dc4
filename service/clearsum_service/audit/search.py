"""Find decisions a page at a time. A cursor holds all that the next page needs, on any replica."""

import base64
import hashlib
import struct
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple, Self

from clearsum.errors import quote

from ..deadlines import SEARCH_SECONDS, Deadline
from ..failures import invalid_request
from .listing import Listed, Position, spans_of
from .reader import START, LogReader, Selection

# Of payloads. A page always has room for one decision, however large.
PAGE_BYTES = 2**21
# Fewer digits of a model's id could as well be a name.
FEWEST_ID_DIGITS = 8
_CURSOR = struct.Struct("<qqq16s")
CHECK_BYTES = 8


class Cursor(NamedTuple):
    """A search goes on after `position`. It stops at `last_time`, the log's end when it began."""

    last_time: int
    position: Position

    def as_text(self, selection: Selection) -> str:
        packed = _CURSOR.pack(self.last_time, *self.position)
        return base64.urlsafe_b64encode(packed + _check(packed, selection)).decode()

    @classmethod
    def from_text(cls, text: str, selection: Selection) -> Self:
        try:
            raw = base64.b64decode(text, b"-_", validate=True)
        except ValueError:
            raw = b""
        packed, check = raw[: _CURSOR.size], raw[_CURSOR.size :]
        if check != _check(packed, selection):
            problem = "it must be a page's `next`, with the same reference, model, since and until"
            raise invalid_request("cursor", problem)
        last_time, *position = _CURSOR.unpack(packed)
        return cls(last_time, Position(*position))


class Page(NamedTuple):
    decisions: list[Listed]
    next: Cursor | None


def find_page(reader: LogReader, selection: Selection, cursor: Cursor | None, limit: int) -> Page:
    """Return the next decisions in order of time. The page ends early if they are slow to find."""
    deadline = Deadline(SEARCH_SECONDS)
    if cursor is None:
        ends = (span.last_time for each in reader.databases for span in spans_of(each))
        cursor = Cursor(max(ends, default=0), START)
    last_time, reached = cursor
    found: list[Listed] = []
    size = 0
    for position, listed in reader.steps(selection, reached):
        if position.time > last_time:
            break
        if listed:
            size += listed.size
            if found and (len(found) == limit or size > PAGE_BYTES):
                return Page(found, Cursor(last_time, reached))
            found.append(listed)
        reached = position
        if not deadline.seconds_left:
            return Page(found, Cursor(last_time, reached))
    return Page(found, None)


def with_model_resolved(reader: LogReader, asked: Selection, served: Collection[str]) -> Selection:
    """Take `model_name` for the start of an id, where it is that and no served model's name."""
    text = asked.model_name
    if text is None or text in served:
        return asked
    if not (ids := [each for each in reader.model_ids() if each.startswith(text.lower())]):
        return asked
    if len(ids) > 1 or len(text) < FEWEST_ID_DIGITS:
        known = ", ".join(each[:16] for each in ids[:10])
        problem = f"{quote(text)} is ambiguous; give a name, or more of one of these ids: {known}"
        raise invalid_request("model", problem)
    return replace(asked, model=ids[0], model_name=None)


def _check(packed: bytes, selection: Selection) -> bytes:
    """This catches a damaged cursor, or another search's. It is no secret, and grants nothing."""
    asked = selection.reference, selection.model_name, selection.times
    return hashlib.sha256(packed + ascii(asked).encode()).digest()[:CHECK_BYTES]
