"""Choose the store by its location."""

from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from .database import Annex, Database, LogError
from .sqlite import SqliteStore


class Store(Protocol):
    name: str

    def open_all(self, writable: bool = False) -> list[Database]: ...

    def take_chain(self) -> tuple[Database, str]:
        """Return a database, and the name of a chain in it that no other writer is using."""

    def open_annex(self, annex: Annex, writable: bool = False) -> Database | None:
        """Return the database of an annex, if it has one apart from the decisions' database."""

    def take_annex(self, annex: Annex) -> Database:
        """Return a new connection for writing an annex. Other writers may have one too."""

    def check_room(self) -> None:
        """Raise a LogError if the room that is left must be kept for decisions."""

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
