"""Send a worker the costliest requests that its limits allow, and read its peak memory.

python benchmarks/pressure.py DATA_FOLDER
"""

import json
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import NamedTuple

import httpx

from pages import table, write_section
from servers import OURS, RELEASE, Server, serving, train_with_release

MOST_BYTES, MOST_RECORDS = 2**24, 10_000
# A server that passes this is stopped, so that the machine survives the benchmark.
GIVE_UP_MEGABYTES = 4096
INFER = "/v2/models/model/infer"


class Case(NamedTuple):
    callers: int
    body: bytes
    path: str = "/predict"
    is_read: bool = True


def compact(content: object) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode()


def filled(template: object, member: bytes, most_bytes: int = MOST_BYTES) -> bytes:
    """Put members in place of the text "*" until the body is full. A %d in them is their place."""
    start, end = compact(template).replace(b'"*":0', b'"*"').split(b'"*"')
    room = (most_bytes - len(start) - len(end)) // (len(member.replace(b"%d", b"1234567")) + 1)
    places = range(10**6, 10**6 + room)
    members = [member % each for each in places] if b"%d" in member else [member] * room
    return start + b",".join(members) + end


def cases(record: dict) -> dict[str, Case]:
    many = compact({"records": [record] * MOST_RECORDS})
    missing = compact({"records": [dict.fromkeys(record)] * MOST_RECORDS})
    nested = {"records": [record | {"unused": ["*"]}]}

    def tensors(rows: int) -> list[dict]:
        return [
            {"name": name, "shape": [rows], "datatype": "FP64", "data": [value] * rows}
            for name, value in record.items()
        ]

    binary = {"inputs": tensors(MOST_RECORDS), "parameters": {"binary_data_output": True}}
    unused = b'{"name":"%d","shape":[],"datatype":"BOOL"}'
    return {
        "10,000 records, from 3 callers": Case(3, many),
        "The same from 12, who never read": Case(12, many, is_read=False),
        "10,000 records with every value missing, from 6": Case(6, missing),
        "10,000 rows of tensors, from 6": Case(6, compact(binary), INFER),
        "16 records, from 256": Case(256, compact({"records": [record] * 16})),
        "16 MiB in an unused nested field, from 8": Case(8, filled(nested, b"[{}]")),
        "The same in 128 KiB, from 256": Case(256, filled(nested, b"[[[[[]]]]]", 2**17)),
        "16 MiB of unused flat fields, from 8": Case(
            8, filled({"records": [record | {"*": 0}]}, b'"x%d":0')
        ),
        "16 MiB of unused tensors, from 8": Case(
            8, filled({"inputs": [*tensors(1), "*"]}, unused), INFER
        ),
        "16 MiB of references, from 64": Case(
            64, filled({"records": [record], "references": ["*"]}, b'"ab"')
        ),
    }


def send(port: int, case: Case) -> int | None:
    """Return the status, or None if the server hung up."""
    connection = HTTPConnection("127.0.0.1", port, timeout=600)
    with closing(connection), suppress(OSError, HTTPException):
        connection.request("POST", case.path, case.body)
        reply = connection.getresponse()
        while case.is_read and reply.read(2**20):
            pass
        time.sleep(0 if case.is_read else 30)
        return reply.status
    return None


def measure(server: Server, case: Case) -> tuple[float, float, Counter]:
    """Return the peak in megabytes, the slowest probe in seconds, and the replies' statuses."""
    slowest = 0.0
    server.forget_peak()
    with ThreadPoolExecutor(case.callers) as pool:
        port = server.client.base_url.port
        replies = [pool.submit(send, port, case) for _ in range(case.callers)]
        while not all(each.done() for each in replies):
            if (peak := server.peak_megabytes()) > GIVE_UP_MEGABYTES:
                for process in server.family:
                    process.kill()
                return peak, slowest, Counter()
            started = time.perf_counter()
            with suppress(httpx.TimeoutException):
                server.client.get("/readyz")
            slowest = max(slowest, time.perf_counter() - started)
            time.sleep(0.1)
    return server.peak_megabytes(), slowest, Counter(each.result() for each in replies)


def row(folder: Path, case: Case) -> list[str]:
    results = []
    for name in (OURS, RELEASE):
        with serving(name, folder) as server:
            results.append(measure(server, case))
    peaks, probes, (statuses, _) = zip(*results, strict=True)
    return [
        *(f"{each:,.0f} MB{', stopped' * (each > GIVE_UP_MEGABYTES)}" for each in peaks),
        *(f"{each:.1f} s" for each in probes),
        ", ".join(f"{times} × {status or 'hung up'}" for status, times in statuses.most_common()),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        record = train_with_release(Path(sys.argv[1]), "optdigits", folder).to_dict("records")[0]
        rows = [[title, *row(folder, case)] for title, case in cases(record).items()]
    header = [
        "Sent at once",
        "Peak",
        "In the release",
        "Slowest probe",
        "In the release",
        "Replies",
    ]
    write_section("benchmarks.md", "pressure", table(header, rows))
