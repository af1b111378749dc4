"""Find the decisions that an id or a reference stands for."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple
from unicodedata import normalize

from clearsum.cells.text import level_name

from ..chain import reference_key
from ..reader import LogReader, query_ids
from ..stores.database import marks

# A reference that is shared more widely than this is a placeholder, and names no one case.
MOST_MATCHES = 100

Why = Literal["unknown", "purged", "ambiguous"]


class Key(NamedTuple):
    """How a sender named a decision."""

    kind: Literal["decision_id", "reference"]
    text: str


class Match(NamedTuple):
    id: bytes
    model: str


def read_id(text: str) -> bytes | None:
    try:
        return uuid.UUID(text.strip()).bytes
    except ValueError:
        return None


def find_matches(reader: LogReader, keys: Sequence[Key]) -> list[list[Match] | Why]:
    """Return each key's decisions, oldest first, or why it has none. Give a few hundred keys."""
    ids = {key: own for key in keys if key.kind == "decision_id" and (own := read_id(key.text))}
    standing = reader.standing(ids.values())
    references = {key.text for key in keys if key.kind == "reference" and key.text.strip()}
    referred = _by_reference(reader, references)
    # A file may pad a reference, write 17 as 17.0, or keep accents apart from their letters.
    tidied = {text: normalize("NFC", level_name(text)) for text in references - referred.keys()}
    referred |= _by_reference(reader, set(tidied.values()) - references)

    def matches(key: Key) -> list[Match] | Why:
        if key.kind == "reference":
            return referred.get(tidied.get(key.text, key.text), "unknown")
        if (own := ids.get(key, b"")) not in standing:
            return "unknown"
        return [Match(own, model)] if (model := standing[own]) else "purged"

    return list(map(matches, keys))


def _by_reference(reader: LogReader, references: Collection[str]) -> dict[str, list[Match] | Why]:
    if not references:
        return {}
    texts = {reference_key(each) or b"": each for each in references}
    tally = f"""SELECT reference_key, COUNT(*) FROM clearsum_records
        WHERE reference_key IN {marks(len(texts))} GROUP BY reference_key"""
    counts: Counter[bytes] = Counter()
    for database in reader.databases:
        counts.update(dict(database.query(tally, *texts)))
    few = [key for key, count in counts.items() if count <= MOST_MATCHES]
    statement = """SELECT time, sequence, id, model, reference_key FROM clearsum_records
        WHERE reference_key IN """
    rows = (row for each in reader.databases for row in query_ids(each, statement, few))
    found = defaultdict(list)
    for _, _, own, model, key in sorted(rows):
        found[texts[key]].append(Match(own, model))
    crowded = (texts[key] for key, count in counts.items() if count > MOST_MATCHES)
    return {**found, **dict.fromkeys(crowded, "ambiguous")}
