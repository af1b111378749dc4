"""Erase decisions' personal data, and put the erasure itself on record."""

import time
from collections.abc import Iterator
from itertools import chain, islice

from .chain import SALT_BYTES, LogRow, notice
from .reader import LogReader, Selection, streams_of
from .repeats import forget_bodies
from .stores.store import Store
from .writer import ChainWriter

ROWS_AT_ONCE = 500
ID_BYTES = 16
# Lets a running server have its turn at the file.
PAUSE_SECONDS = 0.005


def purge(store: Store, selection: Selection, dry_run: bool = False) -> int:
    """Return the number of decisions erased."""
    erased, writer = 0, ChainWriter(store, {})
    with LogReader(store, writable=not dry_run) as reader:
        try:
            for database in reader.databases:
                found = chain(*streams_of(database, selection))
                ids = (each.id for each in found if not each.is_notice and each.payload is not None)
                while some := list(islice(ids, ROWS_AT_ONCE)):
                    erased += len(some)
                    if dry_run:
                        continue
                    # The notice comes first: after a crash, no erasure is left unexplained.
                    writer.append([notice(b"".join(some))])
                    with database.writing():
                        database.query(
                            "UPDATE clearsum_records SET payload = NULL, reference_key = NULL "
                            f"WHERE id IN ({', '.join('?' * len(some))})",
                            *some,
                        )
                    time.sleep(PAUSE_SECONDS)
            if not dry_run:
                forget_bodies(reader.databases)
                for database in reader.databases:
                    database.scrub()
        finally:
            writer.close()
    return erased


def erased_ids(notice: LogRow) -> Iterator[bytes]:
    body = (notice.payload or b"")[SALT_BYTES:]
    return (body[start : start + ID_BYTES] for start in range(0, len(body), ID_BYTES))
