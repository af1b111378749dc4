import os

# Before anything imports the dependencies that would report their use.
os.environ.update(BENTOML_DO_NOT_TRACK="True", ORT_DISABLE_TELEMETRY="1")
# Tests run side by side, so a thread that spins while it waits takes another's core.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"

import pytest
import torch
from hypothesis import settings

from clearsum_cli.main import main
from support import CLAIMS_OPTIONS, TASK_OPTIONS, claims_frame, mixed_frame, train_to

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device(request.param)


@pytest.fixture(scope="session")
def frame():
    return mixed_frame(1500)


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, frame):
    """binary.onnx, multiclass.onnx and regression.onnx, all trained on `frame`."""
    folder = tmp_path_factory.mktemp("models")
    for task, options in TASK_OPTIONS.items():
        train_to(folder / f"{task}.onnx", frame, **options)
    return folder


@pytest.fixture(scope="session")
def claims_path(tmp_path_factory):
    """A Poisson model with an exposure."""
    path = tmp_path_factory.mktemp("claims") / "claims.onnx"
    train_to(path, claims_frame(3000), **CLAIMS_OPTIONS)
    return path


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
