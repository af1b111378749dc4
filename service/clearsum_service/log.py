"""`clearsum audit outcomes` and `clearsum audit export`, for Python."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from clearsum.cells.frame import as_frame
from clearsum.errors import ClearsumError, quote
from clearsum.files.parts import FileOptions
from clearsum.files.reading import read_frames

from .audit.export import export_to
from .audit.flat import Exported
from .audit.outcomes.frames import record_frames
from .audit.outcomes.intake import OutcomeReport, Several
from .audit.reader import LogReader, Selection, read_time
from .audit.stores.store import Store, open_store

__all__ = ["export", "record_outcomes"]

Location = str | os.PathLike[str]


def record_outcomes(
    data: Any, audit: Location | None = None, *, several: Several = "skip", withdraw: bool = False
) -> OutcomeReport:
    """Attach what happened to logged decisions, and return what `--json` prints.

    Parameters
    ----------
    data : frame or path
        A column `decision_id` or `reference`, and one named `outcome` or as the model's target.
    audit : folder or URL, optional
        The log. By default `$CLEARSUM_AUDIT`, or the folder `audit`.
    several : {"skip", "latest", "all"}
        Which decisions get the outcome, where a reference matches several.
    withdraw : bool
        Take back the outcomes of the decisions that `data` names.

    Examples
    --------
    >>> record_outcomes({"reference": ["A-17"], "outcome": ["repaid"]}).recorded
    1
    """
    if several not in get_args(Several):
        raise ClearsumError(f"several must be skip, latest or all, not {quote(several)}")
    is_file = isinstance(data, str | os.PathLike)
    frames = read_frames(Path(data), FileOptions()) if is_file else [as_frame(data)]
    return record_frames(_store(audit), frames, several, withdraw)


def export(
    path: Location,
    audit: Location | None = None,
    *,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    reference: str | int | None = None,
    model: str | None = None,
) -> Exported:
    """Write decisions with their outcomes and shadow results, and return their counts.

    Parameters
    ----------
    path : path
        Ends in .csv or .parquet for a flat table, or in .jsonl for whole decisions.
    audit : folder or URL, optional
        The log. By default `$CLEARSUM_AUDIT`, or the folder `audit`.
    since, until : datetime or ISO 8601 text, optional
        In UTC unless they have an offset. `until` is not included.
    reference, model : optional
        Only the decisions with this reference, or by the model whose id starts like this.

    Examples
    --------
    >>> export("2026.parquet", since="2026-01-01", until="2027-01-01").decisions
    """
    with LogReader(_store(audit)) as reader:
        selection = Selection(
            reference=None if reference is None else str(reference),
            since=_moment(since),
            until=_moment(until),
            model=None if model is None else reader.full_model_id(model),
        )
        return export_to(Path(path), reader, selection)


def _store(audit: Location | None) -> Store:
    return open_store(os.fspath(audit or os.environ.get("CLEARSUM_AUDIT") or "audit"))


def _moment(given: datetime | str | None) -> datetime | None:
    try:
        return None if given is None else read_time(str(given))
    except ValueError:
        raise ClearsumError(f"expected a time such as 2026-01-31, not {quote(given)}") from None
