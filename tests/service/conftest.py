import pytest

from support import server


@pytest.fixture(scope="session")
def client(model_folder):
    with server(model_folder, "--workers=2") as running:
        yield running
