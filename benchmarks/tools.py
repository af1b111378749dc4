"""The peers, with default settings and one thread. Each returns predictions and its size."""

import json
from collections.abc import Callable

import numpy as np
import pandas as pd

from datasets import TARGET

Predict = Callable[[pd.DataFrame], np.ndarray]
Fitted = tuple[Predict, Callable[[], int | None]]


def _text_columns(features: pd.DataFrame) -> list[str]:
    return [name for name in features if not pd.api.types.is_numeric_dtype(features[name])]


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


TOOLS = {"ebm": fit_ebm, "t-boost": fit_tboost, "lightgbm": fit_lightgbm}
