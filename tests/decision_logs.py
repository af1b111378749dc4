"""Ways to fill and read a decision log with no server."""

import asyncio
import hashlib
import uuid

from clearsum_service.audit.chain import Entry, new_ids
from clearsum_service.audit.payload import make_entries
from clearsum_service.audit.reader import LogReader, Selection
from clearsum_service.audit.repeats import Claim
from clearsum_service.audit.stores.store import open_store
from clearsum_service.decision import Case, ScoredBatch

RECORD = {"income": 0.5, "debt": None, "months": 12, "region": "north", "owner": True}


def scored(model, records=(RECORD,), references=None):
    names = model.encoder.names
    cases = [
        Case("tester", references and references[row], [record[each] for each in names], names)
        for row, record in enumerate(records)
    ]
    inputs = model.encoder.encode_cells([case.received for case in cases])
    return ScoredBatch(model.explain_encoded(inputs), new_ids(len(cases)), cases)


def append(log, model, claim=None, records=(RECORD,), references=None):
    """Decide through a `DecisionLog`. Return the ids, or None if the claim was barred."""
    batch = scored(model, records, references)
    is_logged = asyncio.run(log.append(model.file, make_entries(model, batch), claim))
    return list(map(str, batch.ids)) if is_logged else None


def claim_for(key, body="body", first=0):
    return Claim(*(hashlib.sha256(str(each).encode()).digest() for each in (key, body)), first)


def blank_entry():
    return Entry(uuid.uuid4().bytes, "model", None, b"")


def logged_ids(location):
    with LogReader(open_store(str(location))) as reader:
        return [str(uuid.UUID(bytes=row.id)) for row in reader.decisions(Selection())]


def tamper(location, *statements):
    for database in open_store(location).open_all(writable=True):
        with database.writing():
            for statement, *parameters in statements:
                database.query(statement, *parameters)
        database.close()
