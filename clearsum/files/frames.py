"""Frames that come from files: what their messages add, and how several become one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.arrays import Bools
from clearsum.cells.frame import Frame, NumberStyle, is_number
from clearsum.cells.text import NameMatcher
from clearsum.errors import ClearsumError, InputError, Message, Option, Problem, quote
from clearsum.threads import map_on_threads


@dataclass(frozen=True)
class FileFrame(Frame):
    """Its messages name a folder's file, and a line that may be the true header."""

    # By line, the cells of the first rows that could be names.
    other_headers: dict[int, list[str]] = field(default_factory=dict)
    # A folder's files, each under the id of its first row.
    files: dict[int, Path] = field(default_factory=dict)

    def find(self, names: Sequence[str], unique: bool = True) -> list[str]:
        try:
            return super().find(names, unique)
        except InputError as error:
            problems = [self._located(each) for each in error.problems]
            for line, cells in self.other_headers.items():
                if all(NameMatcher(cells).candidates(each.column) for each in problems):
                    raise InputError(problems, header_advice(line)) from None
            raise InputError(problems, error.advice) from None

    def problems(self, bad: Bools, name: str, cause: Callable[[Any], str]) -> list[Problem]:
        return [self._located(each) for each in super().problems(bad, name, cause)]

    def _located(self, problem: Problem) -> Problem:
        if problem.row == 0 and problem.line in self.other_headers:
            advice = header_advice(problem.line)
            problem = replace(problem, cause=Message(problem.cause, ". ", advice))
        if not self.files or (problem.row is None and len(self.files) > 1):
            return problem
        first = max(each for each in self.files if each <= (problem.row or 0))
        row = None if problem.row is None else problem.row - first
        return replace(problem, row=row, cause=Message(problem.cause, f" (in {self.files[first]})"))


def header_advice(line: int) -> Message:
    return Message(f"If line {line} names the columns, pass ", Option("header-row", str(line)))


def join_frames(frames: list[FileFrame], threads: int = 1) -> FileFrame:
    """Join the parts of one file, or of a folder's files, whose columns may differ in order."""
    frames = [each for each in frames if len(each)] or frames[:1]
    first, style = frames[0], _common_style([each.style for each in frames], frames[0].names)
    by_column = zip(*(_columns_like(first, each) for each in frames), strict=True)
    starts = [0, *accumulate(map(len, frames))]
    files: dict[Path, int] = {}
    for frame, start in zip(frames, starts, strict=False):
        for path in frame.files.values():
            files.setdefault(path, start)
    lines = [each.lines for each in frames if each.lines is not None]
    named = zip(first.names, by_column, strict=True)
    return replace(
        first,
        columns=list(map_on_threads(lambda each: _join(*each, style), named, threads)),
        row_ids=np.arange(starts[-1]),
        lines=np.concatenate(lines) if len(lines) == len(frames) else None,
        style=style,
        files={start: path for path, start in files.items()},
    )


def _columns_like(first: FileFrame, frame: FileFrame) -> list[pa.Array]:
    if frame.names == first.names:
        return frame.columns
    first.find(frame.names)  # Neither may lack a column of the other.
    return [frame.column(name) for name in frame.find(first.names)]


def _common_style(styles: list[NumberStyle], names: list[str]) -> NumberStyle:
    """Where files differ in their decimal mark, nothing shows what 1,234 means."""
    if len({each.decimal for each in styles}) > 1:
        return replace(styles[0], decimal=",", doubtful=frozenset(names))
    return replace(styles[0], doubtful=frozenset().union(*(each.doubtful for each in styles)))


def _join(name: str, chunks: Sequence[pa.Array], style: NumberStyle) -> pa.Array:
    """Differing types are widened, or else become the text that a CSV file would hold."""
    kinds = {each.type for each in chunks if each.null_count < len(each)} or {chunks[0].type}
    # Widened, a float32 of 0.1 would not be the 0.1 of the other files.
    if len(kinds) == 1 or pa.float32() not in kinds:
        with suppress(pa.ArrowException):
            schemas = [pa.schema({name: kind}) for kind in kinds]
            (kind,) = pa.unify_schemas(schemas, promote_options="permissive").types
            return pa.concat_arrays([_cast(each, kind) for each in chunks])
    try:
        return pa.concat_arrays([_as_text(each, style) for each in chunks])
    except pa.ArrowException as error:
        found = " and ".join(sorted(map(str, kinds)))
        raise ClearsumError(f"its files hold {found} in the column {quote(name)}") from error


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    return pa.nulls(len(column), kind) if column.null_count == len(column) else column.cast(kind)


def _as_text(column: pa.Array, style: NumberStyle) -> pa.Array:
    text = _cast(column, pa.large_string())
    return pc.replace_substring(text, ".", style.decimal) if is_number(column) else text
