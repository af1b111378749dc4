"""Score a file part by part. A local run and a cluster's workers share this."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from clearsum.arrays import Floats
from clearsum.cells.frame import Frame
from clearsum.core.log_columns import DECISION_UNREAD
from clearsum.errors import ClearsumError, InputError, Message, quote
from clearsum.files.frames import FileFrame
from clearsum.files.parts import PART_BYTES, TYPED_CELLS, FileOptions, Part
from clearsum.files.reading import read_parts
from clearsum.files.writing import as_records
from clearsum.model import Model
from clearsum.recourse.finder import Recourse
from clearsum.recourse.search import MOST_OPTIONS
from clearsum.scoring.unread import notes_on_unread

REJECTS = pa.schema(
    {
        "file": pa.string(),
        "row": pa.int64(),
        "line": pa.int64(),
        "cause": pa.string(),
        "record": pa.string(),
    }
)
# What a part's results may take at worst. They seldom come near it, since few cells are flagged.
RESULT_BYTES = 2 * PART_BYTES
# Beside its column's name: the text of a flag, and that of a rejected cell with its cause.
FLAG_BYTES, REJECTED_CELL_BYTES = 42, 64
# JSON may write one byte as six, as in \u0001.
LONGEST_ESCAPE = 6
# Recourse takes milliseconds for a row, so it has short parts, or a job would show no progress.
RECOURSE_ROWS = 256


@dataclass(frozen=True)
class ScoreOptions:
    """With `rejects`, a bad row goes to the rejects and the job goes on."""

    file: FileOptions = field(default_factory=FileOptions)
    contributions: bool = False
    reasons: bool = False
    keep: tuple[str, ...] = ()
    rejects: bool = False
    recourse: bool = False


@dataclass(frozen=True)
class Scored:
    """Every row of a part is in `results` or in `rejects`."""

    source: Path
    share_read: float
    results: pa.Table
    rejects: pa.Table
    empty_lines: int
    notes: tuple[str, ...]


def score_parts(
    model: Model,
    source: Path,
    options: ScoreOptions,
    threads: int = 1,
    folder: Path | None = None,
    row_group: int | None = None,
) -> Iterator[Scored]:
    """Yield results in order, with only a few parts in memory at a time.

    `folder` is the one that the user named, if the file is one of a folder's.
    """
    most_rows = _most_rows(model, options)
    # A rejected row is written out whole, with the columns that nothing else needs.
    columns = None if options.rejects else [*model.encoder.names, *options.keep, DECISION_UNREAD]
    wholes = read_parts(
        source, options.file, model.metadata.features, folder, row_group, options.rejects, columns
    )
    running: deque[tuple[Part, Future[Scored]]] = deque()

    with ThreadPoolExecutor(threads) as pool:

        def start(part: Part) -> tuple[Part, Future[Scored]]:
            return part, pool.submit(_score, model, source, part, options)

        def finish(part: Part, future: Future[Scored]) -> Iterator[Scored]:
            if not isinstance(future.exception(), _TooManyRejects):
                yield future.result()
                return
            for piece in _cut(part, min(_most_rejects(part.frame), len(part.frame) // 2)):
                yield from finish(*start(piece))

        for whole in wholes:
            for part in _cut(whole, most_rows):
                running.append(start(part))
                if len(running) > threads:
                    yield from finish(*running.popleft())
        while running:
            yield from finish(*running.popleft())


def _most_rows(model: Model, options: ScoreOptions) -> int:
    """Return how many rows to score at once, by what their numbers and their texts will take."""
    metadata, policy = model.metadata, model.metadata.policy
    text_bytes = sum(len(name.encode()) + FLAG_BYTES for name in model.encoder.names)
    text_bytes += _longest(metadata.labels)
    if options.reasons:
        of_codes = (text for each in policy.code_wording.values() for text in each.values())
        text_bytes += policy.reasons * _longest([*policy.wording.values(), *of_codes])
    contributions = len(metadata.components) * metadata.outputs
    most_rows = min(TYPED_CELLS // contributions, RESULT_BYTES // text_bytes) + 1
    return min(most_rows, RECOURSE_ROWS) if options.recourse else most_rows


def _longest(texts: Iterable[object]) -> int:
    return max((len(str(each).encode()) for each in texts), default=0)


def _most_rejects(frame: Frame) -> int:
    """Return how many such rows to reject at once. Each repeats every column's name."""
    cell_bytes = sum(column.nbytes for column in frame.columns) // max(len(frame), 1)
    added_bytes = sum(len(name) + REJECTED_CELL_BYTES for name in frame.names)
    return PART_BYTES // (added_bytes + LONGEST_ESCAPE * cell_bytes) + 1


class _TooManyRejects(Exception):
    """The part must be scored in shorter pieces."""


def _cut(part: Part, most_rows: int) -> Iterator[Part]:
    for first in range(0, max(len(part.frame), 1), most_rows):
        frame = cast(FileFrame, part.frame.slice(first, most_rows))
        yield Part(frame, part.share_read) if first else replace(part, frame=frame)


def _score(model: Model, source: Path, part: Part, options: ScoreOptions) -> Scored:
    frame: Frame = part.frame
    causes: dict[int, str] = {}
    try:
        kept_names = frame.find(options.keep)
        if options.rejects:
            values, causes = _encode_good_rows(model, frame)
        else:
            values = model.encode(frame)
    except InputError as error:
        raise ClearsumError(Message(f"cannot score {source}: ", error.message)) from None

    rejects = [
        {"row": each.row + 1, "line": each.line, "cause": each.cause, "record": each.text}
        for each in part.malformed
    ]
    if causes:
        is_bad = np.isin(frame.row_ids, list(causes))
        rejects += _describe(frame.filter(is_bad), causes)
        frame = frame.filter(~is_bad)
    rejects = [{"file": str(source), **each} for each in rejects]

    explanation = model.explain_encoded(values, by_column=True)
    results = explanation.to_arrow(options.contributions, options.reasons)
    if options.recourse:
        results = _with_recourse(results, model.recourse_encoded(values))
    for place, name in enumerate(kept_names):
        results = results.add_column(place, name, frame.column(name))
    name, uses = Counter(results.column_names).most_common(1)[0]
    if uses > 1:
        raise ClearsumError(f"two columns of the output would be named {quote(name)}")
    in_order = pa.Table.from_pylist(rejects, REJECTS).sort_by("row")
    notes = (*part.notes, *notes_on_unread(frame, model.encoder.names))
    return Scored(source, part.share_read, results, in_order, part.empty_lines, notes)


def _with_recourse(results: pa.Table, answers: list[Recourse]) -> pa.Table:
    columns: dict[str, list[str]] = {"recourse": [each.status for each in answers]}
    for rank in range(MOST_OPTIONS):
        columns[f"recourse:{rank + 1}"] = [
            to_json(each.options[rank].as_dict()).decode() if rank < len(each.options) else ""
            for each in answers
        ]
    for name, texts in columns.items():
        column = pa.field(name, pa.string(), nullable=False)
        results = results.append_column(column, pa.array(texts, pa.string()))
    return results


def _encode_good_rows(model: Model, frame: Frame) -> tuple[Floats, dict[int, str]]:
    """Also return what is wrong with each other row."""
    most_rejects = _most_rejects(frame)
    try:
        return model.encode(replace(frame, most_problems=most_rejects + 1)), {}
    except InputError as error:
        causes = defaultdict(list)
        for problem in error.problems:
            if problem.row is None:  # A bad column spoils every row.
                raise
            causes[problem.row].append(f"column {quote(problem.column)}: {problem.cause}")
    is_bad = np.isin(frame.row_ids, list(causes))
    # Past the first limit, not all problems were listed. The second is for bad rows that are long.
    if len(causes) > min(most_rejects, _most_rejects(frame.filter(is_bad))):
        causes.clear()  # The exception keeps this function's variables alive.
        raise _TooManyRejects
    good = frame.filter(~is_bad)
    return model.encode(good), {row: "; ".join(each) for row, each in causes.items()}


def _describe(frame: Frame, causes: dict[int, str]) -> Iterator[dict[str, object]]:
    records = as_records(frame.names, frame.columns)
    for place, (row, record) in enumerate(zip(frame.row_ids.tolist(), records, strict=True)):
        yield {
            "row": row + 1,
            "line": None if frame.lines is None else int(frame.lines[place]),
            "cause": causes[row],
            "record": to_json(record, inf_nan_mode="strings", bytes_mode="base64").decode(),
        }
