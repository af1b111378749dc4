"""Append to a chain, and notice when the store has lost what it had committed."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from clearsum.format.model_file import ModelFile

from ..monitoring import instruments
from .chain import ClaimRow, Entry, LogRow, follow, notice
from .repeats import Claim
from .stores.database import Database, RecordsLostError
from .stores.store import Store

# After a failure, a probe must find room for this many decisions. A small one could squeeze into a
# full disk, and readiness would come and go.
RECOVERY_PROBE_ROWS = 256

logger = logging.getLogger("bentoml.clearsum")


class Append(NamedTuple):
    entries: Sequence[Entry]
    claim: Claim | None = None


class ChainWriter:
    """`models` maps ids to files, each stored with its first decision. For one thread only."""

    def __init__(self, store: Store, models: Mapping[str, ModelFile]) -> None:
        self._store, self._models = store, models
        self._database: Database | None = None
        self._chain = ""
        # The last row known to be durable in each chain that was ours, by database and chain.
        self._ends: dict[tuple[str, str], LogRow] = {}
        self._stored_models: set[str] = set()
        self._has_failed = False

    def append(self, entries: Sequence[Entry]) -> None:
        """Return once the entries are durable. With none, prove that the log can be written."""
        self.commit([Append(entries)] if entries else [])

    def commit(self, appends: Sequence[Append]) -> list[bool | None]:
        """Make the appends durable together. With none, prove that the log can be written.

        Each gets True if it was logged, False if its claim is barred, and None if another writer
        has its key in hand, so that it must be tried again.
        """
        try:
            database = self._database or self._connect()
            if not appends:
                self._mark_loss(database, self._chain)
            try:
                return self._commit(database, appends)
            except RecordsLostError:
                self._mark_losses(database)
                return self._commit(database, appends)
        except BaseException:
            # A failed commit may still have landed, so the next attempt asks where the chain ends.
            self._has_failed = True
            self.close()
            raise

    def close(self) -> None:
        database, self._database = self._database, None
        if database is not None:
            database.close()

    def _commit(self, database: Database, appends: Sequence[Append]) -> list[bool | None]:
        entries = [entry for each in appends for entry in each.entries]
        self._store_models(database, {entry.model for entry in entries})
        last = self._ends.get((database.name, self._chain))
        outcomes: list[bool | None] = [True] * len(appends)
        rows: list[LogRow] = []
        if keys := {claim.key for _, claim in appends if claim}:
            with database.appending(last, keys) as known:
                outcomes, rows, claims = self._take_claims(appends, known, last)
                if rows:
                    database.insert("clearsum_records", rows)
                if claims:
                    database.insert("clearsum_claims", claims)
        elif entries:
            database.append(last, rows := self._link(last, entries))
        else:
            with database.appending(last, ()):
                database.probe(RECOVERY_PROBE_ROWS if self._has_failed else 1)
        self._has_failed = False
        if rows:
            self._remember(database, rows[-1])
        return outcomes

    def _take_claims(
        self, appends: Sequence[Append], known: dict[bytes, list[ClaimRow]], last: LogRow | None
    ) -> tuple[list[bool | None], list[LogRow], list[ClaimRow]]:
        """Return each append's outcome, and the rows and claims of those that may be logged."""
        outcomes: list[bool | None] = []
        rows: list[LogRow] = []
        claims: list[ClaimRow] = []
        for entries, claim in appends:
            if claim and claim.key not in known:
                outcomes.append(None)
            elif claim and claim.is_barred_by(known[claim.key]):
                outcomes.append(False)
            else:
                outcomes.append(True)
                own = self._link(rows[-1] if rows else last, entries)
                rows += own
                if claim:
                    place = self._chain, own[0].sequence, len(own)
                    claims.append(ClaimRow(claim.key, claim.first, claim.body, *place))
                    known[claim.key].append(claims[-1])
        return outcomes, rows, claims

    def _link(self, last: LogRow | None, entries: Sequence[Entry]) -> list[LogRow]:
        return [last := follow(last, self._chain, entry) for entry in entries]

    def _store_models(self, database: Database, models: set[str]) -> None:
        """This is no part of the decisions' transaction, or replicas could wait for each other."""
        for file in filter(None, map(self._models.get, models - self._stored_models)):
            if not database.query("SELECT 1 FROM clearsum_models WHERE id = ?", file.id):
                statement = "INSERT INTO clearsum_models VALUES (?, ?) ON CONFLICT DO NOTHING"
                database.write(statement, file.id, file.content)
            self._stored_models.add(file.id)

    def _connect(self) -> Database:
        database, self._chain = self._store.take_chain()
        self._database = database
        with database.writing():
            database.create_schema()
        self._mark_losses(database)
        for last in database.rows("chain = ? ORDER BY sequence DESC LIMIT 1", self._chain):
            self._remember(database, last)
        return database

    def _mark_losses(self, database: Database) -> None:
        self._stored_models.clear()
        for _, chain in list(self._ends):
            self._mark_loss(database, chain)

    def _mark_loss(self, database: Database, chain: str) -> None:
        """If the chain has lost its end, put a notice after the place where that end was.

        The gap before the notice is the evidence: it lasts, and every release's verify reports it.
        """
        if (end := self._ends.get((database.name, chain))) is None:
            return
        found = database.query(
            "SELECT sequence FROM clearsum_records WHERE chain = ? ORDER BY sequence DESC LIMIT 1",
            chain,
        )
        if (kept := found[0][0] if found else 0) >= end.sequence:
            return
        self._stored_models.clear()
        mark = follow(end, chain, notice(b""))
        with database.writing():
            database.insert("clearsum_records", [mark])
        self._remember(database, mark)
        instruments.LOG_LOST.inc(end.sequence - kept)
        logger.error(
            "the decision log %s has lost records %d to %d of chain %s, which it had committed",
            *(database.name, kept + 1, end.sequence, chain),
        )

    def _remember(self, database: Database, row: LogRow) -> None:
        self._ends[database.name, row.chain] = row._replace(payload=None)
