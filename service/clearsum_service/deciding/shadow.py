"""Score logged decisions' records with a challenger, which no caller sees or waits for.

A request's only part is to copy its records into a queue, or to shed them if that is full. A thread
of its own reads, scores and logs them, and rests in between, so that requests keep their pace.
"""

import logging
import pickle
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from clearsum.model import Model

from ..audit.shadows import ShadowWriter
from ..audit.stores.database import LogError
from ..deadlines import FINISH_SHADOW_SECONDS
from ..decision import ScoredBatch
from ..monitoring import instruments
from .catalogue import Catalogue
from .challenge import Verdict, challenge

MOST_WAITING_BYTES = 2**24
# Pickled records can take 40 times the room as objects, so a round is far smaller than the queue.
ROUND_BYTES, ROUND_ROWS = 2**21, 2000
# What a parcel weighs beside its records, and what each of its decisions does.
PARCEL_BYTES, DECISION_BYTES = 600, 150
# A round costs about as much for one record as for a hundred, so records are saved up.
# Saving more would make rounds long enough to show in the slowest replies.
GATHER_SECONDS = 0.1
# With this much rest for each second of work, the thread takes at most a quarter of a core.
REST_FOR_WORK = 3

logger = logging.getLogger("bentoml.clearsum")


class _Parcel(NamedTuple):
    """`records` is pickled, so that its size is known and it holds on to nothing of a request's."""

    challenger: Model
    ids: list[UUID]
    records: bytes
    predictions: list[Any]

    @property
    def size(self) -> int:
        return PARCEL_BYTES + DECISION_BYTES * len(self.ids) + len(self.records)


class Shadow:
    def __init__(self, catalogue: Catalogue, log_location: str) -> None:
        self._catalogue, self._writer = catalogue, ShadowWriter(log_location)
        self._waiting: deque[_Parcel] = deque()
        self._waiting_bytes, self._lock = 0, threading.Lock()
        self._is_failing = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="shadow", daemon=True)
        self._thread.start()

    def offer(self, model: Model, batch: ScoredBatch, records: Sequence[Mapping[str, Any]]) -> None:
        """Take decisions that have just been logged. This neither waits nor raises."""
        if (challenger := self._catalogue.challenger_of(model)) is None:
            return
        try:
            predictions = batch.explanation.prediction.tolist()
            parcel = _Parcel(challenger, batch.ids, pickle.dumps(records), predictions)
        except Exception as error:
            self._fail(len(batch.ids), error)
            return
        with self._lock:
            if parcel.size <= min(ROUND_BYTES, MOST_WAITING_BYTES - self._waiting_bytes):
                self._waiting.append(parcel)
                self._waiting_bytes += parcel.size
                return
        instruments.SHADOW_SHED.inc(len(batch.ids))

    def close(self) -> None:
        """Finish what is waiting if that is quick, and shed the rest."""
        self._closing.set()
        self._thread.join(FINISH_SHADOW_SECONDS)
        with self._lock:
            left = sum(len(each.ids) for each in self._waiting)
            self._waiting.clear()
        if left:
            instruments.SHADOW_SHED.inc(left)
            logger.warning("the shadow shed %d records, since the worker is stopping", left)
        self._thread.join(FINISH_SHADOW_SECONDS / 2)  # For the round in hand.

    def _run(self) -> None:
        pause = GATHER_SECONDS
        while not self._closing.wait(pause) or self._waiting:
            started = time.thread_time()
            parcels, is_behind = self._take_round()
            try:
                self._settle(parcels)
            except Exception as error:  # The thread must outlive any fault.
                self._fail(sum(len(each.ids) for each in parcels), error)
            rest = REST_FOR_WORK * (time.thread_time() - started)
            pause = rest if is_behind else max(rest, GATHER_SECONDS)
        self._writer.close()

    def _take_round(self) -> tuple[list[_Parcel], bool]:
        """Return the oldest parcels, all for one challenger, and whether any are left waiting."""
        parcels: list[_Parcel] = []
        rows = size = 0
        with self._lock:
            waiting = self._waiting
            while waiting and rows < ROUND_ROWS and size + waiting[0].size <= ROUND_BYTES:
                if parcels and waiting[0].challenger is not parcels[0].challenger:
                    break
                parcels.append(parcel := waiting.popleft())
                rows, size = rows + len(parcel.ids), size + parcel.size
            self._waiting_bytes -= size
            return parcels, bool(waiting)

    def _settle(self, parcels: list[_Parcel]) -> None:
        if not parcels:
            return
        challenger = parcels[0].challenger
        verdicts = challenge(
            challenger,
            [own for each in parcels for own in each.ids],
            [record for each in parcels for record in pickle.loads(each.records)],
            [prediction for each in parcels for prediction in each.predictions],
        )
        self._writer.write(challenger.file, challenger.name, [each.result for each in verdicts])
        _count(verdicts)
        if self._is_failing:
            self._is_failing = False
            logger.warning("the shadow works again")

    def _fail(self, count: int, error: Exception) -> None:
        instruments.SHADOW_FAILED.inc(count)
        # Any other error's message could quote an input.
        cause = str(error) if isinstance(error, LogError) else f"it met {type(error).__name__}"
        if not self._is_failing:
            self._is_failing = True
            logger.error("the shadow's results are being lost: %s", cause)


def _count(verdicts: list[Verdict]) -> None:
    unreadable = [each.unreadable for each in verdicts if each.unreadable]
    for feature, count in Counter(name for each in unreadable for name in each).items():
        instruments.SHADOW_UNREADABLE.labels(feature).inc(count)
    instruments.SHADOW_FAILED.inc(len(unreadable))
    instruments.SHADOW_AGREEMENTS.inc(sum(each.agrees for each in verdicts))
    instruments.SHADOW_SCORED.inc(len(verdicts) - len(unreadable))
