"""Which models a challenger can stand against, and what it makes of their records."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from clearsum.cells.text import loose_name
from clearsum.errors import InputError, Problem
from clearsum.model import Model

from ..audit.shadows import ShadowResult

# Two amounts agree if they differ by no more than this share of the one that was decided.
AGREEING_SHARE = 0.1


class Verdict(NamedTuple):
    """A challenger's result for one decision. `unreadable` has the inputs that kept it from one."""

    result: ShadowResult
    agrees: bool = False
    unreadable: Sequence[str] = ()


def can_challenge(challenger: Model, model: Model) -> bool:
    """The labels' order counts, since it says which class a score speaks for."""
    targets = {loose_name(each.metadata.target) for each in (challenger, model)}
    return len(targets) == 1 and challenger.labels == model.labels


def what_it_predicts(model: Model) -> str:
    labels = f" ({', '.join(map(str, model.labels))})" if model.labels else ""
    return f"{model.name} predicts {model.metadata.target}{labels}"


def challenge(
    challenger: Model,
    ids: Sequence[UUID],
    records: Sequence[Mapping[str, Any]],
    predictions: Sequence[Any],
) -> list[Verdict]:
    """Score decisions' records again. Unlike in a request, a bad one stops no other."""
    encoder, cells = challenger.encoder, _cells(challenger, records)
    problems: dict[int, list[Problem]] = {}
    good: Sequence[int] = range(len(ids))
    try:
        values = encoder.encode_cells(cells)
    except InputError as error:
        for each in error.problems:
            problems.setdefault(each.row or 0, []).append(each)
        good = [row for row in good if row not in problems]
        values = encoder.encode_cells([cells[row] for row in good])

    scored = challenger.explain_encoded(values, contributions=False)
    answers = zip(good, scored.score.tolist(), scored.prediction.tolist(), strict=True)
    verdicts = [
        Verdict(ShadowResult(ids[row], cells[row], score, own), _agree(challenger, own, decided))
        for row, score, own in answers
        for decided in [predictions[row]]
    ]
    for row, found in problems.items():
        result = ShadowResult(ids[row], problem=f"{found[0].column}: {found[0].cause}")
        verdicts.append(Verdict(result, unreadable=[each.column for each in found]))
    return verdicts


def _cells(challenger: Model, records: Sequence[Mapping[str, Any]]) -> list[list[Any]]:
    # Looking for a field that is absent or respelled is slow, and most records have the same names.
    known: dict[tuple[str, ...], Sequence[str | ValueError]] = {}
    rows = []
    for record in records:
        if (fields := known.get(names := tuple(record))) is None:
            fields = known[names] = challenger.encoder.fields(record)
        rows.append([record[each] if isinstance(each, str) else each for each in fields])
    return rows


def _agree(challenger: Model, own: Any, decided: Any) -> bool:
    if challenger.labels:
        return bool(own == decided)
    return bool(abs(own - decided) <= AGREEING_SHARE * abs(decided))
