"""Check that no row of the log was edited, removed or reordered.

The messages call a row a record, after the SQL table that holds it, `clearsum_records`.
"""

import re
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from .chain import FIRST_LINK, LogRow, OutcomeRow, digest_of, reference_key
from .listing import read_chain, spans_of
from .outcomes.records import read_pages
from .payload import unpack
from .purge import erased_ids
from .reader import LogReader, MissingModelError

# The chain of outcomes. Its head's line starts otherwise, so that the first release passes over it.
OUTCOMES, LAST_OUTCOME = "outcomes", "last outcome"
_HEAD = re.compile(rf"^\s*(?:head (\S+)|{LAST_OUTCOME}) ([0-9]+) ([0-9a-f]{{64}})\s*$")


class Head(NamedTuple):
    chain: str
    sequence: int
    link: str

    def __str__(self) -> str:
        start = LAST_OUTCOME if self.chain == OUTCOMES else f"head {self.chain}"
        return f"{start} {self.sequence} {self.link}"


def read_heads(text: str) -> list[Head]:
    """Take the heads from saved output. Raises ValueError if there is none, or a damaged one."""
    lines = (line for line in text.splitlines() if line.strip().startswith(("head", LAST_OUTCOME)))
    matches = list(map(_HEAD.match, lines))
    if not matches or not all(matches):
        raise ValueError("it must hold the lines that start with `head`, as verify printed them")
    return [Head(each[1] or OUTCOMES, int(each[2]), each[3]) for each in filter(None, matches)]


@dataclass
class Findings:
    decisions: int = 0
    purged: int = 0
    outcomes: int = 0
    purged_outcomes: int = 0
    faults: int = 0
    heads: list[Head] = field(default_factory=list)


def verify(reader: LogReader, saved: Iterable[Head], report: Callable[[str], None]) -> Findings:
    # With no name, SQLite uses a temporary file. Memory could not hold years of erased rows.
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE unexplained (id BLOB PRIMARY KEY, place TEXT)")
        return _verify(reader, set(saved), report, scratch)


def _verify(
    reader: LogReader,
    unmatched: set[Head],
    report: Callable[[str], None],
    scratch: sqlite3.Connection,
) -> Findings:
    findings = Findings()
    watched = {head[:2] for head in unmatched}
    models: set[str] = set()

    def fault(text: str) -> None:
        findings.faults += 1
        report(text)

    for database in reader.databases:
        for chain, *_ in spans_of(database):
            last = None
            for row in read_chain(database, chain, {}):
                if problem := _problem(row, last):
                    fault(f"chain {chain}, record {row.sequence}: {problem}")
                elif row.payload is None:
                    place = f"chain {chain}, record {row.sequence}"
                    scratch.execute("REPLACE INTO unexplained VALUES (?, ?)", (row.id, place))
                    findings.purged += 1
                elif not row.is_notice:
                    findings.decisions += 1
                    models.add(row.model)
                if row[:2] in watched:
                    unmatched.discard(_head(row))
                last = row
            findings.heads += [_head(last)] if last else []

    # Notices are read last, so that those of a purge that ran meanwhile are among them.
    for database in reader.databases if findings.purged else ():
        for chain, *_ in spans_of(database):
            for notice in read_chain(database, chain, {"model = ?": ""}):
                scratch.executemany("DELETE FROM unexplained WHERE id = ?", zip(erased_ids(notice)))
    for (place,) in scratch.execute("SELECT place FROM unexplained"):
        fault(f"{place}: it was erased, but by no purge on record")
    _verify_outcomes(reader, unmatched, findings, fault)
    for head in sorted(unmatched):
        fault(f"chain {head.chain} no longer holds its saved head, record {head.sequence}")
    for model in sorted(models):
        try:
            reader.model_file(model)
        except MissingModelError as error:
            fault(str(error))
    return findings


def _verify_outcomes(
    reader: LogReader, unmatched: set[Head], findings: Findings, fault: Callable[[str], None]
) -> None:
    if (database := reader.annex("outcomes")) is None:
        return
    last, watched = None, {head.sequence for head in unmatched}
    for page in read_pages(database):
        standing = reader.standing({row.decision for row in page if row.payload is None})
        purged = {own for own, model in standing.items() if model is None}
        for row in page:
            if problem := _outcome_problem(row, last, purged):
                fault(f"chain {OUTCOMES}, record {row.sequence}: {problem}")
            elif row.payload is None:
                findings.purged_outcomes += 1
            else:
                findings.outcomes += 1
            if row.sequence in watched:
                unmatched.discard(_head(row))
            last = row
    findings.heads += [_head(last)] if last else []


def _head(row: LogRow | OutcomeRow) -> Head:
    link = row.link.hex() if isinstance(row.link, bytes) else ""
    return Head(row.chain if isinstance(row, LogRow) else OUTCOMES, row.sequence, link)


def _outcome_problem(row: OutcomeRow, last: OutcomeRow | None, purged: set[bytes]) -> str | None:
    try:
        if row.sequence != (expected := last.sequence + 1 if last else 1):
            return f"the records before it, from {expected} on, were removed"
        if row.link != row.link_after(last.link if last else FIRST_LINK):
            return "it was edited or moved"
        if row.payload is None:
            return None if row.decision in purged else "it was erased, but its decision was not"
        return None if digest_of(row.payload) == row.digest else "its contents were edited"
    except Exception:  # SQLite lets an editor put any type in any column.
        return "it is damaged"


def _problem(row: LogRow, last: LogRow | None) -> str | None:
    try:
        if row.sequence != (expected := last.sequence + 1 if last else 1):
            if row.is_notice and not any(erased_ids(row)):
                lost = f"records {expected} to {row.sequence - 1}"
                return f"its writer found that the store had lost {lost}, as a failover can"
            return f"the records before it, from {expected} on, were removed"
        if row.link != row.link_after(last.link if last else FIRST_LINK):
            return "it was edited or moved"
        if row.payload is None:
            return None
        if digest_of(row.payload) != row.digest:
            return "its contents were edited"
        reference = None if row.is_notice else unpack(row.payload)[0].reference
    except Exception:  # SQLite lets an editor put any type in any column.
        return "it is damaged"
    return None if reference_key(reference) == row.reference_key else "its reference was edited"
