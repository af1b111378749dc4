"""A stored model of every task, and rows that none of them was trained on."""

import numpy as np
import pandas as pd

import clearsum
from release.surface import training_frame
from support import ROOT, claims_frame

MODELS = {
    "binary": ROOT / "tests/example_models/mixed/binary.onnx",
    "multiclass": ROOT / "tests/example_models/mixed/multiclass.onnx",
    "regression": ROOT / "tests/example_models/mixed/regression.onnx",
    "poisson": ROOT / "tests/example_models/claims.onnx",
    **{
        task: ROOT / f"tests/fixtures/release-0.1.0/{task}.onnx"
        for task in ("gamma", "tweedie", "quantile")
    },
}


def model_of(task, weighted=False):
    model = clearsum.load(MODELS[task])
    if weighted:
        model.metadata.training.options["weight"] = "weight"  # As if it had been trained with it.
    return model


def new_rows(task, seed, count=500):
    """A fifth of the rows are there twice, which gives ties."""
    rows = (claims_frame if task == "poisson" else training_frame)(count * 4 // 5, seed)
    rows = pd.concat([rows, rows[: count // 5]], ignore_index=True)
    return rows.assign(weight=np.random.default_rng(seed).lognormal(size=len(rows)))


def with_true_outcomes(model, rows, random):
    """Draw the outcomes from the model itself, so that it is right."""
    metadata, result = model.metadata, model.explain(rows)
    mean, years = result.mean, 1 if result.offset is None else np.exp(result.offset)
    if metadata.task == "binary":
        drawn = np.array(model.labels)[random.binomial(1, mean)]
    elif metadata.task == "multiclass":
        drawn = np.array(model.labels)[random.multinomial(1, mean).argmax(axis=1)]
    elif metadata.task == "poisson":
        drawn = random.poisson(mean)
    elif metadata.task == "gamma":
        drawn = random.gamma(2, mean / 2)
    elif metadata.task == "tweedie":  # A Poisson number of gamma amounts.
        power = metadata.task_parameter
        shape, expected = (2 - power) / (power - 1), years * (mean / years) ** (2 - power)
        expected = expected / expected.mean()
        drawn = random.gamma(shape * random.poisson(expected), mean / expected / shape)
    elif metadata.task == "quantile":
        drawn = mean + random.random(len(rows)) - metadata.task_parameter
    else:
        drawn = random.normal(mean)
    return rows.assign(**{metadata.target: drawn})
