"""Check all of a file's or a request's outcomes, and only then record any."""

import sqlite3
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json

from clearsum.cells.frame import Frame
from clearsum.core.tasks import Label, Task
from clearsum.errors import PROBLEMS_SHOWN, InputError, Problem, quote
from clearsum.format.model_file import ModelFile
from clearsum.review.outcomes import read_outcomes

from ...decision import input_names
from ..reader import IDS_AT_ONCE, LogReader
from ..stores.database import PAUSE_SECONDS
from ..stores.store import Store
from .matching import Key, Match, Why, find_matches
from .records import append

MOST_LISTED = 10_000

Several = Literal["skip", "latest", "all"]


class Unmatched(BaseModel):
    record: int = Field(description="Its place among the outcomes that were sent, from 0")
    decision_id: str | None = None
    reference: str | None = None
    why: Why


class OutcomeReport(BaseModel):
    """What became of some outcomes. The first four count decisions, and the rest what was sent."""

    recorded: int = Field(
        default=0, description="New records, with the corrections and withdrawals"
    )
    corrected: int = 0
    withdrawn: int = 0
    unchanged: int = Field(default=0, description="The log said the same already")
    blank: int = Field(default=0, description="Rows of a file that have no outcome yet")
    unknown: int = Field(default=0, description="Ids and references that match no decision")
    purged: int = Field(default=0, description="Ids of decisions that were purged")
    ambiguous: int = Field(default=0, description="References that match several decisions")
    unmatched: list[Unmatched] = Field(
        default=[], description=f"The first {MOST_LISTED:,} that are unknown, purged or ambiguous"
    )


class Target(NamedTuple):
    """What a model predicts, and which columns it reads."""

    name: str
    task: Task
    labels: tuple[Label, ...]
    inputs: frozenset[str]

    def read(self, frame: Frame, column: str) -> list[Label]:
        """Return a column's outcomes as the model spells them, or raise an InputError."""
        try:
            values = read_outcomes(frame, column, self.task, self.labels)
        except InputError as error:
            classes = f"The classes of {quote(self.name)} are {', '.join(map(quote, self.labels))}"
            raise InputError(error.problems, classes if self.labels else "") from None
        if not self.labels:
            return list(values.tolist())
        return [self.labels[place] for place in values.astype(np.int64).tolist()]


class Claimed(NamedTuple):
    """A decision, and the place among those sent of the row that names it."""

    row: int
    id: bytes


class Intake:
    """For each part of what was sent, call `match` and `stage`. Then call `commit`.

    Staged outcomes wait in a temporary file, so that memory does not follow their number.
    """

    def __init__(
        self,
        store: Store,
        reader: LogReader,
        several: Several,
        model_file: Callable[[str], ModelFile],
    ) -> None:
        self._store, self._reader, self._several = store, reader, several
        self.report = OutcomeReport()
        self._scratch = sqlite3.connect("")
        self._scratch.execute(
            "CREATE TABLE staged (id BLOB PRIMARY KEY, value BLOB, row INTEGER, clash INTEGER) "
            "WITHOUT ROWID"
        )

        @lru_cache(maxsize=4096)
        def target_of(model: str) -> Target:
            metadata = model_file(model).metadata
            inputs = frozenset(input_names(metadata))
            return Target(metadata.target, metadata.task, metadata.labels, inputs)

        self._target_of = target_of

    def close(self) -> None:
        self._scratch.close()

    def match(
        self, keys: dict[int, Key], is_wanted: Callable[[Target], bool] = lambda _: True
    ) -> dict[Target, list[Claimed]]:
        """Return the decisions that these rows name, by their target, and report the rest.

        Of a reference's decisions, those whose target is wanted come before all others.
        """
        claimed, rows = defaultdict(list), list(keys)
        for first in range(0, len(rows), IDS_AT_ONCE):
            some = rows[first : first + IDS_AT_ONCE]
            found = find_matches(self._reader, [keys[row] for row in some])
            for row, matches in zip(some, found, strict=True):
                chosen = matches if isinstance(matches, str) else self._choose(matches, is_wanted)
                if isinstance(chosen, str):
                    self._report_unmatched(row, keys[row], chosen)
                    continue
                for each in chosen:
                    claimed[self._target_of(each.model)].append(Claimed(row, each.id))
        return claimed

    def stage(self, claimed: Sequence[Claimed], values: Iterable[Label | None]) -> None:
        """None withdraws a decision's outcome."""
        pairs = zip(claimed, values, strict=True)
        self._scratch.executemany(
            """INSERT INTO staged VALUES (?, ?, ?, NULL) ON CONFLICT (id)
            DO UPDATE SET clash = excluded.row WHERE clash IS NULL AND value <> excluded.value""",
            ((each.id, to_json(value), each.row) for each, value in pairs),
        )

    def check_clashes(self, column: str, name_row: Callable[[int], str]) -> None:
        """Refuse two outcomes for one decision, since nothing says which is the correction."""
        statement = "SELECT clash, row FROM staged WHERE clash IS NOT NULL ORDER BY clash LIMIT ?"
        if problems := [
            Problem(clash, column, f"{name_row(row)} gives the same decision another outcome")
            for clash, row in self._scratch.execute(statement, [PROBLEMS_SHOWN + 1])
        ]:
            raise InputError(problems)

    def commit(self, caller: str | None, at_once: int) -> OutcomeReport:
        """Record what is staged, so many in each transaction. `report` counts what is durable."""
        # In the order of ids, a transaction touches few pages of the log's indexes.
        staged = self._scratch.execute("SELECT id, value, row FROM staged ORDER BY id")
        if not (batch := staged.fetchmany(at_once)):
            return self.report
        with closing(self._store.take_annex("outcomes")) as database:
            database.create_annex("outcomes")
            while batch:
                self._store.check_room()
                values = {own: from_json(value) for own, value, _ in batch}
                effects = append(database, self._reader, values, caller)
                counts, report = Counter(effects.values()), self.report
                report.recorded += counts["new"] + counts["corrected"] + counts["withdrawn"]
                report.corrected += counts["corrected"]
                report.withdrawn += counts["withdrawn"]
                report.unchanged += counts["unchanged"]
                for own, _, row in batch:
                    if effects[own] == "purged":  # Since it was matched.
                        key = Key("decision_id", str(uuid.UUID(bytes=own)))
                        self._report_unmatched(row, key, "purged")
                if batch := staged.fetchmany(at_once):
                    time.sleep(PAUSE_SECONDS)
        return self.report

    def _choose(
        self, matches: list[Match], is_wanted: Callable[[Target], bool]
    ) -> list[Match] | Why:
        if len(matches) > 1:
            matches = [
                each for each in matches if is_wanted(self._target_of(each.model))
            ] or matches
        if len(matches) == 1 or self._several == "all":
            return matches
        return matches[-1:] if self._several == "latest" else "ambiguous"

    def _report_unmatched(self, row: int, key: Key, why: Why) -> None:
        setattr(self.report, why, getattr(self.report, why) + 1)
        if len(self.report.unmatched) < MOST_LISTED:
            self.report.unmatched.append(Unmatched(record=row, why=why, **{key.kind: key.text}))
