"""Make each decision once: a repeated request is given what was logged for the first.

A claim commits with the decisions that it names, so the log never holds one without the other.
"""

import uuid
from collections.abc import Sequence
from http import HTTPStatus
from typing import NamedTuple

from clearsum.format.model_file import ModelFile
from clearsum.model import Model

from ..decision import Case, ScoredBatch
from ..failures import Failure
from .chain import ClaimRow, LogRow
from .describe import logged_columns
from .payload import unpack
from .stores.database import Database, LogError, marks

CLAIMS_AT_ONCE = 500
_PAGE_OF_CLAIMS = """SELECT key, first, body IS NOT NULL AND 0 < (
        SELECT COUNT(*) FROM clearsum_records r WHERE r.chain = c.chain AND r.payload IS NULL
        AND r.sequence >= c.sequence AND r.sequence < c.sequence + c.length)
    FROM clearsum_claims c WHERE (key, first) > (?, ?) ORDER BY key, first LIMIT ?"""


class Claim(NamedTuple):
    """The right to decide one slice of a request.

    `key` is a digest of the caller and their Idempotency-Key, and `body` a digest of the whole
    request. `first` is the place in the request of the slice's first record.
    """

    key: bytes
    body: bytes
    first: int

    def is_barred_by(self, known: Sequence[ClaimRow]) -> bool:
        """`known` has the claims that were made with the same key."""
        return any(each.first == self.first or each.body != self.body for each in known)


class Recalled(NamedTuple):
    """A slice as it was logged. The request's next slice starts `len(rows)` records later."""

    file: ModelFile
    model_name: str
    rows: list[LogRow]


def claimed_rows(databases: Sequence[Database], claim: Claim) -> list[LogRow]:
    """Return the decisions logged under the claim, or none if it has not been made."""
    known = [
        (each, database)
        for database in databases
        if database.has_claims()
        for each in database.claims([claim.key])
    ]
    message = "the decisions made under this Idempotency-Key were purged; a new one needs a new key"
    purged = Failure(HTTPStatus.GONE, "decision_purged", message)
    if any(each.body is None for each, _ in known):
        raise purged
    if any(each.body != claim.body for each, _ in known):
        message = "this Idempotency-Key was used with another request; each needs its own key"
        raise Failure(HTTPStatus.CONFLICT, "idempotency_conflict", message)
    for each, database in known:
        if each.first == claim.first:
            condition = "chain = ? AND sequence >= ? AND sequence < ? ORDER BY sequence"
            rows = database.rows(condition, each.chain, each.sequence, each.sequence + each.length)
            if any(row.payload is None for row in rows):
                raise purged
            if len(rows) != each.length or any(row.is_edited for row in rows):
                raise LogError("a claimed decision was edited; run clearsum audit verify")
            return rows
    return []


def claimed_id(databases: Sequence[Database], key: bytes) -> uuid.UUID | None:
    """Return the id of the first decision that was made under a key, even if it was purged."""
    for database in (each for each in databases if each.has_claims()):
        for claim in (each for each in database.claims([key]) if each.first == 0):
            for row in database.rows("chain = ? AND sequence = ?", claim.chain, claim.sequence):
                return uuid.UUID(bytes=row.id)
    return None


def logged_batch(model: Model, recalled: Recalled) -> ScoredBatch:
    """Return the batch as its first caller saw it. `model` must be made from `recalled.file`.

    What the log keeps is given as logged. Attributions and points by component are worked out anew.
    """
    details, raw = zip(*(unpack(row.payload or b"") for row in recalled.rows), strict=True)
    inputs, known = logged_columns(recalled.file, details, raw)
    names = model.encoder.names
    cases = [
        Case(
            each.caller, each.reference, each.received, [each.field_names.get(n, n) for n in names]
        )
        for each in details
    ]
    ids = [uuid.UUID(bytes=row.id) for row in recalled.rows]
    return ScoredBatch(model.explain_encoded(inputs), ids, cases, known)


def forget_bodies(databases: Sequence[Database]) -> None:
    """Erase the digest of each request that has a purged decision, since it could confirm a guess.

    The key stays, so that a repeat is refused. Every claim is looked at, since an earlier purge may
    have been cut short, or run by a release that knew nothing of claims.
    """
    databases = [each for each in databases if each.has_claims()]
    for database in databases:
        after = (b"", -1)
        while page := database.query(_PAGE_OF_CLAIMS, *after, CLAIMS_AT_ONCE):
            after = page[-1][:2]
            if keys := {key for key, _, is_purged in page if is_purged}:
                # A request that was resumed has slices in several files. This one comes last, so
                # that a purge which is cut short finds these keys again.
                for each in sorted(databases, key=lambda each: each is database):
                    statement = "UPDATE clearsum_claims SET body = NULL WHERE key IN "
                    with each.writing():
                        each.query(statement + marks(len(keys)), *keys)
