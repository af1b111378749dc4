"""Choose the store by its location."""

from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from .database import Database, LogError
from .sqlite import SqliteStore


class Store(Protocol):
    name: str

    def open_all(self, writable: bool = False) -> list[Database]: ...

    def take_chain(self) -> tuple[Database, str]:
        """Return a database, and the name of a chain in it that no other writer is using."""

    def making_room(self) -> AbstractContextManager[bool]:
        """Let a purge run in the block on a full disk too. Yield whether room is short."""


def is_url(location: str) -> bool:
    return "://" in location


def open_store(location: str) -> Store:
    if not is_url(location):
        return SqliteStore(Path(location))
    if not location.startswith(("postgresql://", "postgres://")):
        raise LogError("the decision log must be a folder or a postgresql:// URL")
    if not find_spec("psycopg"):
        raise LogError("PostgreSQL needs the extra clearsum[postgres]")
    from .postgres import PostgresStore

    return PostgresStore(location)
