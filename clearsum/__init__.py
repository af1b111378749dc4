"""Load a Clearsum model, and get predictions with their exact breakdown. Needs no torch."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from clearsum.errors import ClearsumError, InputError, ModelFileError

# ONNX Runtime reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from clearsum.editing.steps import band, edit
    from clearsum.explanation import Explanation
    from clearsum.exports.sql import sql
    from clearsum.model import Model, load
    from clearsum.review.comparison import compare
    from clearsum.review.evaluation import evaluate

__all__ = [
    "ClearsumError",
    "Explanation",
    "InputError",
    "Model",
    "ModelFileError",
    "band",
    "compare",
    "edit",
    "evaluate",
    "load",
    "sql",
]

# Imported on first use, so that the training core runs where onnx and pydantic are absent.
_HOMES = {
    "Explanation": "explanation",
    "Model": "model",
    "load": "model",
    "band": "editing.steps",
    "edit": "editing.steps",
    "sql": "exports.sql",
    "evaluate": "review.evaluation",
    "compare": "review.comparison",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'clearsum' has no attribute {name!r}")
    return getattr(import_module(f"clearsum.{_HOMES[name]}"), name)
