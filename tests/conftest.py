import os
import shutil
from pathlib import Path

# Before anything imports the dependencies that would report their use.
os.environ.update(BENTOML_DO_NOT_TRACK="True", ORT_DISABLE_TELEMETRY="1")
# Tests run side by side, so a thread that spins while it waits takes another's core.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"

import pytest
from hypothesis import settings

from clearsum_cli.main import main
from device_fixtures import device, gpu, simulation, unchecked  # noqa: F401
from example_models.renew import STORED, training_frame
from support import TASK_OPTIONS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

TRAINING_TESTS = Path(__file__).parent / "training"
FRESH_FITS = ("model_folder", "claims_path")


@pytest.hookimpl(tryfirst=True)  # pytest-xdist reads the groups in the same hook.
def pytest_collection_modifyitems(items):
    """Say which tests must share a worker, so that what they share is set up only once.

    Outside training, a file's tests stay together, since they share servers and browsers. Training
    tests take most of the time and need little from each other, so they are dealt out one by one.
    pytest-xdist starts with the groups, which leaves the single tests to even out the end.
    """
    for item in items:
        if not item.path.is_relative_to(TRAINING_TESTS):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))
        elif shared := [name for name in FRESH_FITS if name in item.fixturenames]:
            item.add_marker(pytest.mark.xdist_group(shared[0]))


@pytest.fixture(scope="session")
def frame():
    return training_frame()


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """binary.onnx, multiclass.onnx and regression.onnx, stored after training on `frame`.

    They are copies, so that a test which writes beside them leaves the repository alone.
    """
    return shutil.copytree(STORED / "mixed", tmp_path_factory.mktemp("stored") / "models")


@pytest.fixture(scope="session")
def claims_path(tmp_path_factory):
    """A stored Poisson model with an exposure."""
    return Path(shutil.copy(STORED / "claims.onnx", tmp_path_factory.mktemp("claims")))


@pytest.fixture(params=list(TASK_OPTIONS))
def model_path(request, model_folder):
    return model_folder / f"{request.param}.onnx"


@pytest.fixture
def cli(capsys):
    """Run the command in this process, and return its status, output and error text."""

    def run(*arguments):
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
