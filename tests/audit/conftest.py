import os

import pytest

from postgres import Postgres, find_programs


@pytest.fixture(scope="session")
def postgres():
    if find_programs() is None:
        assert not os.environ.get("CLEARSUM_TEST_EVERYTHING"), "PostgreSQL is not installed"
        pytest.skip("needs PostgreSQL's server programs")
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
