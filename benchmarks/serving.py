"""Load the service with wrk, beside its first release, a stock BentoML service and bare uvicorn.

python benchmarks/serving.py DATA_FOLDER [speed|shadow|stall|memory]...
"""

import json
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import clearsum
from pages import table, write_section
from servers import (
    OURS,
    RELEASE,
    SERVERS,
    SHADOWED,
    UNSHADOWED,
    Server,
    serving,
    train_with_release,
)

CONNECTIONS, SECONDS, ROUNDS = 32, 10, 5
LARGE_RECORDS, MEMORY_REQUESTS = 10_000, 1_000_000


def speed(folder: Path, _: dict) -> str:
    """The servers take turns, so that a slow spell of the machine falls on all of them."""
    results = {name: [] for name in SERVERS}
    for name in [*SERVERS] * ROUNDS:
        with serving(name, folder) as server:
            alone = server.load(1, 3)[2]
            _, rate, _, p99 = server.load(CONNECTIONS, SECONDS)
            results[name].append([rate, p99, alone, server.seconds_to_ready])
    medians = {name: np.median(each, axis=0) for name, each in results.items()}
    release = medians[RELEASE][0]
    rows = [
        [name, f"{rate:,.0f}", f"{rate / release:.2f}×"]
        + [f"{each:.1f} {unit}" for each, unit in zip(waits, ("ms", "ms", "s"), strict=True)]
        for name, (rate, *waits) in medians.items()
    ]
    header = ["Server", "Requests/s", "Over the release", "p99", "A lone caller", "Ready in"]
    return table(header, rows)


def shadow(folder: Path, _: dict) -> str:
    """A shadow could look cheap by putting its work off, so this also counts what it got done."""
    (folder / "pair").mkdir()
    for name in ("model", "challenger"):
        shutil.copy(folder / "model.onnx", folder / "pair" / f"{name}.onnx")
    results, counts = {UNSHADOWED: [], SHADOWED: []}, []
    for name in [*results] * ROUNDS:
        with serving(name, folder) as server:
            alone = server.load(1, 3)[2]
            _, rate, _, p99 = server.load(CONNECTIONS, SECONDS)
            results[name].append([rate, p99, alone])
            if name == SHADOWED:
                counts.append(_shadow_counts(server))
    decided, *parts = np.sum(counts, axis=0)
    shares = {UNSHADOWED: [""] * len(parts), SHADOWED: [f"{each / decided:.1%}" for each in parts]}
    medians = {name: np.median(each, axis=0) for name, each in results.items()}
    plain = medians[UNSHADOWED][0]
    rows = [
        [name, f"{rate:,.0f}", f"{rate / plain:.2f}×", f"{p99:.1f} ms", f"{alone:.1f} ms"]
        + shares[name]
        for name, (rate, p99, alone) in medians.items()
    ]
    header = ["Server", "Requests/s", "Ratio", "p99", "A lone caller"]
    return table([*header, "Scored under load", "Scored in the end", "Shed"], rows)


def _shadow_counts(server: Server) -> list[float]:
    """Return the decisions, and how many were scored by now, scored in the end, and shed."""
    now = under_load = server.outcomes("clearsum_shadow_records")
    while sum(now.values()) < (decided := server.outcomes("clearsum_log_records")["written"]):
        time.sleep(0.5)
        now = server.outcomes("clearsum_shadow_records")
    assert not now["failed"]
    return [decided, under_load["scored"], now["scored"], now["shed"]]


def stall(folder: Path, record: dict) -> str:
    names = [f"{LARGE_RECORDS:,} records", "One record, meanwhile", "`/readyz`, meanwhile"]
    waits = {name: [[], [], []] for name in (OURS, RELEASE)}
    for name in [*waits] * 3:
        for kept, new in zip(waits[name], _waits(name, folder, record), strict=True):
            kept.extend(new)
    rows = [
        [name, *(f"{summary(each):,.0f} ms" for summary in (np.median, max) for each in both)]
        for name, *both in zip(names, *waits.values(), strict=True)
    ]
    return table(["Request", "Median", "In the release", "Slowest", "In the release"], rows)


def _waits(name: str, folder: Path, record: dict) -> list[list[float]]:
    large, waits = json.dumps({"records": [record] * LARGE_RECORDS}), []
    with serving(name, folder) as server, ThreadPoolExecutor() as pool:

        def milliseconds(path: str, body: str | None = None) -> float:
            reply = server.client.request("POST" if body else "GET", path, content=body)
            return reply.raise_for_status().elapsed.total_seconds() * 1000

        small = json.dumps({"records": [record]})
        large_ones = pool.submit(lambda: [milliseconds("/predict", large) for _ in range(3)])
        while not large_ones.done():
            waits.append([milliseconds("/predict", small), milliseconds("/readyz")])
    return [large_ones.result(), *np.transpose(waits)]


def memory(folder: Path, _: dict) -> str:
    answered, readings = 0, []
    with serving(OURS, folder) as server:
        while answered < MEMORY_REQUESTS:
            answered += server.load(CONNECTIONS, SECONDS)[0]
            readings.append((f"{answered:,}", f"{server.megabytes():.0f} MB"))
    counts, sizes = zip(readings[0], readings[len(readings) // 2], readings[-1], strict=True)
    return table(["Requests answered", *counts], [["Memory of all processes", *sizes]])


if __name__ == "__main__":
    experiments = {each.__name__: each for each in (speed, shadow, stall, memory)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = "--max-components=50", "--penalty=0"
        test_rows = train_with_release(Path(sys.argv[1]), "heloc", folder, *flags)
        record = test_rows.to_dict("records")[0]
        assert len(clearsum.load(folder / "model.onnx").describe()["components"]) == 50
        (folder / "request.json").write_text(json.dumps({"records": [record]}))
        for chosen in sys.argv[2:] or experiments:
            write_section("benchmarks.md", chosen, experiments[chosen](folder, record))
