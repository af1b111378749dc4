import asyncio
import json
import os
from contextlib import ExitStack, closing

import pytest

import clearsum
from clearsum_service.audit import listing, replay
from clearsum_service.audit.live_log import DecisionLog
from clearsum_service.schemas import PredictRequest
from clearsum_service.settings import Settings
from clearsum_service.worker import Worker
from postgres import Postgres, find_pgbouncer, find_programs
from support import answer, as_records


def require(found, name):
    if found is None:
        assert not os.environ.get("CLEARSUM_TEST_EVERYTHING"), f"{name} is not installed"
        pytest.skip(f"needs {name}")


@pytest.fixture(scope="session")
def postgres():
    require(find_programs(), "PostgreSQL's server")
    running = Postgres()
    yield running
    running.remove()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "audit")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def audit(cli, location):
    return lambda *arguments: cli("audit", *arguments, "--audit", location)


@pytest.fixture(scope="session")
def model(model_folder):
    return clearsum.load(model_folder / "binary.onnx")


@pytest.fixture
def open_log():
    """Open a log as a worker does. Each is closed after the test."""
    with ExitStack() as stack:
        yield lambda location: stack.enter_context(closing(DecisionLog(str(location))))


@pytest.fixture
def pooled(postgres):
    """Put PgBouncer before a database, and return the location that goes through it."""
    require(find_pgbouncer(), "PgBouncer")
    with ExitStack() as stack:
        yield lambda location, server=postgres: stack.enter_context(server.pgbouncer(location))


@pytest.fixture
def decide(location, model_folder, monkeypatch):
    """Answer requests as a server's worker does."""
    monkeypatch.setattr(listing, "PAGE_ROWS", 4)
    monkeypatch.setattr(listing, "WINDOW_ROWS", 5)
    monkeypatch.setattr(replay, "ROWS_AT_ONCE", 8)
    worker = Worker(Settings(models=model_folder, audit=location))

    def run(records, model="binary", **fields):
        request = PredictRequest(records=records, model=model, **fields)
        return json.loads(asyncio.run(answer(worker, request, "tester")))["results"]

    run.stop = worker.log.close
    yield run
    worker.log.close()


@pytest.fixture
def results(decide, frame):
    return decide(as_records(frame[:10]), references=[f"case-{row % 5}" for row in range(10)])
