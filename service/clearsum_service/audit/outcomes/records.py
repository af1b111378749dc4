"""The chain of outcomes. A decision's latest record counts, and earlier ones are its history."""

import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from pydantic_core import from_json, to_json

from clearsum.core.tasks import Label

from ..chain import FIRST_LINK, SALT_BYTES, OutcomeRow, digest_of, salted
from ..listing import LOWEST, PAGE_ROWS
from ..reader import LogReader, query_ids
from ..stores.database import Database, LogError

_SELECT = f"SELECT {', '.join(OutcomeRow._fields)} FROM clearsum_outcomes"

Effect = Literal["new", "corrected", "withdrawn", "unchanged", "purged"]


class Outcome(NamedTuple):
    """`value` is a label or an amount, or None for a withdrawal. `time` is when it was recorded."""

    value: Label | None
    caller: str | None
    time: int


def histories(reader: LogReader, ids: Collection[bytes]) -> dict[bytes, list[Outcome]]:
    """Return the outcomes of those decisions that have any, each decision's oldest first."""
    database = reader.annex("outcomes")
    return _histories(database, ids) if database else {}


def append(
    database: Database, reader: LogReader, values: Mapping[bytes, Label | None], caller: str | None
) -> dict[bytes, Effect]:
    """Commit those of the decisions' outcomes that are news, all or none. None withdraws one."""
    with database.annexing("outcomes", alone=True):
        # A purge counts on this look being inside the transaction.
        standing, earlier = reader.standing(values), _histories(database, values)
        effects: dict[bytes, Effect] = {
            own: _effect(earlier.get(own), value) if standing.get(own) else "purged"
            for own, value in values.items()
        }
        news = [own for own, effect in effects.items() if effect not in ("unchanged", "purged")]
        payloads = salted([to_json((values[own], caller)) for own in news])
        found = database.query(f"{_SELECT} ORDER BY sequence DESC LIMIT 1")
        last = OutcomeRow._make(found[0]) if found else None
        if rows := [last := _follow(last, *each) for each in zip(news, payloads, strict=True)]:
            database.insert("clearsum_outcomes", rows)
    return effects


def read_pages(database: Database) -> Iterator[list[OutcomeRow]]:
    """Yield the whole chain, in order."""
    statement, after = f"{_SELECT} WHERE sequence > ? ORDER BY sequence LIMIT {PAGE_ROWS}", LOWEST
    while page := list(map(OutcomeRow._make, database.query(statement, after))):
        yield page
        after = page[-1].sequence


def _histories(database: Database, ids: Collection[bytes]) -> dict[bytes, list[Outcome]]:
    found = defaultdict(list)
    rows = query_ids(database, f"{_SELECT} WHERE payload IS NOT NULL AND decision IN ", ids)
    for row in map(OutcomeRow._make, sorted(rows)):
        if not isinstance(row.payload, bytes) or digest_of(row.payload) != row.digest:
            decision = uuid.UUID(bytes=row.decision)
            raise LogError(f"an outcome of {decision} was edited; run clearsum audit verify")
        value, caller = from_json(row.payload[SALT_BYTES:])
        found[row.decision].append(Outcome(value, caller, row.time))
    return dict(found)


def _effect(history: list[Outcome] | None, value: Label | None) -> Effect:
    current = history[-1].value if history else None
    if value == current:
        return "unchanged"
    return "withdrawn" if value is None else "new" if current is None else "corrected"


def _follow(last: OutcomeRow | None, decision: bytes, payload: bytes) -> OutcomeRow:
    now = max(time.time_ns() // 1000, last.time if last else 0)
    row = OutcomeRow(
        last.sequence + 1 if last else 1, decision, now, payload, digest_of(payload), b""
    )
    return row._replace(link=row.link_after(last.link if last else FIRST_LINK))
