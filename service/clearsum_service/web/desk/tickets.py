"""A form's ticket: a random text that it carries, so that it is decided only once.

A ticket serves as an Idempotency-Key does. It also lets its key open that one decision.
"""

import secrets
from collections.abc import Mapping
from hashlib import sha256
from urllib.parse import urlencode

from pydantic_core import to_json

from ...audit.repeats import Claim
from ..calls.call import Call

TICKET = "ticket"
TICKET_BYTES = 16


def new_ticket() -> str:
    return secrets.token_hex(TICKET_BYTES)


def next_ticket(claim: Claim) -> str:
    """For a form that was changed after it was decided. Sending it again gives the same one."""
    return sha256(claim.key + claim.body).digest()[:TICKET_BYTES].hex()


def claim_key(call: Call, ticket: str) -> bytes:
    """No Idempotency-Key has this digest, so no ticket opens a decision of another route."""
    return sha256(to_json([call.key_name, TICKET, ticket])).digest()


def claim_for(call: Call, name: str | None, sent: Mapping[str, str]) -> Claim | None:
    """With the log off, there is nowhere to keep a ticket."""
    if not sent.get(TICKET) or call.worker.log is None:
        return None
    content = sha256(to_json([name, sorted(sent.items())]))
    return Claim(claim_key(call, sent[TICKET]), content.digest(), 0)


def address_by_ticket(ticket: str) -> str:
    return f"result?{urlencode({TICKET: ticket})}"
