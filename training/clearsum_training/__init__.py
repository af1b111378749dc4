"""Fit sparse, hierarchical additive models in PyTorch, and export them to ONNX."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clearsum_training.estimators import AdditiveClassifier, AdditiveRegressor
    from clearsum_training.refitting import refit

__all__ = ["AdditiveClassifier", "AdditiveRegressor", "refit"]

# OpenMP reads this when it loads. By default, idle threads spin 30 times as long, which makes a fit
# several times slower once anything else wants a core.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")


# Imported on first use, so that the training core runs where scikit-learn and onnx are absent.
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'clearsum_training' has no attribute {name!r}")
    home = "refitting" if name == "refit" else "estimators"
    return getattr(import_module(f"clearsum_training.{home}"), name)
