"""Clearsum and its peers, with default settings and one thread.

Each tool returns a function that predicts, and one that counts its components.
"""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from datasets import TARGET, split

Predict = Callable[[pd.DataFrame], np.ndarray]
Fitted = tuple[Predict, Callable[[], int | None]]


def _text_columns(features: pd.DataFrame) -> list[str]:
    return [name for name in features if not pd.api.types.is_numeric_dtype(features[name])]


def train_clearsum(train: pd.DataFrame, folder: Path, recipe=None, **options):
    """Go all the way from a frame to a checked file, and load it."""
    import clearsum
    from clearsum.cells.frame import as_frame
    from clearsum.format.model_file import write_model_file
    from clearsum_training import training
    from clearsum_training.options import make_options
    from clearsum_training.prepare.dataset import prepare
    from clearsum_training.recipe import RECIPE

    settings = make_options({"target": TARGET, "device": "cpu", "threads": 1, **options})
    dataset = prepare(as_frame(train), settings, recipe=recipe or RECIPE)
    write_model_file(training.train(dataset), folder / "model.onnx")
    return clearsum.load(folder / "model.onnx")


def fitted(train: pd.DataFrame, **options):
    with tempfile.TemporaryDirectory() as folder:
        return train_clearsum(train, Path(folder), **options)


def train_fifty_components(data: Path, folder: Path, name: str = "heloc"):
    """Return the model that the speed benchmarks share, and the test rows' features."""
    train, test = split(data, name)
    model = train_clearsum(train, folder, max_components=50, penalty=0)
    assert len(model.describe()["components"]) == 50
    return model, test.drop(columns=TARGET)


def ebm_of_fifty_components(train: pd.DataFrame):
    from interpret.glassbox import ExplainableBoostingClassifier

    # A short fit gives tables of the usual size, which is all that scoring time depends on.
    quick = {"max_rounds": 20, "smoothing_rounds": 0, "interaction_smoothing_rounds": 0}
    features = train.drop(columns=TARGET)
    pairs = 50 - features.shape[1]
    model = ExplainableBoostingClassifier(interactions=pairs, outer_bags=1, n_jobs=1, **quick)
    return model.fit(features, train[TARGET])


def fit_clearsum(train: pd.DataFrame, task: str, seed: int, **options) -> Fitted:
    model = fitted(train, task=task, seed=seed, **options)

    def predict(frame: pd.DataFrame) -> np.ndarray:
        result = model.explain(frame)
        if task == "regression":
            return result.prediction
        by_label = result.probability
        if task == "binary":
            by_label = np.column_stack([1 - by_label, by_label])
        return by_label[:, np.argsort(model.labels)]

    return predict, lambda: len(model.describe()["components"])


def fit_ebm(train: pd.DataFrame, task: str, seed: int) -> Fitted:
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    regression = task == "regression"
    kind = ExplainableBoostingRegressor if regression else ExplainableBoostingClassifier
    model = kind(n_jobs=1, random_state=seed).fit(train.drop(columns=TARGET), train[TARGET])
    return model.predict if regression else model.predict_proba, lambda: len(model.term_features_)


def fit_tboost(train: pd.DataFrame, task: str, seed: int) -> Fitted:
    from t_boost import TBoostClassifier, TBoostRegressor

    features = train.drop(columns=TARGET)
    regression = task == "regression"
    model = (TBoostRegressor if regression else TBoostClassifier)(
        max_interaction_order=2,
        n_jobs=1,
        seed=seed,
        categorical_features=_text_columns(features) or None,
    ).fit(features, train[TARGET].to_numpy())

    def count_components() -> int | None:
        if task == "multiclass":
            return None
        return len(json.loads(model.tables(features))["tables"])

    return model.predict if regression else model.predict_proba, count_components


def fit_lightgbm(train: pd.DataFrame, task: str, seed: int) -> Fitted:
    import lightgbm
    from sklearn.model_selection import train_test_split

    features = train.drop(columns=TARGET)
    categories = {
        name: pd.CategoricalDtype(features[name].dropna().unique())
        for name in _text_columns(features)
    }

    def prepare(frame: pd.DataFrame) -> pd.DataFrame:
        # LightGBM refuses some characters in column names.
        return frame.astype(categories).set_axis(range(frame.shape[1]), axis=1)

    regression = task == "regression"
    fit_x, stop_x, fit_y, stop_y = train_test_split(
        prepare(features),
        train[TARGET],
        test_size=0.15,
        random_state=seed,
        stratify=None if regression else train[TARGET],
    )
    model = (lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier)(
        learning_rate=0.03, n_estimators=10_000, n_jobs=1, random_state=seed, verbose=-1
    )
    stopping = lightgbm.early_stopping(100, verbose=False)
    model.fit(fit_x, fit_y, eval_set=[(stop_x, stop_y)], callbacks=[stopping])
    predict = model.predict if regression else model.predict_proba
    return lambda frame: predict(prepare(frame)), lambda: None


TOOLS = {"clearsum": fit_clearsum, "ebm": fit_ebm, "t-boost": fit_tboost, "lightgbm": fit_lightgbm}
