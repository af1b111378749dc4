"""Attributions and reasons, as `Attributor` and `ReasonFinder` work them out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from clearsum.core.policy import Policy
from clearsum.exports.sql.cells import Reading
from clearsum.exports.sql.dialects import Entry
from clearsum.exports.sql.steps import Steps
from clearsum.exports.sql.syntax import (
    NULL,
    Node,
    both,
    call,
    case,
    divide,
    double,
    either,
    equal,
    greater,
    negate,
    whole,
)
from clearsum.exports.sql.tables import TableReader
from clearsum.scoring.attribution import Attributor
from clearsum.scoring.reasons import ReasonFinder, unusual_texts


def attribute(
    steps: Steps, attributor: Attributor, reader: TableReader, contributions: list[list[Node]]
) -> list[list[Node]]:
    """Map [components][outputs] to [names][outputs]."""
    shares: list[list[list[Node]]] = [[] for _ in attributor.names]
    for takers, terms in zip(attributor.takers, contributions, strict=True):
        portions = [divide(each, double(len(takers))) if takers[1:] else each for each in terms]
        for taker in takers:
            shares[taker].append(portions)
    for feature, partner, half in attributor.handovers:
        amounts = [steps.let("handover", each) for each in reader.read((feature,), half, order=2)]
        shares[attributor.places[feature]].append(amounts)
        shares[attributor.places[partner]].append(list(map(negate, amounts)))
    return [
        [steps.let("attribution", steps.sum(terms)) for terms in zip(*own, strict=True)]
        for own in shares
    ]


@dataclass(frozen=True)
class _Candidate:
    """`text` is this row's, and one of `possible`."""

    place: int
    impact: Node
    text: Node
    possible: list[str]


def find_reasons(
    steps: Steps,
    attributor: Attributor,
    policy: Policy,
    readings: Sequence[Reading],
    pushes: Sequence[Node],
) -> list[Node]:
    """Return the text of each reason, strongest first, with empty ones at the end.

    `pushes` are the attributions, positive in the adverse direction.
    """
    dialect = steps.dialect
    finder = ReasonFinder([each.feature for each in readings], attributor, policy)
    candidates = []
    for place, name in enumerate(finder.names):
        own = [each for each, candidate in enumerate(finder.candidates) if candidate == place]
        impact = call("GREATEST", steps.sum(pushes[each] for each in own), double(0))
        members = [readings[feature] for each in own for feature in attributor.members[each]]
        usual, unusual = policy.wording.get(name, name), _code_texts(members, policy)
        branches = [(holds, dialect.text(text)) for text, holds in unusual.items()]
        text = steps.let("text", case(branches, dialect.text(usual)))
        possible = list(dict.fromkeys([usual, *unusual]))
        candidates.append(_Candidate(place, steps.let("impact", impact), text, possible))

    users = defaultdict(list)
    for candidate in candidates:
        for each in candidate.possible:
            users[each].append(candidate)
    shared = {text: own for text, own in users.items() if len(own) > 1}
    entries = [_merged(steps, text, own) for text, own in shared.items()]
    for candidate in candidates:
        merged = [each for each in candidate.possible if each in shared]
        taken = [(equal(candidate.text, dialect.text(each)), double(0)) for each in merged]
        impact = steps.let("impact", case(taken, candidate.impact))
        entries.append(Entry(impact, whole(candidate.place), candidate.text))

    worded = [
        Entry(impact, place, case([(greater(impact, double(0)), text)], dialect.text("")))
        for impact, place, text in entries
    ]
    ranking = steps.let("ranking", dialect.rank(worded))
    count = min(policy.reasons, len(candidates))
    return [dialect.ranked_text(ranking, position) for position in range(1, count + 1)]


def _code_texts(members: Sequence[Reading], policy: Policy) -> dict[str, Node]:
    """A candidate takes a code's wording when all its features carry codes worded that way."""
    by_member = []
    for reading in members:
        conditions = defaultdict(list)
        (_, missing), *codes = unusual_texts(reading.feature, policy)
        conditions[missing].append(reading.is_missing())
        for code, text in codes:
            conditions[text].append(reading.is_code(code))
        by_member.append(conditions)
    return {
        text: both(*(either(*each[text]) for each in by_member))
        for text in by_member[0]
        if all(text in each for each in by_member)
    }


def _merged(steps: Steps, text: str, candidates: Sequence[_Candidate]) -> Entry:
    """Candidates that read the same are one reason, which ties in the place of the strongest."""
    literal = steps.dialect.text(text)
    impacts = [case([(equal(each.text, literal), each.impact)], double(0)) for each in candidates]
    strongest = steps.let("strongest", call("GREATEST", *impacts))
    places = [
        (equal(impact, strongest), whole(each.place))
        for impact, each in zip(impacts, candidates, strict=True)
    ]
    total = steps.let("impact", steps.sum(impacts))
    return Entry(total, steps.let("place", case(places, NULL)), literal)
