"""Find an export's rows for which one of a model's inputs was never logged.

Their cells are empty, and would pass for missing values.
"""

import json
import re
from collections.abc import Sequence

import numpy as np

from clearsum.arrays import Bools
from clearsum.cells.frame import Frame
from clearsum.cells.levels import distinct_cells
from clearsum.core.log_columns import DECISION_UNREAD
from clearsum.errors import quote

NAMES_SHOWN = 3
_JSON_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"')


def notes_on_unread(frame: Frame, inputs: Sequence[str]) -> list[str]:
    """For work that keeps every row. The words are the same for each part of a file."""
    if not _find_unread(frame, inputs)[1]:
        return []
    return [
        "some decisions were logged without one of the model's inputs, whose empty cells were "
        f"taken for missing values; the column {quote(DECISION_UNREAD)} says which"
    ]


def _find_unread(frame: Frame, inputs: Sequence[str]) -> tuple[Bools, list[str]]:
    """Return the rows that lack an input, and the inputs that any row lacks."""
    if DECISION_UNREAD not in frame.names:
        return np.zeros(len(frame), bool), []
    cells, places = distinct_cells(frame, DECISION_UNREAD)
    wanted = {json.dumps(name, ensure_ascii=False): name for name in frame.find(inputs)}
    lacks = [
        [wanted[each] for each in _JSON_TEXT.findall(str(cell)) if each in wanted] for cell in cells
    ]
    names = [name for place in np.unique(places) for name in lacks[place]]
    return np.array(list(map(bool, lacks)), bool)[places], names


class UnreadRows:
    """Counts what it leaves out of any number of frames, for one note."""

    def __init__(self) -> None:
        self._rows = 0
        self._names: dict[str, None] = {}

    def leave_out(self, frame: Frame, inputs: Sequence[str]) -> Frame:
        lacks_any, names = _find_unread(frame, inputs)
        self._rows += int(lacks_any.sum())
        self._names |= dict.fromkeys(names)
        return frame.filter(~lacks_any) if names else frame

    def notes(self) -> list[str]:
        if not self._rows:
            return []
        names = list(map(quote, self._names))
        if len(names) > NAMES_SHOWN:
            names[NAMES_SHOWN:] = ["other inputs"]
        lacking = " or ".join(names)
        return [f"left out {self._rows:,} of the decisions, which were logged without {lacking}"]
