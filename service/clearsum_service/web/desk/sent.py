"""What a browser sent: the text of each of a form's fields."""

from urllib.parse import parse_qsl

from ...failures import invalid_request
from ..calls.bodies import read_body
from ..calls.call import Call
from ..calls.deciding import BYTES_FOR_EACH_BYTE
from ..calls.pages import on_thread

# No model has a form this long, and reading one would take too much memory.
MOST_FORM_FIELDS, MOST_FORM_BYTES = 100_000, 2**20


async def read_sent(call: Call) -> dict[str, str]:
    """The page that answers a form shows what was typed, so its memory is held from now on."""
    held = call.place.held
    body = await read_body(call, most_bytes=MOST_FORM_BYTES)
    await call.place.hold(held + len(body) * BYTES_FOR_EACH_BYTE)
    return await on_thread(_parse, body)


def _parse(body: bytearray) -> dict[str, str]:
    try:
        pairs = parse_qsl(body.decode(), True, errors="strict", max_num_fields=MOST_FORM_FIELDS)
    except ValueError:
        raise invalid_request(None, "it is not a form in UTF-8; open the page again") from None
    if len(sent := dict(pairs)) < len(pairs):
        raise invalid_request(None, "the form has a field twice; open the page again")
    return sent
