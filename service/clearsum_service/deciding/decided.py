"""A request's decisions, from when they are logged until its reply has been sent."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from clearsum.explanation import Explanation
from clearsum.model import Model

from ..decision import ScoredBatch

# A slice holds about this many contributions: some milliseconds of work.
SLICE_TERMS, FEWEST_SLICE_ROWS, MOST_SLICE_ROWS = 5000, 16, 200
# Past this, a request keeps only its inputs, and is scored again as its reply is written. A row
# has the same bits in any batch, so the reply is still what was logged.
MOST_KEPT_BYTES = 2**27
# Upper estimates: a row's id, reference and reasons; one flag; one number as objects and as text.
ROW_BYTES, FLAG_BYTES, WRITTEN_NUMBER_BYTES, FLOAT_BYTES = 2500, 250, 200, 8
# What the caller is told beside the breakdown. These are small, and may have come from the log.
ANSWERS = ("prediction", "probability", "score", "points", "reasons")


class Slice(NamedTuple):
    """Some rows of a batch, which other requests may share."""

    batch: ScoredBatch
    rows: slice


@dataclass(frozen=True)
class Decided:
    """Each of `slices` makes its slice when called, so that only one need be in memory."""

    model: Model
    count: int
    slices: list[Callable[[], Slice]]

    def write(self, as_bytes: Callable[[Slice], bytes], separator: bytes = b"") -> Iterable[bytes]:
        """Return a list for one slice. Several are written anew each time that they are read."""
        if len(self.slices) == 1:
            return [as_bytes(self.slices[0]())]
        return _Written(self.slices, as_bytes, separator)


@dataclass(frozen=True)
class _Written:
    slices: list[Callable[[], Slice]]
    as_bytes: Callable[[Slice], bytes]
    separator: bytes

    def __iter__(self) -> Iterator[bytes]:
        for place, make in enumerate(self.slices):
            yield (self.separator if place else b"") + self.as_bytes(make())


def slice_rows(model: Model) -> int:
    metadata = model.metadata
    rows = SLICE_TERMS // (len(metadata.components) * metadata.outputs)
    return min(max(rows, FEWEST_SLICE_ROWS), MOST_SLICE_ROWS)


def bytes_needed(model: Model, count: int) -> int:
    """Return the most memory that so many decisions take, apart from their request's body."""
    row_bytes = _explanation_bytes(model)
    if count * row_bytes > MOST_KEPT_BYTES:
        row_bytes = ROW_BYTES + FLOAT_BYTES * len(model.encoder.names)
    written_bytes = ROW_BYTES + WRITTEN_NUMBER_BYTES * _numbers(model)
    return count * row_bytes + min(count, slice_rows(model)) * written_bytes


def set_aside(model: Model, batch: ScoredBatch, count: int) -> Callable[[], Slice]:
    """Keep only what the reply needs of one batch, in a request of `count` decisions."""
    ids, cases = batch.ids, [case._replace(received=[], fields=()) for case in batch.cases]
    known = {field: batch.column(field) for field in ANSWERS}
    explanation = batch.explanation

    def make(explain: Callable[[], Explanation]) -> Slice:
        return Slice(ScoredBatch(explain(), ids, cases, known), slice(None))

    if count * _explanation_bytes(model) > MOST_KEPT_BYTES:
        return partial(make, partial(model.explain_encoded, explanation.inputs))
    return partial(make, lambda: explanation)


def _explanation_bytes(model: Model) -> int:
    return ROW_BYTES + FLAG_BYTES * len(model.encoder.names) + FLOAT_BYTES * _numbers(model)


def _numbers(model: Model) -> int:
    """A row's contributions and attributions."""
    metadata = model.metadata
    return (len(metadata.components) + len(metadata.features)) * metadata.outputs
