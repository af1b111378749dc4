"""Train the stored models, such as those behind the `model_folder` and `claims_path` fixtures.

Tests that only need some model use these, and so wait for no fit. They may be renewed at any time,
unlike the released files in tests/fixtures. From the repository's root, run:

    PYTHONPATH=tests python -m example_models.renew
"""

from pathlib import Path

from support import CLAIMS_OPTIONS, TASK_OPTIONS, claims_frame, mixed_frame, train_to

STORED = Path(__file__).parent
MARKUP = '<img src=x onerror="alert(1)"> $x^$ {{7*7}}'


def training_frame():
    return mixed_frame(1500)


def train_mixed_models(folder):
    for task, options in TASK_OPTIONS.items():
        train_to(folder / f"{task}.onnx", training_frame(), **options)
    return folder


def train_claims_model(folder):
    train_to(folder / "claims.onnx", claims_frame(3000), **CLAIMS_OPTIONS)
    return folder / "claims.onnx"


def with_formulas(rows):
    """Give a level and a column names that a spreadsheet would run."""
    return rows.replace({"north": "=1+1"}).rename(columns={"region": "@../region"})


def train_joint_model(folder):
    """It has a joint lattice, a rare level, and the names of `with_formulas`."""
    rows = training_frame()
    rows.loc[:2, "region"] = "rare"
    joint = {"joint": ["income", "debt", "months"], "increasing": "months"}
    train_to(folder / "joint.onnx", with_formulas(rows), **TASK_OPTIONS["regression"], **joint)


def marked_up_frame():
    """The training data, where a column, a level and a label are all markup."""
    rows = training_frame().replace({"north": MARKUP, "yes": f"y{MARKUP}"})
    return rows.rename(columns={"debt": MARKUP})


def train_models_for_pages(folder):
    train_to(folder / "marked_up.onnx", marked_up_frame(), **TASK_OPTIONS["binary"])
    options = {"joint": ["income", "debt", "region"], "increasing": "income"}
    options |= TASK_OPTIONS["regression"]
    train_to(folder / "joint_with_levels.onnx", training_frame(), **options)


if __name__ == "__main__":
    train_mixed_models(STORED / "mixed")
    train_claims_model(STORED)
    train_joint_model(STORED)
    train_models_for_pages(STORED)
