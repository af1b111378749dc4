"""`client` and `guarded` run the app in this process. Their `real_` twins are server processes, for
the tests that need sockets, several workers, metrics or the server's own output.
"""

import shutil

import pytest

from support import app_in_process, as_records, server

KEYS = {"app": "app-0123456789abcdef", "auditor": "auditor-0123456789ab"}
SMALL_LIMITS = {
    "max_body_bytes": 20_000,
    "max_records": 5,
    "max_nesting": 6,
    "max_in_flight": 3,
    "max_queued_jobs": 1,
    "max_upload_bytes": 30_000,
}


@pytest.fixture
def records(frame):
    return as_records(frame[:3])


@pytest.fixture(scope="session")
def client(model_folder):
    with app_in_process(model_folder) as running:
        yield running


@pytest.fixture(scope="session")
def real_client(model_folder):
    with server(model_folder, "--workers=2") as running:
        yield running


@pytest.fixture(scope="session")
def guarded_folder(model_folder, claims_path, tmp_path_factory):
    """Two models, and keys.toml."""
    folder = tmp_path_factory.mktemp("guarded")
    for model in (model_folder / "binary.onnx", claims_path):
        shutil.copy(model, folder)
    (folder / "keys.toml").write_text(
        f'[app]\nkey = "{KEYS["app"]}"\nrights = ["predict"]\n'
        f'[auditor]\nkey = "{KEYS["auditor"]}"\nrights = ["decisions"]\n'
        '[other]\nkey = "other-0123456789abcd"\nrights = ["predict"]\n'
    )
    return folder


def as_app(client):
    client.keys = KEYS
    client.headers["Authorization"] = f"Bearer {KEYS['app']}"
    return client


@pytest.fixture(scope="session")
def guarded(guarded_folder):
    """The app with keys and small limits. Its client sends the key that may predict."""
    keys = guarded_folder / "keys.toml"
    with app_in_process(guarded_folder, keys=keys, **SMALL_LIMITS) as running:
        yield as_app(running)


@pytest.fixture(scope="session")
def real_guarded(guarded_folder):
    variables = {f"CLEARSUM_{name.upper()}": value for name, value in SMALL_LIMITS.items()}
    with server(guarded_folder, "--keys", guarded_folder / "keys.toml", **variables) as running:
        yield as_app(running)
