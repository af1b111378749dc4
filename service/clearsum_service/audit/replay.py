"""Score logged decisions again, from their inputs as received, and compare."""

import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np

from clearsum.model import Model
from clearsum.scoring.session import Device

from .chain import LogRow
from .payload import FLOAT, numbers_of, software, unpack
from .reader import LogReader, MissingModelError, Selection

# More would outlive the young garbage collections, and set off full ones.
ROWS_AT_ONCE = 500
# As a share of the largest term, for a decision from another runtime version or provider.
TOLERANCE = 1e-12


@dataclass
class Tally:
    exact: int = 0
    close: int = 0
    purged: int = 0
    different: int = 0


def replay(
    reader: LogReader, selection: Selection, device: Device, report: Callable[[str], None]
) -> Tally:
    @cache
    def load(model: str) -> Model:
        return Model(reader.model_file(model), model, device)

    tally = Tally()

    def differs(row: LogRow, how: str) -> None:
        tally.different += 1
        report(f"{uuid.UUID(bytes=row.id)}: {how}")

    def check(rows: list[LogRow]) -> None:
        try:
            _compare(load(rows[0].model), rows, tally, differs)
        except MissingModelError as error:
            for row in rows:
                differs(row, str(error))
        except (ValueError, TypeError):
            if len(rows) == 1:
                differs(rows[0], "the record is damaged, or its inputs are now refused")
            else:  # Find the bad ones by halving.
                check(rows[: len(rows) // 2])
                check(rows[len(rows) // 2 :])

    decisions = reader.decisions(selection)
    while chunk := list(islice(decisions, ROWS_AT_ONCE)):
        by_model = defaultdict(list)
        for row in chunk:
            if row.payload is None:
                tally.purged += 1
            else:
                by_model[row.model].append(row)
        for rows in by_model.values():
            check(rows)
    return tally


def _compare(
    model: Model, rows: list[LogRow], tally: Tally, differs: Callable[[LogRow, str], None]
) -> None:
    details, raw = zip(*(unpack(row.payload or b"") for row in rows), strict=True)
    explanation = model.explain_encoded(
        model.encoder.encode_cells([each.received for each in details])
    )
    now = numbers_of(explanation)
    then = np.frombuffer(b"".join(raw), FLOAT).reshape(now.shape)

    runtime = list(software(model.session.provider)[1:])
    must_be_exact = np.array([each.software[1:] == runtime for each in details])
    same_bits = now.view(np.int64) == then.view(np.int64)
    inputs = explanation.inputs.shape[1]
    gaps = np.abs(now - then)[:, inputs:].max(axis=1)
    largest = np.maximum(np.abs(now[:, inputs:]).max(axis=1), np.abs(explanation.intercept).max())
    same_inputs = (same_bits | (np.isnan(now) & np.isnan(then)))[:, :inputs].all(axis=1)
    same_results = np.where(
        must_be_exact, same_bits[:, inputs:].all(axis=1), gaps <= TOLERANCE * largest
    )
    same_label = [
        not model.labels or each.prediction == label
        for each, label in zip(details, explanation.prediction.tolist(), strict=True)
    ]

    agrees = same_inputs & same_results & same_label
    tally.exact += int((agrees & must_be_exact).sum())
    tally.close += int((agrees & ~must_be_exact).sum())
    for place in np.flatnonzero(~agrees).tolist():
        if not same_inputs[place]:
            differs(rows[place], "its inputs are now interpreted differently")
        elif not same_results[place]:
            differs(rows[place], f"its score or contributions differ, by up to {gaps[place]:.3g}")
        else:
            differs(rows[place], "its prediction differs")
