"""Check that no record was edited, removed or reordered."""

import re
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from .chain import FIRST_LINK, Record, digest_of, reference_key
from .payload import unpack
from .purge import erased_ids
from .reader import LogReader, MissingModelError, chains_of, read_chain

_HEAD = re.compile(r"^\s*head (\S+) ([0-9]+) ([0-9a-f]{64})\s*$")


class Head(NamedTuple):
    chain: str
    sequence: int
    link: str

    def __str__(self) -> str:
        return f"head {self.chain} {self.sequence} {self.link}"


def read_heads(text: str) -> list[Head]:
    """Take the heads from saved output. Raises ValueError if there is none, or a damaged one."""
    matches = [_HEAD.match(line) for line in text.splitlines() if line.strip().startswith("head")]
    if not matches or not all(matches):
        raise ValueError("it must hold the lines that start with `head`, as verify printed them")
    return [Head(match[1], int(match[2]), match[3]) for match in filter(None, matches)]


@dataclass
class Findings:
    decisions: int = 0
    purged: int = 0
    faults: int = 0
    heads: list[Head] = field(default_factory=list)


def verify(reader: LogReader, saved: Iterable[Head], report: Callable[[str], None]) -> Findings:
    # With no name, SQLite uses a temporary file. Memory could not hold years of erased records.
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
        for chain in chains_of(database):
            last = None
            for record in read_chain(database, chain, {}):
                if problem := _problem(record, last):
                    fault(f"chain {chain}, record {record.sequence}: {problem}")
                elif record.payload is None:
                    place = f"chain {chain}, record {record.sequence}"
                    scratch.execute("REPLACE INTO unexplained VALUES (?, ?)", (record.id, place))
                    findings.purged += 1
                elif not record.is_purge:
                    findings.decisions += 1
                    models.add(record.model)
                if record[:2] in watched:
                    unmatched.discard(_head(record))
                last = record
            findings.heads += [_head(last)] if last else []

    # Notices are read last, so that those of a purge that ran meanwhile are among them.
    for database in reader.databases if findings.purged else ():
        for chain in chains_of(database):
            for notice in read_chain(database, chain, {"model = ?": ""}):
                scratch.executemany("DELETE FROM unexplained WHERE id = ?", zip(erased_ids(notice)))
    for (place,) in scratch.execute("SELECT place FROM unexplained"):
        fault(f"{place}: it was erased, but by no purge on record")
    for head in sorted(unmatched):
        fault(f"chain {head.chain} no longer holds its saved head, record {head.sequence}")
    for model in sorted(models):
        try:
            reader.model_file(model)
        except MissingModelError as error:
            fault(str(error))
    return findings


def _head(record: Record) -> Head:
    link = record.link.hex() if isinstance(record.link, bytes) else ""
    return Head(record.chain, record.sequence, link)


def _problem(record: Record, last: Record | None) -> str | None:
    try:
        if record.sequence != (expected := last.sequence + 1 if last else 1):
            return f"the records before it, from {expected} on, were removed"
        if record.link != record.link_after(last.link if last else FIRST_LINK):
            return "it was edited or moved"
        if record.payload is None:
            return None
        if digest_of(record.payload) != record.digest:
            return "its contents were edited"
        reference = None if record.is_purge else unpack(record.payload)[0].reference
    except Exception:  # SQLite lets an editor put any type in any column.
        return "it is damaged"
    return None if reference_key(reference) == record.reference_key else "its reference was edited"
