"""Read and score the rows that models are judged on, a part at a time.

Only a few numbers for each row stay in memory, as exact ranks need them all. The inputs of a large
file wait on disk.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from tempfile import SpooledTemporaryFile

import numpy as np
import pyarrow as pa

from clearsum.arrays import Bools, Floats, Ints
from clearsum.caching import cached_property
from clearsum.cells.frame import Frame
from clearsum.cells.text import NameMatcher
from clearsum.core.features import UNSEEN_CODE, CategoricalFeature
from clearsum.core.log_columns import DECISION_PREDICTION, DECISION_TIME, log_columns
from clearsum.errors import ClearsumError, InputError, Problem, quote
from clearsum.explanation import Explanation
from clearsum.files.frames import FileFrame, join_frames
from clearsum.format.metadata import Metadata
from clearsum.model import Model
from clearsum.review.outcomes import missing_targets, read_outcomes, read_weights
from clearsum.scoring.unread import UnreadRows

CONTRIBUTIONS_AT_ONCE = 2**18
BYTES_IN_MEMORY = 2**22
# These stand beside the features wherever a score is split.
INTERCEPT, OFFSET = "(intercept)", "(offset)"


class Spool:
    """Rows of numbers in a temporary file, which can be read back by part or by column."""

    def __init__(self, width: int) -> None:
        self._file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115  `close` ends it.
        self._width = width
        self._spans: list[slice] = []

    def add(self, rows: Floats) -> None:
        first = self._spans[-1].stop if self._spans else 0
        self._spans.append(slice(first, first + len(rows)))
        self._file.write(rows.tobytes("F"))

    def close(self) -> None:
        self._file.close()

    def parts(self) -> Iterator[tuple[slice, Floats]]:
        for span in self._spans:
            yield span, self._read(span, 0, self._width).T

    def column(self, place: int) -> Floats:
        column = np.empty(self._spans[-1].stop)
        for span in self._spans:
            column[span] = self._read(span, place, 1)[0]
        return column

    def _read(self, span: slice, first: int, count: int) -> Floats:
        rows, size = span.stop - span.start, np.dtype(np.float64).itemsize
        self._file.seek((span.start * self._width + first * rows) * size)
        return np.frombuffer(self._file.read(count * rows * size)).reshape(count, rows)


@dataclass(frozen=True)
class Scored:
    """One model's results. `scores` is [rows, outputs], with the whole offset.

    `rates` is the score without any exposure, which is what ranks risks. It is worked out apart,
    since taking the exposure back off would break ties in the last bit.
    """

    model: Model
    inputs: Spool
    scores: Floats
    rates: Floats
    exposures: Floats

    @classmethod
    def of(cls, model: Model, inputs: Spool) -> "Scored":
        metadata = model.metadata

        def score(part: Floats) -> Floats:
            return model.explain_encoded(part, contributions=False).score.reshape(len(part), -1)

        scores = np.concatenate([score(part) for _, part in inputs.parts()])
        if not any(each.kind == "exposure" for each in metadata.offsets):
            return cls(model, inputs, scores, scores, np.broadcast_to(1.0, len(scores)))
        place = len(metadata.features)
        is_exposure = np.arange(len(model.encoder.names)) == place
        rates = [score(np.where(is_exposure, 1.0, part)) for _, part in inputs.parts()]
        return cls(model, inputs, scores, np.concatenate(rates), inputs.column(place))

    @property
    def metadata(self) -> Metadata:
        return self.model.metadata

    @property
    def classes(self) -> Ints:
        """Each row's predicted class, as its place in the labels."""
        if self.metadata.task == "multiclass":
            return np.asarray(self.scores.argmax(axis=1), np.int64)
        return (self.scores[:, 0] > self.metadata.policy.cutoff_score).astype(np.int64)

    def explanations(self) -> Iterator[tuple[slice, Explanation]]:
        for span, part in self.inputs.parts():
            yield span, self.model.explain_encoded(part)


@dataclass(frozen=True)
class Observed:
    """What the data says of each row. `target` is NaN where there is no outcome.

    `frame` has the other columns that were asked for, and those of an export of the log.
    """

    target: Floats
    weights: Floats
    frame: Frame
    has_target_column: bool

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def known(self) -> Bools:
        return ~np.isnan(self.target)


@contextmanager
def score_rows(
    models: Sequence[Model],
    frames: Iterable[Frame],
    columns: Sequence[str],
    notes: list[str],
    needs_target: bool = False,
) -> Iterator[tuple[Observed, list[Scored]]]:
    """The target and the weights are read as the last of the `models` reads them."""
    widest = max(len(each.metadata.components) * each.metadata.outputs for each in models)
    rows_at_once, parts = max(CONTRIBUTIONS_AT_ONCE // widest, 1), []
    with ExitStack() as stack:
        stores = [stack.enter_context(closing(Spool(len(each.encoder.names)))) for each in models]
        unread = UnreadRows()
        for whole in frames:
            needed = [name for each in models for name in each.encoder.names]
            _find_all(whole, [*needed, *[models[-1].metadata.target] * needs_target, *columns])
            frame = whole
            for model in models:
                frame = unread.leave_out(frame, model.encoder.names)
            frame, part = _observe(frame, models[-1].metadata, columns, notes)
            parts.append(part)
            for model, store in zip(models, stores, strict=True):
                inputs = model.encode(frame)
                for first in range(0, len(inputs), rows_at_once):
                    store.add(inputs[first : first + rows_at_once])
        notes += unread.notes()
        if not sum(map(len, parts)):
            raise ClearsumError("; ".join(["the data has no rows", *notes]))
        observed = _joined(parts)
        del parts
        pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow has freed.
        pairs = list(zip(models, stores, strict=True))
        notes += dict.fromkeys(note for each in pairs for note in _notes_on_inputs(*each))
        yield observed, [Scored.of(*each) for each in pairs]


def _notes_on_inputs(model: Model, inputs: Spool) -> Iterator[str]:
    """A misspelled level or a lost column lowers the figures, and nothing else would show why."""
    for place, feature in enumerate(model.metadata.features):
        column, name = inputs.column(place), quote(feature.name)
        if isinstance(feature, CategoricalFeature) and (unseen := (column == UNSEEN_CODE).sum()):
            yield f"{name} has a level that training never saw in {unseen:,} of the rows"
        missing = np.isnan(column).sum()
        if missing and not feature.missing_seen:
            yield f"{name} is missing in {missing:,} of the rows, and never was in training"
        elif missing == len(column):
            yield f"{name} is missing in every row"


def _find_all(frame: Frame, names: Sequence[str]) -> None:
    """Name every absent column in one error. Two models may spell one column differently."""
    problems: list[Problem] = []
    for name in dict.fromkeys(names):
        try:
            frame.find([name])
        except InputError as error:
            problems += error.problems
            advice = error.advice
    if problems:
        raise InputError(problems, advice)


def _observe(
    frame: Frame, metadata: Metadata, columns: Sequence[str], notes: list[str]
) -> tuple[Frame, Observed]:
    """Also return the frame without the rows that weigh nothing."""

    def note(text: str) -> None:
        notes.extend([text] * (text not in notes))

    names, weights = NameMatcher(frame.names), np.ones(len(frame))
    if (weight := metadata.training.options.get("weight")) and names.candidates(weight):
        weights = read_weights(frame, weight)
    elif weight:
        note(f"the data has no column {quote(weight)}, so all rows weigh the same")
    if not weights.all():
        note("rows with a weight of 0 are left out")
        frame, weights = frame.filter(weights > 0), weights[weights > 0]

    target = np.full(len(frame), np.nan)
    if has_target := bool(names.candidates(metadata.target)):
        known = ~missing_targets(frame, frame.find([metadata.target])[0], metadata.labels)[0]
        target[known] = read_outcomes(
            frame.filter(known), metadata.target, metadata.task, metadata.labels
        )
    of_log = [
        each for each in log_columns(frame.names) if each in (DECISION_TIME, DECISION_PREDICTION)
    ]
    kept = list(dict.fromkeys([*frame.find(columns), *of_log]))
    narrow = replace(frame, names=kept, columns=list(map(frame.column, kept)))
    return frame, Observed(target, weights, narrow, has_target)


def _joined(parts: list[Observed]) -> Observed:
    files = [each.frame for each in parts if isinstance(each.frame, FileFrame)]
    return Observed(
        np.concatenate([each.target for each in parts]),
        np.concatenate([each.weights for each in parts]),
        join_frames(files) if files else parts[0].frame,
        any(each.has_target_column for each in parts),
    )
