import shutil

import pytest

from support import as_records, server

KEYS = {"app": "app-0123456789abcdef", "auditor": "auditor-0123456789ab"}


@pytest.fixture
def records(frame):
    return as_records(frame[:3])


@pytest.fixture(scope="session")
def client(model_folder):
    with server(model_folder, "--workers=2") as running:
        yield running


@pytest.fixture(scope="session")
def guarded(model_folder, claims_path, tmp_path_factory):
    """A server with keys and small limits. Its client sends the key that may predict."""
    folder = tmp_path_factory.mktemp("guarded")
    for model in (model_folder / "binary.onnx", claims_path):
        shutil.copy(model, folder)
    (folder / "keys.toml").write_text(
        f'[app]\nkey = "{KEYS["app"]}"\nrights = ["predict"]\n'
        f'[auditor]\nkey = "{KEYS["auditor"]}"\nrights = ["decisions"]\n'
        '[other]\nkey = "other-0123456789abcd"\nrights = ["predict"]\n'
    )
    limits = {
        "BODY_BYTES": 20_000,
        "RECORDS": 5,
        "NESTING": 6,
        "IN_FLIGHT": 3,
        "QUEUED_JOBS": 1,
        "UPLOAD_BYTES": 30_000,
    }
    variables = {f"CLEARSUM_MAX_{name}": value for name, value in limits.items()}
    with server(folder, "--keys", folder / "keys.toml", **variables) as running:
        running.keys = KEYS
        running.headers["Authorization"] = f"Bearer {KEYS['app']}"
        yield running
