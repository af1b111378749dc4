"""Train the stored models that stand behind the `model_folder` and `claims_path` fixtures.

Tests that only need some model use these, and so wait for no fit. They may be renewed at any time,
unlike the released files in tests/fixtures. From the repository's root, run:

    PYTHONPATH=tests python -m example_models.renew
"""

from pathlib import Path

from support import CLAIMS_OPTIONS, TASK_OPTIONS, claims_frame, mixed_frame, train_to

STORED = Path(__file__).parent


def training_frame():
    return mixed_frame(1500)


def train_mixed_models(folder):
    for task, options in TASK_OPTIONS.items():
        train_to(folder / f"{task}.onnx", training_frame(), **options)
    return folder


def train_claims_model(folder):
    train_to(folder / "claims.onnx", claims_frame(3000), **CLAIMS_OPTIONS)
    return folder / "claims.onnx"


if __name__ == "__main__":
    train_mixed_models(STORED / "mixed")
    train_claims_model(STORED)
