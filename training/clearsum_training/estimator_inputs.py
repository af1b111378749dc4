"""Turn what scikit-learn passes to an estimator into a frame, and find the columns it names."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from clearsum.cells.frame import Frame, as_frame
from clearsum.cells.text import NameMatcher
from clearsum.errors import ClearsumError, quote

# The estimator's attribute for column labels that are not text, which scikit-learn does not keep.
LABELS = "_column_labels"


def read_features(estimator: BaseEstimator, X: Any, reset: bool) -> Frame:
    """Labelled columns are matched by label. Unless those are text, they are called x0, x1, ..."""
    if isinstance(X, np.ndarray) and X.dtype.names:
        X = {name: X[name] for name in X.dtype.names}
    labels = _labels_of(X)
    if labels is None:
        X = check_array(
            X,
            dtype=None,
            ensure_all_finite=False,
            ensure_min_samples=1 + reset,
            estimator=estimator,
        )
        frame = as_frame({str(place): column for place, column in enumerate(X.T)})
    else:
        frame = as_frame(X)
    is_named = labels is not None and all(isinstance(each, str) for each in labels)
    if reset:
        setattr(estimator, LABELS, None if is_named or labels is None else frame.names)
    elif is_named and hasattr(estimator, "feature_names_in_"):
        return frame
    elif labels is not None and (matched := _by_label(estimator, frame)) is not None:
        return matched

    # scikit-learn finds neither the names nor the width of a dict.
    shaped = np.empty((1, len(frame.names))) if isinstance(X, Mapping) else X
    validate_data(estimator, shaped, reset=reset, skip_check_array=True)
    if reset and is_named:
        estimator.feature_names_in_ = np.array(labels, object)
    return replace(frame, names=column_names(estimator))


def _labels_of(X: Any) -> list[Any] | None:
    if isinstance(X, Mapping) and not issparse(X):  # One kind of sparse matrix is a dict.
        return list(X)
    return list(getattr(X, "column_names", X.columns)) if hasattr(X, "columns") else None


def column_names(estimator: BaseEstimator) -> list[str]:
    """Return the names that the model knows the columns of `fit` by."""
    places = [f"x{each}" for each in range(estimator.n_features_in_)]
    return [name.strip() for name in getattr(estimator, "feature_names_in_", places)]


def _by_label(estimator: BaseEstimator, frame: Frame) -> Frame | None:
    """Return the columns that `fit` was given, or None if they can only go by place."""
    names, labels = column_names(estimator), getattr(estimator, LABELS, None)
    if frame.names == labels:
        return None
    if {*names} <= {*frame.names}:
        return frame
    if labels is not None:
        return replace(frame, names=names, columns=list(map(frame.column, frame.find(labels))))
    places = list(map(str, range(len(names))))
    if frame.names != places and sorted(frame.names) == sorted(places):
        raise ClearsumError(
            f"the columns are labelled {', '.join(frame.names[:5])}, and fit saw no such labels, "
            "so they could go by label or by place; sort them, or pass an array"
        )
    return None


@dataclass(frozen=True)
class Columns:
    """Finds the columns of `X` that an estimator's parameters refer to."""

    names: list[str]
    labels: list[Any]

    @classmethod
    def of(cls, X: Any, names: list[str]) -> "Columns":
        return cls(names, _labels_of(X) or [])

    def name_of(self, column: Any) -> str:
        """A number is a label if `X` has such labels, and otherwise a place."""
        if column in self.labels:
            return self.names[self.labels.index(column)]
        if isinstance(column, str):
            return column
        places = range(len(self.names))
        if any(label in places for label in self.labels):
            raise ClearsumError(f"no column has the label {quote(column)}")
        if column not in places:
            raise ClearsumError(f"there is no column {column} among {len(self.names)}")
        return self.names[int(column)]

    def entries(self, parameter: str, given: Any) -> dict[str, Any]:
        """Read a dict or a Series by name, and a list as one entry for each column."""
        if given is None:
            return {}
        if not hasattr(given, "items"):
            self._check_length(parameter, given)
            return dict(zip(self.names, given, strict=True))
        keys = [key for key, _ in given.items()]
        if not isinstance(given, Mapping) and keys == list(range(len(keys))):
            self._check_length(parameter, keys)  # A Series that was given no names.
        entries = {self.name_of(key): entry for key, entry in given.items()}
        if len(entries) < len(keys):
            raise ClearsumError(f"{parameter} names one column twice")
        return entries

    def chosen(self, parameter: str, given: Any) -> list[str]:
        """Read one column, several, or a mask with true or false for each."""
        if given is None or isinstance(given, str | Integral):
            return [] if given is None else [self.name_of(given)]
        items = list(given.values() if isinstance(given, Mapping) else given)
        if items and all(isinstance(each, bool | np.bool_) for each in items):
            return [name for name, is_on in self.entries(parameter, given).items() if is_on]
        return list(map(self.name_of, given))

    def _check_length(self, parameter: str, given: Sequence[Any]) -> None:
        if not isinstance(given, Iterable) or len(given) != len(self.names):
            raise ClearsumError(
                f"{parameter} needs one entry for each of the {len(self.names)} columns, not "
                f"{quote(given)}; or give a dict by name"
            )


def as_target(y: Any, estimator: BaseEstimator) -> NDArray[Any]:
    if y is None:
        name = type(estimator).__name__
        raise ClearsumError(f"{name} requires y to be passed, but the target y is None")
    target: NDArray[Any] = column_or_1d(y, warn=True)
    assert_all_finite(target, input_name="y")
    return target


def warn_of_other_row_order(X: Any, **columns: Any) -> None:
    """Rows go by place, as in all of scikit-learn, though a pandas index may say otherwise."""
    rows: Any = getattr(X, "index", None)
    for name, column in columns.items():
        own: Any = getattr(column, "index", None)
        are_indexed = hasattr(rows, "isin") and hasattr(own, "isin")
        if are_indexed and not own.equals(rows) and own.isin(rows).all() and rows.isin(own).all():
            warnings.warn(
                f"{name} has the index of X in another order, but rows are matched by place; to "
                f"match them by index, pass {name}.loc[X.index]",
                stacklevel=4,
            )


def with_outcomes(
    features: Frame, name: object, target: NDArray[Any], weights: ArrayLike | None
) -> tuple[Frame, dict[str, str]]:
    """Add the target and any weights as columns. Also return the options that name them."""
    added = {"target": target}
    if weights is not None:
        own = np.asarray(weights)
        with suppress(TypeError, ValueError):  # Text such as $5 is read like any other cell.
            own = own.astype(np.float64)
        added["weight"] = np.full(len(target), own) if own.ndim == 0 else own
        if own.dtype == np.float64 and not own.any():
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
