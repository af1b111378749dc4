"""Turn records into logged decisions, whichever route they came by.

Requests that arrive in one turn of the event loop share a batch, so none waits on a timer. A large
request goes a slice at a time, and others take their turn in between.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clearsum.arrays import Floats
from clearsum.errors import InputError
from clearsum.model import Model

from ..audit.chain import new_ids
from ..audit.live_log import DecisionLog
from ..audit.payload import make_entries
from ..decision import Case, ScoredBatch
from ..failures import invalid_request
from ..monitoring.monitor import Monitor

# A slice holds about this many contributions: some milliseconds of work.
SLICE_TERMS, FEWEST_SLICE_ROWS, MOST_SLICE_ROWS = 5000, 16, 200

Record = Mapping[str, Any]
Reference = str | int


@dataclass(frozen=True)
class _OpenBatch:
    values: list[Floats]
    cases: list[Case]
    decided: asyncio.Task[ScoredBatch]


class Predictor:
    def __init__(self, log: DecisionLog | None, monitor: Monitor) -> None:
        self._log, self._monitor = log, monitor
        self._open: dict[Model, _OpenBatch] = {}

    async def predict(
        self,
        model: Model,
        records: Sequence[Record],
        references: Sequence[Reference] | None,
        caller: str | None,
    ) -> AsyncIterator[tuple[ScoredBatch, slice]]:
        """Yield the records' rows of each batch, once logged. One bad record stops them all."""
        if references is not None and len(references) != len(records):
            problem = f"there are {len(references)} references for {len(records)} records"
            raise invalid_request("references", problem)
        metadata = model.metadata
        size = SLICE_TERMS // (len(metadata.components) * metadata.outputs)
        size = min(max(size, FEWEST_SLICE_ROWS), MOST_SLICE_ROWS)

        slices = []
        for first in range(0, len(records), size):
            if first:
                await asyncio.sleep(0)
            rows = range(first, min(first + size, len(records)))
            slices.append(_encode(model, rows, records, references, caller))
        for values, cases in slices:
            batch = self._open.get(model) or self._open_batch(model)
            place = slice(len(batch.cases), len(batch.cases) + len(cases))
            batch.values.append(values)
            batch.cases.extend(cases)
            yield await batch.decided, place

    def _open_batch(self, model: Model) -> _OpenBatch:
        batch = self._open[model] = _OpenBatch([], [], asyncio.create_task(self._decide(model)))
        return batch

    async def _decide(self, model: Model) -> ScoredBatch:
        batch = self._open.pop(model)
        explanation = model.explain_encoded(np.concatenate(batch.values))
        scored = ScoredBatch(explanation, new_ids(len(batch.cases)), batch.cases)
        if self._log is not None:
            await self._log.append(model.file, make_entries(model, scored))
        self._monitor.observe(model, explanation)
        return scored


def _encode(
    model: Model,
    rows: range,
    records: Sequence[Record],
    references: Sequence[Reference] | None,
    caller: str | None,
) -> tuple[Floats, list[Case]]:
    encoder, cases = model.encoder, []
    for row in rows:
        record, fields = records[row], encoder.fields(records[row])
        cells = [record[each] if isinstance(each, str) else each for each in fields]
        cases.append(Case(caller, references[row] if references else None, cells, fields))
    try:
        return encoder.encode_cells([case.received for case in cases]), cases
    except InputError as error:
        raise InputError(
            [replace(each, row=rows[each.row or 0]) for each in error.problems]
        ) from None
