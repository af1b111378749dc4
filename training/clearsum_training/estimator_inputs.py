"""Turn what scikit-learn passes to an estimator into a frame."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from clearsum.cells.frame import Frame, as_frame
from clearsum.cells.text import NameMatcher
from clearsum.errors import ClearsumError


def read_features(estimator: BaseEstimator, X: Any, reset: bool) -> Frame:
    """Named columns are matched by name. Otherwise they go by place, and are called x0, x1, ..."""
    is_frame = hasattr(X, "columns")
    frame = as_frame(X) if is_frame else None
    is_named = frame is not None and all(
        isinstance(each, str) for each in getattr(X, "column_names", X.columns)
    )
    if frame is not None and is_named and not reset and hasattr(estimator, "feature_names_in_"):
        return frame
    if frame is None:
        X = check_array(
            X,
            dtype=None,
            ensure_all_finite=False,
            ensure_min_samples=1 + reset,
            estimator=estimator,
        )
        frame = as_frame({str(place): column for place, column in enumerate(X.T)})
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    names = getattr(
        estimator, "feature_names_in_", [f"x{each}" for each in range(len(frame.names))]
    )
    return replace(frame, names=[name.strip() for name in names])


def as_target(y: Any, estimator: BaseEstimator) -> NDArray[Any]:
    if y is None:
        name = type(estimator).__name__
        raise ClearsumError(f"{name} requires y to be passed, but the target y is None")
    target: NDArray[Any] = column_or_1d(y, warn=True)
    assert_all_finite(target, input_name="y")
    return target


def with_outcomes(
    features: Frame, name: object, target: NDArray[Any], weights: ArrayLike | None
) -> tuple[Frame, dict[str, str]]:
    """Add the target and any weights as columns. Also return the options that name them."""
    added = {"target": target}
    if weights is not None:
        own = np.asarray(weights, np.float64)
        added["weight"] = np.full(len(target), own) if own.ndim == 0 else own
        if not own.any():
            raise ClearsumError("every sample weight is zero")
    if any(each.shape != (len(features),) for each in added.values()):
        raise ClearsumError("X, y and sample_weight must have one entry for each row")
    roles: dict[str, str] = {}
    for role in added:
        free = name.strip() if role == "target" and isinstance(name, str) and name.strip() else role
        while NameMatcher([*features.names, *roles.values()]).candidates(free):
            free += "_"
        roles[role] = free
    names, columns = [*features.names, *roles.values()], features.columns + as_frame(added).columns
    return replace(features, names=names, columns=columns), roles
