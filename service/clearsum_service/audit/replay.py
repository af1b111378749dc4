"""Score logged decisions again, from their inputs as received, and compare."""

import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from operator import eq
from typing import Any

import numpy as np

from clearsum.explanation import Explanation
from clearsum.model import Model
from clearsum.scoring.session import Device

from .chain import LogRow
from .listing import in_batches
from .payload import FLOAT, Details, answers_of, numbers_of, software, unpack
from .reader import MODELS_AT_ONCE, LogReader, MissingModelError, Selection

# More would outlive the young garbage collections, and set off full ones.
ROWS_AT_ONCE = 500
BYTES_AT_ONCE = 2**23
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
    @lru_cache(MODELS_AT_ONCE)
    def load(model: str) -> Model:
        return Model(reader.model_file(model), model, device, graph_only=True)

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

    for batch in in_batches(reader.listed(selection), ROWS_AT_ONCE, BYTES_AT_ONCE):
        by_model = defaultdict(list)
        for row in map(reader.load, batch):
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
    for place, row in enumerate(rows):
        if not same_inputs[place]:
            differs(row, "its inputs are now interpreted differently")
        elif not same_results[place]:
            differs(row, f"its score or contributions differ, by up to {gaps[place]:.3g}")
        elif changed := _changed_answers(details[place], explanation, place, largest[place]):
            differs(row, f"the score is the same, but not the {' or the '.join(changed)}")
        elif must_be_exact[place]:
            tally.exact += 1
        else:
            tally.close += 1


def _changed_answers(then: Details, now: Explanation, row: int, largest: float) -> list[str]:
    """Name what the caller would now be told differently, though the contributions agree.

    Probabilities, amounts and impacts pass through exp or a matrix product, whose last bits depend
    on the processor, so those always get the tolerance.
    """
    answers, rounding = answers_of(now, row), TOLERANCE * largest

    def is_close(old: Any, new: Any) -> bool:
        return old == new or bool(np.allclose(old, new, rtol=TOLERANCE + rounding, atol=rounding))

    old, new = (
        [reason for reason in each if reason[2] > rounding]
        for each in (then.reasons, answers["reasons"])
    )
    agrees = {
        "prediction": (eq if now.labels else is_close)(then.prediction, answers["prediction"]),
        "probability": is_close(then.probability, answers["probability"]),
        "reasons": [tuple(each[:2]) for each in old] == [each[:2] for each in new]
        and all(abs(a[2] - b[2]) <= rounding for a, b in zip(old, new, strict=True)),
        "points": then.points == answers["points"],
        "flags": then.flags == answers["flags"],
    }
    return [name for name, is_same in agrees.items() if not is_same]
