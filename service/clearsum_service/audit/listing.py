"""Go through rows of the log in order, with a bound on the memory and the time of every step.

Reading in pages also keeps transactions short, so the server's writes never pile up behind one.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .chain import LogRow
from .stores.database import COLUMNS, Database

# A page holds so many rows, and leaves out any payload that is larger than this.
PAGE_ROWS, INLINE_BYTES = 1000, 2**14
# One statement tests at most this many rows against a condition.
WINDOW_ROWS = 20_000
LOWEST = -(2**63)

_LISTED_COLUMNS = (
    COLUMNS.replace("payload", f"CASE WHEN length(payload) <= {INLINE_BYTES} THEN payload END")
    + ", length(payload)"
)
# This jumps from each chain to the next in the index, where DISTINCT would read all of it.
_SPANS = """WITH RECURSIVE chains (name) AS (
        SELECT MIN(chain) FROM clearsum_records UNION ALL
        SELECT (SELECT MIN(chain) FROM clearsum_records WHERE chain > name)
        FROM chains WHERE name IS NOT NULL)
    SELECT name, {} FROM chains WHERE name IS NOT NULL""".format(
    ", ".join(
        f"(SELECT {field} FROM clearsum_records WHERE chain = name ORDER BY sequence {end} LIMIT 1)"
        for field in ("sequence", "time")
        for end in ("ASC", "DESC")
    )
)

# Each is some SQL with one parameter, and that parameter's value.
Conditions = Mapping[str, object]


class Position(NamedTuple):
    """A place in the one order of all chains' rows. It agrees with each chain's own order."""

    time: int
    sequence: int = LOWEST
    id: bytes = b""


class Listed(NamedTuple):
    """A row whose payload, of `size` bytes, may have been left in the store until `load`."""

    row: LogRow
    size: int

    def load(self, database: Database) -> LogRow:
        if self.size <= INLINE_BYTES:
            return self.row
        found = database.rows("chain = ? AND sequence = ?", self.row.chain, self.row.sequence)
        return found[0] if found else self.row


# A row that matches; or None, to say that none does between the step before and this position.
Step = tuple[Position, Listed | None]


class Span(NamedTuple):
    chain: str
    first_sequence: int
    last_sequence: int
    first_time: int
    last_time: int


def spans_of(database: Database) -> list[Span]:
    return list(map(Span._make, database.query(_SPANS)))


def read_chain(database: Database, chain: str, conditions: Conditions) -> Iterator[LogRow]:
    steps = _walk(database, chain, conditions, LOWEST)
    return (listed.load(database) for _, listed in steps if listed)


def chain_steps(
    database: Database, span: Span, conditions: Conditions, after: Position
) -> Iterator[Step]:
    """Time never runs backwards within a chain, so the chain's own index finds where to start."""

    def place_of(sequence: int) -> Any:
        found = database.query(
            "SELECT time, sequence FROM clearsum_records WHERE chain = ? AND sequence >= ? "
            "ORDER BY sequence LIMIT 1",
            *(span.chain, sequence),
        )
        return found[0] if found else (math.inf,)

    if span.last_time < after.time:
        return
    skipped = 0
    if span.first_time > after.time:
        yield Position(span.first_time), None  # So a merge reads no chain before its turn.
    else:
        sequences = range(span.first_sequence, span.last_sequence + 1)
        skipped = bisect_left(sequences, after[:2], key=place_of)
    steps = _walk(database, span.chain, conditions, span.first_sequence + skipped - 1)
    yield from (step for step in steps if step[0] > after)


def indexed_steps(database: Database, conditions: Conditions, after: Position) -> Iterator[Step]:
    """For conditions that an index serves, whichever chains the rows are in."""
    where = " AND ".join([*conditions, "(time, sequence, id) > (?, ?, ?)"])
    while True:
        statement = f"{where} ORDER BY time, sequence, id LIMIT {PAGE_ROWS}"
        page = _page(database, statement, *conditions.values(), *after)
        yield from page
        if len(page) < PAGE_ROWS:
            return
        after = page[-1][0]


def in_batches(rows: Iterable[Listed], most_rows: int, most_bytes: int) -> Iterator[list[Listed]]:
    """A row that is larger than `most_bytes` makes a batch by itself."""
    batch: list[Listed] = []
    size = 0
    for each in rows:
        if batch and (len(batch) == most_rows or size + each.size > most_bytes):
            yield batch
            batch, size = [], 0
        batch.append(each)
        size += each.size
    if batch:
        yield batch


def _walk(database: Database, chain: str, conditions: Conditions, after: int) -> Iterator[Step]:
    while conditions and (
        found := database.query(
            "SELECT time, sequence, id FROM clearsum_records WHERE chain = ? AND sequence > ? "
            f"ORDER BY sequence LIMIT 1 OFFSET {WINDOW_ROWS - 1}",
            *(chain, after),
        )
    ):
        edge = Position(*found[0])
        yield from _pages(database, chain, {**conditions, "sequence <= ?": edge.sequence}, after)
        yield edge, None
        after = edge.sequence
    yield from _pages(database, chain, conditions, after)


def _pages(database: Database, chain: str, conditions: Conditions, after: int) -> Iterator[Step]:
    where = " AND ".join(["chain = ?", "sequence > ?", *conditions])
    size = 4  # Pages start small, since a search may want only a few rows of each chain.
    while True:
        size = min(size * 4, PAGE_ROWS)
        statement = f"{where} ORDER BY sequence LIMIT {size}"
        page = _page(database, statement, chain, after, *conditions.values())
        yield from page
        if len(page) < size:  # Asking again would chase a busy server for ever.
            return
        after = page[-1][0].sequence


def _page(database: Database, condition: str, *parameters: object) -> list[Step]:
    statement = f"SELECT {_LISTED_COLUMNS} FROM clearsum_records WHERE {condition}"
    return [
        (Position(row.time, row.sequence, row.id), Listed(row, found[-1] or 0))
        for found in database.query(statement, *parameters)
        for row in [LogRow._make(found[:-1])]
    ]
