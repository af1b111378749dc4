"""Replies that may be too large to hold. They are written no faster than the caller reads."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from itertools import chain

from fastapi import Response
from fastapi.responses import StreamingResponse

from .call import Call

# Each section gives its bytes in pieces, as often as it is read. A list is one that is in memory.
Sections = Sequence[Iterable[bytes]]


async def respond_with(
    call: Call, sections: Sections, media_type: str, headers: dict[str, str] | None = None
) -> Response:
    if set(map(type, sections)) == {list}:
        return Response(b"".join(chain(*sections)), headers=headers, media_type=media_type)
    if call.request.scope["http_version"] == "1.0":  # It has no chunks, and needs the length.
        headers = {**(headers or {}), "Content-Length": str(await count_bytes(sections))}
    return StreamingResponse(_in_turns(sections), headers=headers, media_type=media_type)


async def count_bytes(sections: Sections) -> int:
    return sum([len(piece) async for piece in _in_turns(sections)])


async def _in_turns(sections: Sections) -> AsyncIterator[bytes]:
    for section in sections:
        if type(section) is list:
            yield b"".join(section)
        else:
            for piece in section:
                yield piece
                await asyncio.sleep(0)
