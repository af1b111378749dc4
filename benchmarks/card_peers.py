"""Fit a peer to FOLDER/train.parquet, and print its size and its predictions for test.parquet.

python benchmarks/card_peers.py optbinning|glum FOLDER

benchmarks/editing.py runs this, with a Python that has the peers.
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

TARGET, EXPOSURE, CODES = "target", "Exposure", [-9, -8, -7]
SPLINE_KNOTS = 8


def optbinning(train: pd.DataFrame, test: pd.DataFrame) -> tuple[int, np.ndarray]:
    """Its defaults, with each special code apart, and a logistic regression on the weights."""
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    features = train.drop(columns=TARGET)
    binning = BinningProcess(list(features), special_codes={str(each): [each] for each in CODES})
    card = Scorecard(binning, LogisticRegression(max_iter=1000))
    card.fit(features, train[TARGET] == "Bad", metric_special="empirical")
    return len(card.table()), card.predict_proba(test[list(features)])[:, 1]


def glum(train: pd.DataFrame, test: pd.DataFrame) -> tuple[int, np.ndarray]:
    """A Poisson GLM with a level for each category, and a cubic spline for each number."""
    from glum import GeneralizedLinearRegressor
    from sklearn.preprocessing import SplineTransformer

    features = train.drop(columns=[TARGET, EXPOSURE])
    numbers = list(features.select_dtypes("number"))
    splines = {}
    for name in numbers:
        knots = np.unique(np.quantile(train[name], np.linspace(0, 1, SPLINE_KNOTS)))
        splines[name] = SplineTransformer(knots=knots[:, None]).fit(train[[name]])
    levels = {
        name: pd.CategoricalDtype(sorted(train[name].unique()))
        for name in features.columns.difference(numbers)
    }

    def design(frame: pd.DataFrame) -> pd.DataFrame:
        columns = np.hstack([each.transform(frame[[name]]) for name, each in splines.items()])
        curves = pd.DataFrame(columns, frame.index).add_prefix("spline ")
        return curves.join(frame[list(levels)].astype(levels))

    model = GeneralizedLinearRegressor(family="poisson", alpha=1e-6, l1_ratio=0)
    model.fit(design(train), train[TARGET] / train[EXPOSURE], sample_weight=train[EXPOSURE])
    return len(model.coef_), model.predict(design(test)) * test[EXPOSURE].to_numpy()


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    frames = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    size, predictions = {"optbinning": optbinning, "glum": glum}[name](*frames)
    print(json.dumps([version(name), size, predictions.tolist()]))
