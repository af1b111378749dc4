"""Fill a decision log from a 50-component model, then time look-ups, searches and replay.

Then measure the memory of `audit outcomes` and `audit export`, on a tenth of it and on all.

python benchmarks/decision_log.py DATA_FOLDER EMPTY_FOLDER_OR_URL [RECORDS]
"""

import asyncio
import sys
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np

from clearsum_service.audit.chain import new_ids
from clearsum_service.audit.live_log import DecisionLog
from clearsum_service.audit.payload import make_entries
from clearsum_service.audit.reader import EPOCH, MICROSECOND, LogReader, Selection, read_time
from clearsum_service.audit.replay import replay
from clearsum_service.audit.stores.store import is_url, open_store
from clearsum_service.audit.writer import ChainWriter
from clearsum_service.budget import Budget, Place
from clearsum_service.deadlines import Pace
from clearsum_service.decision import Case, ScoredBatch
from pages import table, write_section
from peaks import measure_command
from tools import train_fifty_components

WRITERS, BATCH, LOOK_UPS, SEARCHES, PAGE = 2, 2000, 500, 50, 100


def fill(location: str, model, records: list[dict], total: int) -> list[str]:
    """Return the ids, in order of time."""
    writers = [ChainWriter(open_store(location), {model.id: model.file}) for _ in range(WRITERS)]
    explanation, names, everything = model.explain(records), model.encoder.names, []
    for first in range(0, total, len(records)):
        ids = new_ids(len(records))
        cases = [
            Case("127.0.0.1", f"application-{first + row}", [record[each] for each in names], names)
            for row, record in enumerate(records)
        ]
        entries = make_entries(model, ScoredBatch(explanation, ids, cases))
        writers[first // len(records) % WRITERS].append(entries)
        everything += map(str, ids)
    for writer in writers:
        writer.close()
    return everything


def bytes_on_disk(location: str) -> int:
    if not is_url(location):
        return sum(each.stat().st_size for each in Path(location).glob("writer-*"))
    with LogReader(open_store(location)) as reader:
        return reader.databases[0].query("SELECT pg_total_relation_size('clearsum_records')")[0][0]


async def time_reading(log: DecisionLog, ids: list[str]) -> tuple[list[float], list[float]]:
    """Return the seconds of each look-up, and of each page of a search from a decision's time."""
    place, look_ups, searches = Place(Budget(1, 2**30), Pace()), [], []
    for each in np.random.default_rng(0).choice(ids[:-PAGE:100], LOOK_UPS):
        started = time.perf_counter()
        decision, _ = await log.find(str(each), place)
        look_ups.append(time.perf_counter() - started)
        if len(searches) < SEARCHES:
            name, started = decision["model"]["name"], time.perf_counter()
            asked = Selection(since=read_time(decision["time"]), model_name=name)
            page, _ = await log.search(asked, [name], None, PAGE, place)
            searches.append(time.perf_counter() - started)
            assert len(page) == PAGE
    return look_ups, searches


def measured(location: str, *arguments: object) -> str:
    return measure_command("audit", *arguments, f"--audit={location}")


def measure_commands(location: str, ids: list[str], count: int, labels: tuple) -> list[str]:
    """Give the first `count` decisions outcomes, in no order, and export those decisions."""
    random, until = np.random.default_rng(0), []
    if count < len(ids):
        with LogReader(open_store(location)) as reader:
            (row,) = reader.decisions(Selection(id=uuid.UUID(ids[count])))
        until = [f"--until={(EPOCH + row.time * MICROSECOND).isoformat()}"]
    with tempfile.TemporaryDirectory() as folder:
        with (sent := Path(folder, "outcomes.csv")).open("w") as file:
            file.write("decision_id,outcome\n")
            file.writelines(f"{ids[row]},{labels[row % 2]}\n" for row in random.permutation(count))
        return [
            f"{count:,}",
            measured(location, "outcomes", sent),
            measured(location, "export", "--out", Path(folder, "log.csv"), *until),
            measured(location, "export", "--out", Path(folder, "log.parquet"), *until),
        ]


if __name__ == "__main__":
    location, total = sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        model, test = train_fifty_components(Path(sys.argv[1]), Path(folder))
    ids = fill(location, model, test[:BATCH].to_dict("records"), total)
    size = bytes_on_disk(location) / total
    print("Filled the log", flush=True)

    log = DecisionLog(location)
    log._files[model.id] = model.file  # noqa: SLF001  As in a server that has decided with it.
    seconds, searches = asyncio.run(time_reading(log, ids))
    log.close()

    started = time.perf_counter()
    with LogReader(open_store(location)) as reader:
        assert replay(reader, Selection(), "cpu", print).exact == total
    rate = total / (time.perf_counter() - started)

    median, slowest = np.percentile(seconds, [50, 99]) * 1000
    store = "PostgreSQL" if is_url(location) else "SQLite"
    row = [f"{total:,}", f"{size:,.0f}", f"{median:.1f} ms", f"{slowest:.1f} ms"]
    row += [f"{np.median(searches) * 1000:.0f} ms", f"{rate:,.0f}"]
    header = [
        f"Records in {store}",
        "Bytes each",
        "Median look-up",
        "Look-up p99",
        f"Median page of {PAGE}",
        "Replayed each second",
    ]
    write_section("benchmarks.md", store, table(header, [row]))

    rows = [measure_commands(location, ids, each, model.labels) for each in (total // 10, total)]
    header = [f"Decisions in {store}", "`audit outcomes`", "Export as CSV", "Export as Parquet"]
    write_section("benchmarks.md", f"{store} outcomes", table(header, rows))
