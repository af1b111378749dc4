"""What benchmarks/soak.py breaks: a server of two workers, its models and its decision log."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import httpx
import psutil
import psycopg
from prometheus_client.parser import text_string_to_metric_families

from clearsum.format.model_file import parse, read_model_file, serialize

WORKERS, MODELS = 2, ("loans", "second")
LOANS = read_model_file(Path(__file__).parent.parent / "exported_models" / "loans.onnx")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    end = time.monotonic() + seconds
    while not (holds := bool(condition())) and time.monotonic() < end:
        time.sleep(0.1)
    return holds


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def signal_all(processes: list[psutil.Process], action: Callable[[psutil.Process], None]) -> None:
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            action(each)


class Postgres:
    def __init__(self, folder: Path) -> None:
        found = [shutil.which("pg_ctl"), *Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")]
        if not any(found):
            sys.exit("PostgreSQL's server programs are not installed; --sqlite needs none")
        self._programs = Path(next(filter(None, found))).resolve().parent
        self._folder, port = folder / "postgres", free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._folder.mkdir()
        if self._user:
            folder.chmod(0o711)
            shutil.chown(self._folder, self._user)
        self.location = f"postgresql://clearsum@127.0.0.1:{port}/postgres"
        self._run("initdb", "--auth=trust", "--username=clearsum", "--no-sync")
        self._run("pg_ctl", "start", "-w", "-llog", f"-o-p {port} -h 127.0.0.1 -k {self._folder}")

    def close(self) -> None:
        self._run("pg_ctl", "stop", "-w", "--mode=immediate")

    @contextmanager
    def paused(self) -> Iterator[None]:
        process_id = (self._folder / "data" / "postmaster.pid").read_text().split()[0]
        (main := psutil.Process(int(process_id))).suspend()
        signal_all(backends := main.children(), psutil.Process.suspend)
        try:
            yield
        finally:
            signal_all([*backends, main], psutil.Process.resume)

    def execute(self, statement: str) -> None:
        with psycopg.connect(self.location) as connection:
            connection.execute(statement)

    def _run(self, program: str, *arguments: str) -> None:
        command = [self._programs / program, "-Ddata", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)


class Sqlite:
    def __init__(self, folder: Path) -> None:
        self.location = str(folder / "audit")

    def close(self) -> None:
        """It has no process of its own."""

    @contextmanager
    def paused(self) -> Iterator[None]:
        with ExitStack() as held:
            for connection in self._connections(held):
                connection.execute("BEGIN IMMEDIATE")
            yield

    def execute(self, statement: str) -> None:
        with ExitStack() as held:
            for connection in self._connections(held):
                connection.execute(statement)

    def _connections(self, held: ExitStack) -> Iterator[sqlite3.Connection]:
        for path in Path(self.location).glob("writer-*.sqlite"):
            yield held.enter_context(closing(sqlite3.connect(path, 60, isolation_level=None)))


class Server:
    """`served` has the id that each model should now have."""

    def __init__(self, folder: Path, log: str, variables: dict[str, str]) -> None:
        self._folder, self._versions, port = folder, 0, free_port()
        self.url, self.output = f"http://127.0.0.1:{port}", folder / "server.log"
        self._variables = os.environ | {"TMPDIR": str(folder)} | variables
        self._command = [sys.executable, "-m", "clearsum_cli", "serve", "models", f"--audit={log}"]
        self._command += [f"--port={port}", f"--workers={WORKERS}", f"--default={MODELS[0]}"]
        self._client = httpx.Client(
            base_url=self.url, trust_env=False, headers={"Connection": "close"}
        )
        self.served: dict[str, str] = {}
        self._damaged: set[str] = set()
        (folder / "models").mkdir()
        for name in MODELS:
            self.swap(name)
        self.start()

    def start(self) -> None:
        for name in [*self._damaged]:  # The server would refuse to start.
            self.swap(name)
        with self.output.open("a") as log:
            self.parent = psutil.Popen(
                self._command, cwd=self._folder, env=self._variables, stdout=log, stderr=log
            )

    def close(self) -> None:
        signal_all(self.family(), psutil.Process.kill)
        self.parent.wait()

    def family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return [self.parent, *self.parent.children(recursive=True)]
        return []

    def workers(self) -> list[psutil.Process]:
        """The oldest first."""
        with suppress(psutil.NoSuchProcess):
            return sorted(filter(is_alive, self.parent.children()), key=psutil.Process.create_time)
        return []

    def swap(self, name: str) -> None:
        """Overwrite the file in place, with a model that has never been served."""
        self._versions += 1
        formula = replace(LOANS.formula, intercept=LOANS.formula.intercept + self._versions / 100)
        file = parse(serialize(formula, LOANS.metadata))
        (self._folder / "models" / f"{name}.onnx").write_bytes(file.content)
        self.served[name] = file.id
        self._damaged.discard(name)

    def damage(self, name: str) -> None:
        os.truncate(self._folder / "models" / f"{name}.onnx", 999)
        self._damaged.add(name)

    def answers_probes(self) -> bool:
        """Whether they come back within the client's 5 s, whatever they say."""
        try:
            replies = [self._client.get(path) for path in ("/livez", "/readyz", "/metrics")]
        except httpx.TransportError:
            return False
        return {each.status_code for each in replies} <= {200, 503}

    def is_well(self) -> bool:
        """Whether every worker is ready, and serves the last good version of each model."""
        try:
            text = self._client.get("/metrics").raise_for_status().text
        except httpx.HTTPError:
            return False
        samples = {each.name: each.samples for each in text_string_to_metric_families(text)}
        served = {
            (each.labels["model"], each.labels["id"]) for each in samples["clearsum_model_info"]
        }
        return (
            served == {(name, model[:12]) for name, model in self.served.items()}
            and samples["clearsum_ready_workers"][0].value == WORKERS
            and samples["clearsum_refused_models"][0].value == len(self._damaged)
        )
