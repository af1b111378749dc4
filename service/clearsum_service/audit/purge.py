"""Erase decisions' personal data, and put the erasure itself on record."""

import time
from collections.abc import Iterator
from contextlib import closing

from .chain import SALT_BYTES, LogRow, notice
from .listing import in_batches
from .reader import START, LogReader, Selection, steps_of
from .repeats import forget_bodies
from .stores.database import Database, marks
from .stores.store import Store
from .writer import ChainWriter

# Erasing a payload writes as many bytes as it had.
ROWS_AT_ONCE, BYTES_AT_ONCE = 500, 2**19
ID_BYTES = 16
# Lets a running server have its turn at the file.
PAUSE_SECONDS = 0.005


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
    return erased


def _erase(database: Database, ids: list[bytes], writer: ChainWriter) -> None:
    # The notice comes first: after a crash, no erasure is left unexplained.
    writer.append([notice(b"".join(ids))])
    statement = "UPDATE clearsum_records SET payload = NULL, reference_key = NULL WHERE id IN "
    with database.writing():
        database.query(statement + marks(len(ids)), *ids)


def erased_ids(notice: LogRow) -> Iterator[bytes]:
    body = (notice.payload or b"")[SALT_BYTES:]
    return (body[start : start + ID_BYTES] for start in range(0, len(body), ID_BYTES))
