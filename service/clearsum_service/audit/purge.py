"""Erase decisions' personal data, and put the erasure itself on record."""

import time
from collections.abc import Iterator
from contextlib import closing

from .chain import SALT_BYTES, LogRow, notice
from .listing import in_batches
from .reader import START, LogReader, Selection, steps_of
from .repeats import forget_bodies
from .stores.database import ANNEX_SCHEMAS, PAUSE_SECONDS, Annex, Database, marks
from .stores.store import Store
from .writer import ChainWriter

# Erasing a payload writes as many bytes as it had.
ROWS_AT_ONCE, BYTES_AT_ONCE = 500, 2**19
ID_BYTES = 16


def purge(store: Store, selection: Selection, dry_run: bool = False) -> int:
    """Return the number of decisions erased."""
    if dry_run:
        with LogReader(store) as reader:
            return sum(bool(each.size) for each in reader.listed(selection))
    erased = 0
    with (
        store.making_room() as is_short_of_room,
        LogReader(store, writable=True) as reader,
        closing(ChainWriter(store, {})) as writer,
    ):
        for database in reader.databases if is_short_of_room else ():
            database.shrink()
        for database in reader.databases:
            found = (
                each for _, each in steps_of([database], selection, START) if each and each.size
            )
            for batch in in_batches(found, ROWS_AT_ONCE, BYTES_AT_ONCE):
                _erase(database, [each.row.id for each in batch], writer)
                erased += len(batch)
                if is_short_of_room:
                    database.shrink()
                time.sleep(PAUSE_SECONDS)
        forget_bodies(reader.databases)
        for database in reader.databases:
            database.scrub()
        for annex in ANNEX_SCHEMAS:
            _erase_in_annex(reader, annex)
    return erased


def _erase(database: Database, ids: list[bytes], writer: ChainWriter) -> None:
    # The notice comes first: after a crash, no erasure is left unexplained.
    writer.append([notice(b"".join(ids))])
    statement = "UPDATE clearsum_records SET payload = NULL, reference_key = NULL WHERE id IN "
    with database.writing():
        database.query(statement + marks(len(ids)), *ids)


def _erase_in_annex(reader: LogReader, annex: Annex) -> None:
    """Erase what an annex holds of any purged decision.

    Every row is looked at, since an earlier purge may have been cut short, or run by a release that
    knew nothing of annexes.
    """
    if (database := reader.annex(annex)) is None:
        return
    # Writers look at a decision inside their transaction. So once this has had its turn, each has
    # either committed or will see that the decision is purged.
    with database.annexing(annex, alone=True):
        pass
    table, after = f"clearsum_{annex}", b""
    next_page = f"""SELECT decision, payload IS NOT NULL FROM {table} WHERE decision >= ?
        ORDER BY decision LIMIT {ROWS_AT_ONCE}"""
    while page := database.query(next_page, after):
        after = page[-1][0]
        # The page may end among the rows of one decision, so that one is always looked at.
        standing = reader.standing({after, *(own for own, is_whole in page if is_whole)})
        if ids := [own for own, model in standing.items() if model is None]:
            erase = f"UPDATE {table} SET payload = NULL WHERE payload IS NOT NULL AND decision IN "
            with database.writing():
                database.query(erase + marks(len(ids)), *ids)
            time.sleep(PAUSE_SECONDS)
        after += b"\0"
    database.scrub(annex)


def erased_ids(notice: LogRow) -> Iterator[bytes]:
    body = (notice.payload or b"")[SALT_BYTES:]
    return (body[start : start + ID_BYTES] for start in range(0, len(body), ID_BYTES))
