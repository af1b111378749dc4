"""A request's decisions, from when they are logged until its reply has been sent."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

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


@dataclass(slots=True)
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


class _Sizes(NamedTuple):
    """For one model: the rows of a slice, and a row's bytes in each of its forms."""

    slice_rows: int
    inputs: int
    explanation: int
    written: int


# Every request asks for these, and they must not keep a model that is no longer served.
_SIZES: WeakKeyDictionary[Model, _Sizes] = WeakKeyDictionary()


def _sizes_of(model: Model) -> _Sizes:
    if (sizes := _SIZES.get(model)) is None:
        metadata, inputs = model.metadata, len(model.encoder.names)
        rows = SLICE_TERMS // (len(metadata.components) * metadata.outputs)
        numbers = (len(metadata.components) + len(metadata.features)) * metadata.outputs
        sizes = _SIZES[model] = _Sizes(
            slice_rows=min(max(rows, FEWEST_SLICE_ROWS), MOST_SLICE_ROWS),
            inputs=ROW_BYTES + FLOAT_BYTES * inputs,
            explanation=ROW_BYTES + FLAG_BYTES * inputs + FLOAT_BYTES * numbers,
            written=ROW_BYTES + WRITTEN_NUMBER_BYTES * numbers,
        )
    return sizes


def slice_rows(model: Model) -> int:
    return _sizes_of(model).slice_rows


def bytes_needed(model: Model, count: int) -> int:
    """Return the most memory that so many decisions take, apart from their request's body."""
    sizes = _sizes_of(model)
    kept = sizes.inputs if count * sizes.explanation > MOST_KEPT_BYTES else sizes.explanation
    return count * kept + min(count, sizes.slice_rows) * sizes.written


def set_aside(model: Model, batch: ScoredBatch, count: int) -> Callable[[], Slice]:
    """Keep only what the reply needs of one batch, in a request of `count` decisions."""
    ids, cases = batch.ids, [case._replace(received=[], fields=()) for case in batch.cases]
    known = {field: batch.column(field) for field in ANSWERS}
    explanation = batch.explanation

    def make(explain: Callable[[], Explanation]) -> Slice:
        return Slice(ScoredBatch(explain(), ids, cases, known), slice(None))

    if count * _sizes_of(model).explanation > MOST_KEPT_BYTES:
        return partial(make, partial(model.explain_encoded, explanation.inputs))
    return partial(make, lambda: explanation)
