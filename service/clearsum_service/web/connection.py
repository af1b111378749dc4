"""A caller's connection: uvicorn's own, with the limits and the deadlines that it lacks.

Whether the server waits for headers, for a body or for a reply to be read, the caller has one
`Pace` to keep. It is looked at on a timer, so that a request pays nothing for it.
"""

import asyncio
import os
from collections.abc import Sized
from functools import partial
from http import HTTPStatus
from itertools import chain
from typing import Any, Literal, cast

import uvicorn.config
from pydantic_core import to_json
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from ..deadlines import CANCEL_SECONDS, DRAIN_SECONDS, Pace
from ..failures import Failure
from ..monitoring import instruments
from .calls.call import JOIN_WRITES, PACE

MOST_CONNECTIONS = 2048
MOST_HEADER_BYTES, MOST_HEADERS = 2**16, 256
# Requests that were sent ahead, without waiting for the replies to earlier ones.
# They wait outside the budget, so only so many connections may have any.
MOST_PIPELINED, MOST_PIPELINES = 64, 128
LONGEST_TICK_SECONDS = 0.5

_HEADERS_STALLED = Failure(HTTPStatus.REQUEST_TIMEOUT, "headers_stalled", "the headers stalled")
_HEADERS_TOO_LARGE = Failure(
    HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE,
    "headers_too_large",
    f"a request may have {MOST_HEADERS} headers, of {MOST_HEADER_BYTES:,} bytes with its address",
)


def guard_connections(most_lag: float) -> None:
    """Call this before uvicorn starts. BentoML passes on none of the options that do the same."""
    protocols = cast(dict[str, Any], uvicorn.config.HTTP_PROTOCOLS)
    protocols["auto"] = partial(Connection, most_lag, {})
    # Otherwise anyone on this machine could choose the caller that is logged, by X-Forwarded-For.
    os.environ.setdefault("FORWARDED_ALLOW_IPS", "")


class Connection(HttpToolsProtocol):
    """`idle` has the worker's connections with no request in hand, the longest idle first."""

    def __init__(self, most_lag: float, idle: dict["Connection", None], **options: Any) -> None:
        super().__init__(**options)
        self.ws_protocol_class = None
        # A request outlives its connection, and a report could wait for longer than shutdown may.
        self.config.timeout_graceful_shutdown = round(DRAIN_SECONDS + CANCEL_SECONDS)
        self.headers = []
        self._most_lag, self._idle, self._pace = most_lag, idle, Pace()
        self._tick_seconds = min(most_lag / 10, LONGEST_TICK_SECONDS)
        self._timer = self.loop.call_later(self._tick_seconds, self._tick)
        self._moved_bytes = self._unsent_bytes = self._header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow, self._writes = _PipelineFirst(transport, self.pipeline), _Writes(transport)
        self._idle[self] = None
        if len(self.connections) > MOST_CONNECTIONS:
            next(iter(self._idle)).hang_up()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._idle.pop(self, None)
        super().connection_lost(exc)

    def hang_up(self) -> None:
        """Unlike closing, this does not wait for the caller to read what is still unsent."""
        self._idle.pop(self, None)
        self.transport.abort()

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(DRAIN_SECONDS, self.hang_up)

    def data_received(self, data: bytes) -> None:
        # The parser shows a header only when it ends, so all bytes count until it shows a body.
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MOST_HEADER_BYTES or len(self.headers) > MOST_HEADERS:
            self._refuse(_HEADERS_TOO_LARGE)

    def on_headers_complete(self) -> None:
        if len(self.headers) > MOST_HEADERS or (
            self._header_bytes > MOST_HEADER_BYTES
            and len(self.url) + sum(map(len, chain(*self.headers))) > MOST_HEADER_BYTES
        ):
            self._refuse(_HEADERS_TOO_LARGE)
        elif self not in self._idle and self._has_no_room_in_line():
            self.hang_up()
        if self.transport.is_closing():
            raise ConnectionAbortedError  # This stops the parser.
        self._header_bytes = self._pace.lag = 0
        self._idle.pop(self, None)
        self.scope[PACE] = self._pace  # type: ignore[literal-required]
        self.scope[JOIN_WRITES] = self._writes.join_next_two  # type: ignore[literal-required]
        super().on_headers_complete()
        self.cycle.transport = cast(asyncio.Transport, self._writes)

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if not self.cycle.response_complete:  # The rest of a refused body earns no time.
            self._moved_bytes += len(body)
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._pace.lag = 0
        if self._pace.is_dropped:
            self.transport.close()
        if not self.pipeline:
            self.cycle.body.clear()
            self._idle[self] = None
        super().on_response_complete()
        self.flow.resume_reading()  # The last request in line may have left it just now.

    def pause_writing(self) -> None:
        self._count_sent()
        super().pause_writing()

    def resume_writing(self) -> None:
        self._count_sent()
        super().resume_writing()

    def send_400_response(self, msg: str) -> None:
        if not self.transport.is_closing():
            super().send_400_response(msg)

    def _has_no_room_in_line(self) -> bool:
        if self.pipeline:
            return len(self.pipeline) >= MOST_PIPELINED
        lines = (cast(Connection, each).pipeline for each in self.connections)
        return sum(map(bool, lines)) >= MOST_PIPELINES

    def _count_sent(self) -> None:
        before, self._unsent_bytes = self._unsent_bytes, self.transport.get_write_buffer_size()
        self._moved_bytes += max(before - self._unsent_bytes, 0)

    def _tick(self) -> None:
        """Ticks are counted, not timed, so that a caller is never blamed for a busy worker."""
        self._timer = self.loop.call_later(self._tick_seconds, self._tick)
        self._count_sent()
        pace, awaited = self._pace, self._awaited()
        moved_bytes, self._moved_bytes = self._moved_bytes, 0
        if not awaited:
            pace.lag = 0
            return
        pace.advance(self._tick_seconds, moved_bytes)
        pace.is_dropped |= pace.lag >= self._most_lag
        if not pace.is_dropped:
            return
        if awaited == "body":
            self.cycle.message_event.set()  # The route wakes, and replies with a 408.
        elif awaited == "headers" and self._header_bytes:
            self._refuse(_HEADERS_STALLED)
        else:
            self.hang_up()

    def _awaited(self) -> Literal["headers", "body", "reading"] | None:
        """Say what the server is waiting for the caller to do, if anything."""
        if self.flow.write_paused or self.transport.is_closing():
            return "reading"
        if self in self._idle:
            return None if self.timeout_keep_alive_task else "headers"
        is_held_up = self.flow.read_paused or self.cycle.waiting_for_100_continue
        return "body" if self.cycle.more_body and not is_held_up else None

    def _refuse(self, failure: Failure) -> None:
        """Reply with no route's help, and close."""
        if self.transport.is_closing():
            return
        instruments.ERRORS.labels(failure.code).inc()
        if self not in self._idle:  # An earlier request's reply is still due.
            self.hang_up()
            return
        body = to_json(failure.body())
        headers = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close"
        self.transport.write(STATUS_LINE[failure.status] + headers % len(body) + b"\r\n\r\n" + body)
        self.transport.close()


class _PipelineFirst(FlowControl):
    """Reads no further while requests wait in line. Uvicorn would, and hold them all in memory."""

    def __init__(self, transport: asyncio.Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if not self._pipeline:
            super().resume_reading()


class _Writes:
    """What a reply uses of its transport. Uvicorn writes the headers and the body apart, and a
    small reply is several percent quicker in one write."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.close, self.is_closing = (
            transport,
            transport.close,
            transport.is_closing,
        )
        self._must_hold, self._held = False, b""

    def join_next_two(self) -> None:
        self._must_hold = True

    def write(self, data: bytes) -> None:
        if self._must_hold:
            self._must_hold, self._held = False, data
        else:
            held, self._held = self._held, b""
            self._transport.write(held + data if held else data)
