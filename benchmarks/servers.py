"""Start the service, its first release, or a peer, on loopback. Each serves model.onnx."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pandas as pd
import psutil
from prometheus_client.parser import text_string_to_metric_families

from datasets import TARGET, split

HERE, RELEASE_COMMIT = Path(__file__).parent.resolve(), "0334927"
OURS, RELEASE = "Clearsum", "Release 0.1.0"
SERVERS = {
    OURS: "clearsum_cli serve model.onnx",
    RELEASE: "clearsum_cli serve model.onnx --audit=release-audit",
    "Stock async BentoML": "bentoml serve stock_services:Stock --host=127.0.0.1",
    "Bare uvicorn": "uvicorn stock_services:bare --no-access-log --lifespan=off",
}
# These two serve a folder, which holds the model and a copy of it as the challenger.
UNSHADOWED, SHADOWED = "Without a shadow", "With a shadow"
COMMANDS = SERVERS | {
    UNSHADOWED: "clearsum_cli serve pair --default=model --audit=unshadowed-audit",
    SHADOWED: "clearsum_cli serve pair --shadow=challenger --audit=shadowed-audit",
}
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
        (self.folder / "load.lua").write_text(WRK_SCRIPT)
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "-sload.lua", url]
        last_line = subprocess.check_output(command, cwd=self.folder).splitlines()[-1]
        requests, failed, duration, median, p99 = map(int, last_line.split())
        assert not failed
        return requests, requests / duration * 1e6, median / 1000, p99 / 1000

    def outcomes(self, counter: str) -> dict[str, float]:
        """Return one of Clearsum's counters, by its label `outcome`."""
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        samples = (each for family in families if family.name == counter for each in family.samples)
        return {each.labels["outcome"]: each.value for each in samples}

    @property
    def family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def forget_peak(self) -> None:
        for each in self.family:
            Path(f"/proc/{each.pid}/clear_refs").write_text("5")

    def peak_megabytes(self) -> float:
        """The most that any one of the server's processes has held. This needs Linux."""
        texts = [Path(f"/proc/{each.pid}/status").read_text() for each in self.family]
        return max(int(text.split("VmHWM:")[1].split()[0]) for text in texts) / 2**10

    def megabytes(self) -> float:
        return sum(each.memory_info().rss for each in self.family) / 2**20


@contextmanager
def serving(name: str, folder: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables = _variables(name, folder)
    command = [sys.executable, "-m", *COMMANDS[name].split(), f"--port={port}"]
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


def _variables(name: str, folder: Path) -> dict[str, str]:
    root = folder / "release" if name == RELEASE else HERE.parent
    places = [HERE, root, *(root / each for each in ("training", "service", "cli"))]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, places)),
        "BENTOML_HOME": str(folder / "bentoml"),
        "BENTOML_DO_NOT_TRACK": "True",
        "ORT_DISABLE_TELEMETRY": "1",
    }


def train_with_release(data: Path, name: str, folder: Path, *flags: str) -> pd.DataFrame:
    """The release reads no later format, so it makes the model. Return the test rows' features."""
    archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT], cwd=HERE.parent)
    (folder / "release").mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=folder / "release", check=True)
    train, test = split(data, name)
    train.to_parquet(folder / "train.parquet", index=False)
    command = f"-m clearsum_cli train train.parquet --target={TARGET} --out=model.onnx --device=cpu"
    subprocess.run(
        [sys.executable, *command.split(), *flags],
        cwd=folder,
        env=_variables(RELEASE, folder),
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return test.drop(columns=TARGET)
