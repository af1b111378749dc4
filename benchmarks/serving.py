"""Load the service with wrk on loopback, beside a stock BentoML service and bare uvicorn.

python benchmarks/serving.py DATA_FOLDER [speed|stall|memory]...
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import psutil

from pages import table, write_section
from tools import train_fifty_components

CONNECTIONS, SECONDS, ROUNDS = 32, 10, 3
LARGE_RECORDS, MEMORY_REQUESTS = 10_000, 1_000_000
SERVERS = {
    "Clearsum, with its log": "clearsum_cli serve model.onnx",
    "Stock async BentoML": "bentoml serve stock_services:Stock --host=127.0.0.1",
    "Bare uvicorn": "uvicorn stock_services:bare --no-access-log --lifespan=off",
}
OURS = next(iter(SERVERS))
WRK_SCRIPT = """
wrk.method, wrk.body = "POST", io.open("request.json"):read("*a")
wrk.headers["Content-Type"] = "application/json"
function done(all, latency)
    local failed = all.errors.status + all.errors.read + all.errors.write + all.errors.timeout
    print(all.requests, failed, all.duration, latency:percentile(50), latency:percentile(99))
end
"""


@dataclass(frozen=True)
class Server:
    client: httpx.Client
    process: psutil.Process
    folder: Path
    seconds_to_ready: float

    def load(self, connections: int, seconds: int) -> tuple[int, float, float, float]:
        """Return the requests answered, their rate, and the median and p99 in milliseconds."""
        url = f"{self.client.base_url}/predict"
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "-sload.lua", url]
        last_line = subprocess.check_output(command, cwd=self.folder).splitlines()[-1]
        requests, failed, duration, median, p99 = map(int, last_line.split())
        assert not failed
        return requests, requests / duration * 1e6, median / 1000, p99 / 1000

    def megabytes(self) -> float:
        family = [self.process, *self.process.children(recursive=True)]
        return sum(each.memory_info().rss for each in family) / 2**20


@contextmanager
def serving(name: str, folder: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables = os.environ | {
        "PYTHONPATH": str(Path(__file__).parent.resolve()),
        "BENTOML_HOME": str(folder / "bentoml"),
        "BENTOML_DO_NOT_TRACK": "True",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    command = [sys.executable, "-m", *SERVERS[name].split(), f"--port={port}"]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
    started = time.perf_counter()
    with (
        client,
        (folder / "server.log").open("w") as log,
        psutil.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log) as process,
    ):
        try:
            while not is_ready(client):
                assert process.poll() is None, (folder / "server.log").read_text()
                time.sleep(0.05)
            yield Server(client, process, folder, time.perf_counter() - started)
        finally:
            process.terminate()


def is_ready(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/readyz").is_success
    return False


def speed(folder: Path, _: dict) -> str:
    """The servers take turns, so that a slow spell of the machine falls on all of them."""
    results = {name: [] for name in SERVERS}
    for name in [*SERVERS] * ROUNDS:
        with serving(name, folder) as server:
            alone = server.load(1, 3)[2]
            _, rate, _, p99 = server.load(CONNECTIONS, SECONDS)
            results[name].append([rate, p99, alone, server.seconds_to_ready])
    medians = {name: np.median(each, axis=0) for name, each in results.items()}
    stock = medians["Stock async BentoML"][0]
    rows = [
        [name, f"{rate:,.0f}", f"{rate / stock:.1f}×", *(f"{each:.1f} ms" for each in waits)]
        for name, (rate, *waits, _) in medians.items()
    ]
    for row, each in zip(rows, medians.values(), strict=True):
        row.append(f"{each[-1]:.1f} s")
    return table(["Server", "Requests/s", "Over stock", "p99", "A lone caller", "Ready in"], rows)


def stall(folder: Path, record: dict) -> str:
    large, waits = json.dumps({"records": [record] * LARGE_RECORDS}), []
    with serving(OURS, folder) as server, ThreadPoolExecutor() as pool:

        def milliseconds(path: str, body: str | None = None) -> float:
            reply = server.client.request("POST" if body else "GET", path, content=body)
            return reply.raise_for_status().elapsed.total_seconds() * 1000

        small = json.dumps({"records": [record]})
        large_ones = pool.submit(lambda: [milliseconds("/predict", large) for _ in range(5)])
        while not large_ones.done():
            waits.append([milliseconds("/predict", small), milliseconds("/readyz")])
    names = [f"{LARGE_RECORDS:,} records", "One record, meanwhile", "`/readyz`, meanwhile"]
    rows = [
        [name, f"{np.median(each):,.0f} ms", f"{max(each):,.0f} ms"]
        for name, each in zip(names, [large_ones.result(), *np.transpose(waits)], strict=True)
    ]
    return table(["Request", "Median", "Slowest"], rows)


def memory(folder: Path, _: dict) -> str:
    answered, readings = 0, []
    with serving(OURS, folder) as server:
        while answered < MEMORY_REQUESTS:
            answered += server.load(CONNECTIONS, SECONDS)[0]
            readings.append((f"{answered:,}", f"{server.megabytes():.0f} MB"))
    counts, sizes = zip(readings[0], readings[len(readings) // 2], readings[-1], strict=True)
    return table(["Requests answered", *counts], [["Memory of all processes", *sizes]])


if __name__ == "__main__":
    experiments = {each.__name__: each for each in (speed, stall, memory)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        record = train_fifty_components(Path(sys.argv[1]), folder)[1].to_dict("records")[0]
        (folder / "request.json").write_text(json.dumps({"records": [record]}))
        (folder / "load.lua").write_text(WRK_SCRIPT)
        for chosen in sys.argv[2:] or experiments:
            write_section("benchmarks.md", chosen, experiments[chosen](folder, record))
