import os
import shutil
from pathlib import Path

# Before anything imports the dependencies that would report their use.
os.environ.update(BENTOML_DO_NOT_TRACK="True", ORT_DISABLE_TELEMETRY="1")
# Tests run side by side, so a thread that spins while it waits takes another's core.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"

import pytest
import torch
from hypothesis import settings

from clearsum_cli.main import main
from example_models.renew import STORED, training_frame
from support import TASK_OPTIONS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device(request.param)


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
