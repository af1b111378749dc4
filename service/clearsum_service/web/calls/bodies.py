"""Read a request's body within the limits, refusing it at the first piece that breaks one."""

import sys
from collections.abc import AsyncIterator
from http import HTTPStatus

from ...failures import Failure, check_record_count
from .access import header
from .call import Call

QUOTE, OPEN_OBJECT, OPEN_LIST = b'"{['
NOT_STRUCTURE = bytes(set(range(256)) - set(b'"{}[]'))
# As in {"records": [{
RECORD_DEPTH = 3


class ShapeGuard:
    """Follows JSON's brackets from piece to piece, to limit nesting and records before parsing."""

    def __init__(self, most_nesting: int, most_records: int | None = None) -> None:
        self._most_nesting, self._most_records = most_nesting, most_records
        self._depth = self._records = 0
        self._in_text, self._open_escape = False, b""

    def feed(self, piece: bytes) -> None:
        unescaped = (self._open_escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._open_escape = b"\\" if unescaped.endswith(b"\\") else b""
        for mark in unescaped.translate(None, NOT_STRUCTURE).replace(b'""', b""):
            if mark == QUOTE:
                self._in_text = not self._in_text
            elif not self._in_text:
                self._depth += 1 if mark in (OPEN_OBJECT, OPEN_LIST) else -1
                self._records += mark == OPEN_OBJECT and self._depth == RECORD_DEPTH
                if self._depth > self._most_nesting:
                    message = f"the JSON is nested more than {self._most_nesting} deep"
                    raise Failure(HTTPStatus.UNPROCESSABLE_ENTITY, "too_deep", message)
        if self._most_records is not None:
            check_record_count(self._records, self._most_records)


def check_headers(call: Call, most_bytes: int) -> None:
    if header(call.request, "content-encoding") not in (None, "identity"):
        message = "the body must not be compressed"
        raise Failure(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "unsupported_body", message)
    _check_size(int(header(call.request, "content-length") or 0), most_bytes)


async def pieces(call: Call, most_bytes: int) -> AsyncIterator[bytes]:
    size, has_more = 0, True
    while has_more:
        message = await call.request.receive()
        if call.place.pace.is_dropped:
            raise Failure(HTTPStatus.REQUEST_TIMEOUT, "body_stalled", "the body stalled")
        if message["type"] == "http.disconnect":
            raise Failure(HTTPStatus.BAD_REQUEST, "incomplete_body", "the body was cut off")
        piece, has_more = message.get("body", b""), message.get("more_body", False)
        size += len(piece)
        _check_size(size, most_bytes)
        yield piece


async def read_body(
    call: Call,
    guard: ShapeGuard | None = None,
    json_bytes: int | None = None,
    most_bytes: int = sys.maxsize,
) -> bytearray:
    """The guard sees the first `json_bytes`, or else all. `most_bytes` can lower the limit."""
    most_bytes = min(most_bytes, call.worker.settings.max_body_bytes)
    check_headers(call, most_bytes)
    # Many bodies that each grew in place would leave the heap full of holes.
    received, size = [], 0
    async for piece in pieces(call, most_bytes):
        if guard is not None:
            guard.feed(piece if json_bytes is None else piece[: max(json_bytes - size, 0)])
        size += len(piece)
        await call.place.hold(size)
        received.append(piece)
    return bytearray().join(received)


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        message = f"the body is over the limit of {most_bytes:,} bytes"
        raise Failure(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "body_too_large", message)
