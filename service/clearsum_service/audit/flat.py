"""The log as one table, with a row for each decision, which the other commands read as data.

The columns depend on which models turn up. So the log is read once, into a temporary file, and
that is then written out under the one set of columns.
"""

import json
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.cells.text import NameMatcher, cell_text, loose_name
from clearsum.core.log_columns import (
    DECISION_ID,
    DECISION_PREDICTION,
    DECISION_SCORE,
    DECISION_TIME,
    DECISION_UNREAD,
)
from clearsum.errors import ClearsumError, quote
from clearsum.files.formulas import make_reversible
from clearsum.files.writing import row_writer
from clearsum.format.metadata import Metadata

from ..decision import input_names
from .chain import LogRow
from .describe import checked_payload
from .listing import in_batches
from .outcomes.records import Outcome, histories
from .payload import FLOAT, unpack
from .reader import MODELS_AT_ONCE, LogReader, Selection
from .shadows import Shadow, shadows_of

ROWS_AT_ONCE, BYTES_AT_ONCE = 1000, 2**23
TIME = pa.timestamp("us", "UTC")
# A column that several models share takes the last of these types that any of them needs.
WIDENING = (pa.null(), pa.bool_(), pa.int64(), pa.float64(), TIME, pa.string())
HEADING = {
    DECISION_ID: pa.string(),
    DECISION_TIME: TIME,
    "decision:reference": pa.string(),
    "decision:model": pa.string(),
    "decision:model_id": pa.string(),
}

Columns = dict[str, pa.Array]


@dataclass
class Exported:
    """What an export wrote. `models` has the ids of those that decided, each with its name."""

    decisions: int = 0
    outcomes: int = 0
    shadows: int = 0
    purged: int = 0
    models: dict[str, str] = field(default_factory=dict)


def write_flat(reader: LogReader, selection: Selection, path: Path) -> Exported:
    """Purged decisions are left out, and counted."""
    flattener = _Flattener(reader)
    with row_writer(path) as writer, tempfile.TemporaryFile(dir=path.parent) as spool:
        count = 0
        for batch in in_batches(reader.listed(selection), ROWS_AT_ONCE, BYTES_AT_ONCE):
            for table in flattener.tables(list(map(reader.load, batch))):
                with pa.ipc.new_stream(spool, table.schema) as stream:
                    stream.write_table(table)
                count += 1
        schema = flattener.schema()
        for table in _spooled(spool, count) if count else [schema.empty_table()]:
            table = flattener.with_unread(_widened(table, schema))
            writer.write(_for_csv(table) if path.suffix.lower() == ".csv" else table)
    return flattener.exported


class _Flattener:
    def __init__(self, reader: LogReader) -> None:
        self._reader, self.exported = reader, Exported()
        self._decider = lru_cache(MODELS_AT_ONCE)(lambda own: reader.model_file(own).metadata)
        self._challenger = lru_cache(MODELS_AT_ONCE)(
            lambda own: reader.challenger_file(own).metadata
        )
        self._types = dict(HEADING)
        # By model: the column of each input, and last that of the target.
        self._names: dict[str, list[str]] = {}
        self._inputs: dict[str, None] = {}
        self._targets: dict[str, None] = {}

    def schema(self) -> pa.Schema:
        rest = sorted(self._types, key=lambda name: name.startswith("shadow:"))
        names = dict.fromkeys([*HEADING, *self._inputs, *self._targets, *rest])
        return pa.schema({name: self._types[name] for name in names if name in self._types})

    def with_unread(self, table: pa.Table) -> pa.Table:
        """Where models read different inputs, say which of them each row lacks."""
        read = {model: set(names[:-1]) for model, names in self._names.items()}
        if all(read[each] == self._inputs.keys() for each in self.exported.models):
            return table

        @cache
        def unread(decider: str, challenger: str | None, problem: bool) -> str | None:
            known = read[decider] | (read[challenger] if challenger and not problem else set())
            names = [name for name in self._inputs if name not in known]
            return json.dumps(names, ensure_ascii=False) if names else None

        deciders, challengers, problems = (
            table[name].to_pylist() if name in table.column_names else [None] * len(table)
            for name in ("decision:model_id", "shadow:model_id", "shadow:problem")
        )
        cells = list(map(unread, deciders, challengers, map(bool, problems)))
        return table.append_column(DECISION_UNREAD, pa.array(cells, pa.string()))

    def tables(self, rows: list[LogRow]) -> Iterator[pa.Table]:
        """Yield the rows as one table, in their order, unless all of them were purged."""
        whole = [row for row in rows if row.payload is not None]
        self.exported.purged += len(rows) - len(whole)
        self.exported.decisions += len(whole)
        ids = [row.id for row in whole]
        outcomes = {
            own: history[-1]
            for own, history in histories(self._reader, ids).items()
            if history[-1].value is not None
        }
        shadows = {own: found[-1] for own, found in shadows_of(self._reader, ids).items()}
        self.exported.outcomes += len(outcomes)
        self.exported.shadows += len(shadows)

        groups = defaultdict(list)
        for place, row in enumerate(whole):
            groups[row.model, shadows[row.id].model if row.id in shadows else None].append(place)
        parts = []
        for (_, challenger), places in groups.items():
            own = [whole[place] for place in places]
            columns = self._decided(own, [outcomes.get(row.id) for row in own])
            if challenger:
                columns = self._shadowed([shadows[row.id] for row in own]) | columns
            parts.append(pa.table(columns))
            for name, column in columns.items():
                kinds = self._types.get(name, column.type), column.type
                self._types[name] = max(kinds, key=WIDENING.index)
        if parts:
            schema = self.schema()
            order = np.argsort([place for places in groups.values() for place in places])
            yield pa.concat_tables(_widened(each, schema) for each in parts).take(order)

    def _decided(self, rows: list[LogRow], outcomes: list[Outcome | None]) -> Columns:
        model, metadata = rows[0].model, self._decider(rows[0].model)
        details, raw = zip(*(unpack(checked_payload(row)) for row in rows), strict=True)
        self.exported.models[model] = details[-1].model_name
        *inputs, target = self._columns_of(model, metadata)
        numbers = np.frombuffer(b"".join(raw), FLOAT).reshape(len(rows), -1)
        heading = (
            [str(uuid.UUID(bytes=row.id)) for row in rows],
            [row.time for row in rows],
            [cell_text(each.reference) for each in details],
            [each.model_name for each in details],
            [model] * len(rows),
        )
        columns = {
            name: pa.array(cells, kind)
            for (name, kind), cells in zip(HEADING.items(), heading, strict=True)
        }
        for place, (name, kind) in enumerate(zip(inputs, _input_kinds(metadata), strict=True)):
            if kind == "categorical":  # The numbers would not say which rare or unseen level.
                columns[name] = _levels([each.received[place] for each in details])
            else:
                columns[name] = _numbers(numbers[:, place], kind)
        scores = numbers[:, len(inputs) : len(inputs) + metadata.outputs]
        return columns | {
            target: _answers([each and each.value for each in outcomes], metadata),
            "outcome:time": pa.array([each and each.time for each in outcomes], TIME),
            DECISION_PREDICTION: _answers([each.prediction for each in details], metadata),
            **_scores(DECISION_SCORE, scores, metadata),
        }

    def _shadowed(self, shadows: list[Shadow]) -> Columns:
        model, metadata = shadows[0].model, self._challenger(shadows[0].model)
        results = [each.result for each in shadows]
        *inputs, _ = self._columns_of(model, metadata)
        absent = [None] * len(inputs)
        received = zip(*(each.received or absent for each in results), strict=True)
        columns = {
            name: _levels(cells) if kind == "categorical" else _numbers(_as_floats(cells), kind)
            for name, kind, cells in zip(inputs, _input_kinds(metadata), received, strict=True)
        }
        scores = np.full((len(results), metadata.outputs), np.nan)
        for row, each in enumerate(results):
            scores[row] = np.nan if each.score is None else each.score
        return columns | {
            "shadow:model": pa.array([each.name for each in shadows], pa.string()),
            "shadow:model_id": pa.array([model] * len(shadows), pa.string()),
            "shadow:prediction": _answers([each.prediction for each in results], metadata),
            **_scores("shadow:score", scores, metadata),
            "shadow:problem": pa.array([each.problem for each in results], pa.string()),
        }

    def _columns_of(self, model: str, metadata: Metadata) -> list[str]:
        """Models that spell a name differently, as Income and income, share its column."""
        if model not in self._names:
            own = [*input_names(metadata), metadata.target]
            users = {**self._inputs, **self._targets}
            found = NameMatcher([*users]).candidates_for_each(own)
            names = [
                each[0] if len(each) == 1 else name for name, each in zip(own, found, strict=True)
            ]
            for name in filter(_is_bookkeeping, names):
                raise ClearsumError(
                    f"the model {model[:12]} has a column {quote(name)}, a name that a flat export "
                    "needs for itself; export to a .jsonl file instead"
                )
            self._names[model] = names
            self._inputs |= dict.fromkeys(names[:-1])
            self._targets[names[-1]] = None
        return self._names[model]


def _is_bookkeeping(name: str) -> bool:
    starts = (DECISION_SCORE, "shadow:score", "shadow:model", "shadow:prediction")
    own = (*HEADING, DECISION_PREDICTION, DECISION_UNREAD, "outcome:time", "shadow:problem")
    return name in own or name.startswith(starts)


def _input_kinds(metadata: Metadata) -> list[str]:
    return [*(each.kind for each in metadata.features), *["numeric"] * len(metadata.offsets)]


def _levels(cells: Sequence[Any]) -> pa.Array:
    return pa.array(list(map(cell_text, cells)), pa.string())


def _as_floats(cells: Sequence[Any]) -> Any:
    """Only a boolean feature can have received text, such as "true"."""
    return np.array([loose_name(each) if type(each) is str else each for each in cells], np.float64)


def _numbers(values: Any, kind: str) -> pa.Array:
    column = pa.array(values, from_pandas=True)
    if kind == "boolean" and (np.isin(values, (0, 1)) | np.isnan(values)).all():
        return column.cast(pa.bool_())
    return column


def _answers(cells: list[Any], metadata: Metadata) -> pa.Array:
    """Predictions or outcomes."""
    if not metadata.labels:
        return pa.array(cells, pa.float64())
    kinds = {type(each) for each in metadata.labels}
    if kinds == {bool}:
        return pa.array(cells, pa.bool_())
    if kinds == {int} and all(abs(int(each)) < 2**53 for each in metadata.labels):
        return pa.array(cells, pa.int64())
    return _levels(cells)


def _scores(name: str, scores: Any, metadata: Metadata) -> Columns:
    names = [f"{name}:{each}" for each in metadata.labels] if metadata.outputs > 1 else [name]
    return {own: pa.array(scores[:, at], from_pandas=True) for at, own in enumerate(names)}


def _spooled(spool: IO[bytes], count: int) -> Iterator[pa.Table]:
    spool.seek(0)
    for _ in range(count):
        yield pa.ipc.open_stream(spool).read_all()


def _widened(table: pa.Table, schema: pa.Schema) -> pa.Table:
    own = dict(zip(table.column_names, table.columns, strict=True))

    def column(name: str, kind: pa.DataType) -> Any:
        if name not in own:
            return pa.nulls(len(table), kind)
        if own[name].type == pa.bool_() and kind == pa.string():
            return own[name].cast(pa.int8()).cast(kind)  # Another model may want a number here.
        return own[name].cast(kind)

    return pa.table([column(each.name, each.type) for each in schema], schema=schema)


def _for_csv(table: pa.Table) -> pa.Table:
    def as_written(column: Any) -> Any:
        if column.type == TIME:
            return pc.strftime(column.cast(pa.timestamp("us")), "%Y-%m-%dT%H:%M:%SZ")
        if column.type != pa.string():
            return column
        # One caller's NUL would make the whole file unreadable.
        return make_reversible(pc.replace_substring(column, "\0", "\ufffd"))

    names = make_reversible(pa.array(table.column_names)).to_pylist()
    return pa.table(list(map(as_written, table.columns)), names=names)
