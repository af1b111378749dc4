"""Turn records into logged decisions, whichever route they came by.

Requests that arrive in one turn of the event loop share a batch, so none waits on a timer. A large
request goes a slice at a time, and others take their turn in between.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clearsum.arrays import Floats
from clearsum.errors import InputError
from clearsum.model import Model

from ..audit.chain import new_ids
from ..audit.live_log import DecisionLog
from ..audit.payload import make_entries
from ..audit.repeats import Claim, logged_batch
from ..decision import Case, ScoredBatch
from ..failures import invalid_request
from ..monitoring.monitor import Monitor
from .decided import Decided, Slice, set_aside, slice_rows
from .shadow import Shadow

Record = Mapping[str, Any]


class Order(NamedTuple):
    """What a request asks to have decided. With a `claim`, it is decided only once.

    `shadow_records` are the same cases for a challenger, where `records` may lack its inputs.
    """

    model: Model
    records: Sequence[Record]
    references: Sequence[str | int] | None = None
    caller: str | None = None
    claim: Claim | None = None
    shadow_records: Sequence[Record] | None = None


class DecidedByAnotherModel(Exception):
    """An earlier copy of the order was decided by a model other than the one that it names."""


@dataclass(frozen=True)
class _OpenBatch:
    values: list[Floats]
    cases: list[Case]
    shadow_records: list[Record]
    decided: asyncio.Task[ScoredBatch]


class Predictor:
    def __init__(
        self, log: DecisionLog | None, monitor: Monitor, shadow: Shadow | None = None
    ) -> None:
        self._log, self._monitor, self._shadow = log, monitor, shadow
        self._open: dict[Model, _OpenBatch] = {}

    async def decide(self, order: Order) -> Decided:
        """Return once every decision is logged. One bad record stops them all."""
        model, count, size = order.model, len(order.records), slice_rows(order.model)
        if order.references is not None and len(order.references) != count:
            problem = f"there are {len(order.references)} references for {count} records"
            raise invalid_request("references", problem)
        if count <= size and order.claim is None:
            shared = await self._share_a_batch(order)
            return Decided(model, count, [partial(Slice, *shared)])

        values, cases = await _encode_in_slices(order, size)
        slices: list[Callable[[], Slice]] = []
        first = 0
        while first < count:
            await asyncio.sleep(0)
            rows, claim = slice(first, first + size), order.claim
            own = None if claim is None else Claim(claim.key, claim.body, first)
            shadow_records = self._for_shadow(order, range(count)[rows])
            batch = await self._decide_once(model, values[rows], cases[rows], shadow_records, own)
            slices.append(set_aside(model, batch, count))
            first += len(batch.ids)  # An earlier copy may have been sliced otherwise.
        return Decided(model, count, slices)

    def _for_shadow(self, order: Order, rows: range) -> list[Record]:
        records = order.shadow_records or order.records
        return [records[row] for row in rows] if self._shadow else []

    async def _share_a_batch(self, order: Order) -> Slice:
        model, all_rows = order.model, range(len(order.records))
        values, cases = _encode(order, all_rows)
        if model not in self._open:
            self._open[model] = _OpenBatch(
                [], [], [], asyncio.create_task(self._close_batch(model))
            )
        batch = self._open[model]
        rows = slice(len(batch.cases), len(batch.cases) + len(cases))
        batch.values.append(values)
        batch.cases.extend(cases)
        batch.shadow_records.extend(self._for_shadow(order, all_rows))
        return Slice(await batch.decided, rows)

    async def _close_batch(self, model: Model) -> ScoredBatch:
        batch = self._open.pop(model)
        values = np.concatenate(batch.values)
        return await self._decide_once(model, values, batch.cases, batch.shadow_records, None)

    async def _decide_once(
        self,
        model: Model,
        values: Floats,
        cases: list[Case],
        shadow_records: list[Record],
        claim: Claim | None,
    ) -> ScoredBatch:
        """Where the claim is already taken, what was just scored gives way to what was logged."""
        scored = ScoredBatch(model.explain_encoded(values), new_ids(len(cases)), cases)
        log = self._log
        while log and not await log.append(model.file, make_entries(model, scored), claim):
            assert claim, "only a claim can be taken already"
            if recalled := await log.recall(claim):
                if (recalled.file.id, recalled.model_name) != (model.id, model.name):
                    raise DecidedByAnotherModel
                return logged_batch(model, recalled)
        self._monitor.observe(model, scored.explanation)
        if self._shadow:
            self._shadow.offer(model, scored, shadow_records)
        return scored


async def _encode_in_slices(order: Order, size: int) -> tuple[Floats, list[Case]]:
    count = len(order.records)
    values, cases = np.empty((count, len(order.model.encoder.names))), []
    for first in range(0, count, size):
        if first:
            await asyncio.sleep(0)
        values[first : first + size], own = _encode(order, range(first, min(first + size, count)))
        cases += own
    return values, cases


def _encode(order: Order, rows: range) -> tuple[Floats, list[Case]]:
    encoder, references, cases = order.model.encoder, order.references, []
    for row in rows:
        record = order.records[row]
        fields = encoder.fields(record)
        cells = [record[each] if isinstance(each, str) else each for each in fields]
        cases.append(Case(order.caller, references[row] if references else None, cells, fields))
    try:
        return encoder.encode_cells([case.received for case in cases]), cases
    except InputError as error:
        raise InputError(
            [replace(each, row=rows[each.row or 0]) for each in error.problems]
        ) from None
