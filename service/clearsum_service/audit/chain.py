"""A row of the log: an opaque payload, linked to the row before it by a hash."""

import hashlib
import secrets
import struct
import time
import uuid
from collections.abc import Sequence
from typing import NamedTuple

FIRST_LINK = bytes(32)
SALT_BYTES = 16


class Entry(NamedTuple):
    """What a writer is asked to store. An entry with no model is a notice.

    A purge's notice lists the ids that it erased. An empty one follows records that were lost.
    """

    id: bytes
    model: str
    reference_key: bytes | None
    payload: bytes


class LogRow(NamedTuple):
    """A row of `clearsum_records`. `time` is in microseconds since 1970, UTC.

    The link covers the payload only through its digest, so a purge can erase the payload and the
    reference key and leave the chain whole. Payloads start with a random salt, which keeps anyone
    from guessing an erased one from its digest.
    """

    chain: str
    sequence: int
    id: bytes
    time: int
    model: str
    reference_key: bytes | None
    payload: bytes | None
    digest: bytes
    link: bytes

    @property
    def is_notice(self) -> bool:
        return not self.model

    @property
    def is_edited(self) -> bool:
        """Whether the payload is there, but is not what was logged."""
        payload = self.payload
        return payload is not None and (
            not isinstance(payload, bytes) or digest_of(payload) != self.digest
        )

    def link_after(self, previous: bytes) -> bytes:
        numbers = struct.pack("<qq", self.sequence, self.time)
        names = f"{self.chain}:{self.model}".encode()
        return hashlib.sha256(previous + numbers + self.id + self.digest + names).digest()


class ClaimRow(NamedTuple):
    """A row of `clearsum_claims`: the rows of a chain that answered one slice of a request.

    `Claim` explains the first three fields. A purge erases `body`.
    """

    key: bytes
    first: int
    body: bytes | None
    chain: str
    sequence: int
    length: int


class OutcomeRow(NamedTuple):
    """A row of `clearsum_outcomes`. All of a log's outcomes form one chain."""

    sequence: int
    decision: bytes
    time: int
    payload: bytes | None
    digest: bytes
    link: bytes

    def link_after(self, previous: bytes) -> bytes:
        numbers = struct.pack("<qq", self.sequence, self.time)
        return digest_of(previous + numbers + self.decision + self.digest)


class ShadowRow(NamedTuple):
    """A row of `clearsum_shadows`. It is no part of any chain."""

    decision: bytes
    model: str
    time: int
    payload: bytes | None


TableRow = LogRow | ClaimRow | OutcomeRow | ShadowRow


def follow(last: LogRow | None, chain: str, entry: Entry) -> LogRow:
    """Return the row that comes after `last`. Time never runs backwards within a chain."""
    now = max(time.time_ns() // 1000, last.time if last else 0)
    sequence = last.sequence + 1 if last else 1
    row = LogRow(chain, sequence, entry.id, now, *entry[1:], digest_of(entry.payload), b"")
    return row._replace(link=row.link_after(last.link if last else FIRST_LINK))


def digest_of(payload: bytes) -> bytes:
    return hashlib.sha256(payload).digest()


def salted(bodies: Sequence[bytes]) -> list[bytes]:
    return [
        salt + body for salt, body in zip(_random(len(bodies), SALT_BYTES), bodies, strict=True)
    ]


def notice(body: bytes) -> Entry:
    return Entry(new_ids(1)[0].bytes, "", None, *salted([body]))


def reference_key(reference: str | int | None) -> bytes | None:
    """References are indexed by a hash, which has a fixed size and matches 7 with "7"."""
    return None if reference is None else digest_of(str(reference).encode(errors="replace"))[:16]


def new_ids(count: int) -> list[uuid.UUID]:
    """Return version 7 UUIDs. These rise with time, which keeps the index compact."""
    fixed = time.time_ns() // 1_000_000 << 80 | 7 << 76 | 2 << 62
    random_bits = (2**12 - 1) << 64 | (2**62 - 1)
    return [
        uuid.UUID(int=fixed | int.from_bytes(each) & random_bits) for each in _random(count, 10)
    ]


def _random(count: int, size: int) -> list[bytes]:
    drawn = secrets.token_bytes(count * size)  # One system call for a whole batch.
    return [drawn[first : first + size] for first in range(0, len(drawn), size)]
