"""scikit-learn estimators. They predict by running the very file that `export` writes."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from clearsum.arrays import Floats
from clearsum.cells.levels import read_level
from clearsum.core.formula import Hierarchy
from clearsum.errors import ClearsumError, quote
from clearsum.explanation import Explanation
from clearsum.format.model_file import write_model_file
from clearsum.model import Model
from clearsum_training.estimator_inputs import as_target, read_features, with_outcomes
from clearsum_training.losses.scaled import LossFunction
from clearsum_training.options import make_options
from clearsum_training.prepare.dataset import prepare
from clearsum_training.training import train

# A column's name, or its place.
Column = str | int

NOT_OPTIONS = ("target", "weight", "validation", "encoding", "decimal", "sheet")


class _Additive(BaseEstimator):
    model_: Model
    n_features_in_: int

    def __init__(
        self,
        *,
        max_components: int | None = None,
        monotone: Mapping[Any, int] | Sequence[int] | None = None,
        hierarchy: Hierarchy = "strong",
        special: Mapping[Any, Sequence[float | str]] | None = None,
        categorical: Sequence[Column] | None = None,
        loss: LossFunction | None = None,
        options: Mapping[str, Any] | None = None,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        threads: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.max_components = max_components
        self.monotone = monotone
        self.hierarchy = hierarchy
        self.special = special
        self.categorical = categorical
        self.loss = loss
        self.options = options
        self.device = device
        self.threads = threads
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def explain(self, X: Any) -> Explanation:
        """Return the predictions with their contributions, attributions and reasons."""
        check_is_fitted(self)
        return self.model_.explain(read_features(self, X, reset=False))

    def export(self, path: str | PathLike[str]) -> None:
        """Write the model as one ONNX file, for `clearsum.load` and every command."""
        check_is_fitted(self)
        write_model_file(self.model_.file, Path(path))

    def _score_rows(self, X: Any) -> Explanation:
        check_is_fitted(self)
        values = self.model_.encode(read_features(self, X, reset=False))
        return self.model_.explain_encoded(values, contributions=False)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None,
        validation: tuple[Any, ...] | None,
        own_options: dict[str, Any],
    ) -> Model:
        features = read_features(self, X, reset=True)
        name, weighted = getattr(y, "name", None), sample_weight is not None
        frame, roles = with_outcomes(features, name, as_target(y, self), sample_weight)
        other = None
        if validation is not None:
            other_features, other_y, *weights = (
                read_features(self, validation[0], False),
                *validation[1:],
            )
            if weights and not weighted:
                raise ClearsumError("the validation rows have weights, so give sample_weight too")
            weights = weights or [np.ones(len(other_features)) if weighted else None]
            other, _ = with_outcomes(
                other_features, roles["target"], as_target(other_y, self), *weights
            )

        options = make_options(self._options(X, features.names, own_options) | roles)
        file = train(prepare(frame, options, other, allow_tiny=True), function=self.loss)
        summary = file.metadata.training
        left_out = [f"left out {quote(each)}: {why}" for each, why in summary.left_out.items()]
        for note in (*left_out, *summary.notes):
            warnings.warn(note, stacklevel=3)
        return Model(file, type(self).__name__)

    def _options(self, X: Any, names: list[str], own: dict[str, Any]) -> dict[str, Any]:
        def name_of(column: Column) -> str:
            if isinstance(column, str):
                return column
            if not 0 <= column < len(names):
                raise ClearsumError(f"there is no column {column} among {len(names)}")
            return names[column]

        given = {} if self.monotone is None else self.monotone
        by_column = given.items() if isinstance(given, Mapping) else enumerate(given)
        directions = {name_of(column): each for column, each in by_column}
        if any(each not in (-1, 0, 1) for each in directions.values()):
            raise ClearsumError("monotone must map each column to 1, -1 or 0")
        categorical = [self.categorical] if isinstance(self.categorical, str) else self.categorical
        levels = [] if categorical is None else list(map(name_of, categorical))
        # A pandas category that holds numbers is still a category, unless it is given a direction.
        kinds = zip(names, getattr(X, "dtypes", ()), strict=False)
        levels += [
            name for name, kind in kinds if str(kind) == "category" and not directions.get(name)
        ]
        seed = self.random_state
        fixed = {
            "max_components": self.max_components,
            "increasing": [name for name, each in directions.items() if each > 0],
            "decreasing": [name for name, each in directions.items() if each < 0],
            "hierarchy": self.hierarchy,
            "special": {name_of(column): codes for column, codes in (self.special or {}).items()},
            "categorical": list(dict.fromkeys(levels)),
            "device": self.device,
            "threads": self.threads,
            "seed": int(seed)
            if isinstance(seed, Integral)
            else check_random_state(seed).randint(2**31),
            **own,
        }
        if taken := [each for each in self.options or () if each in (*fixed, *NOT_OPTIONS)]:
            raise ClearsumError(f"options cannot hold {taken[0]}: a parameter or fit settles it")
        return {**(self.options or {}), **fixed}


class AdditiveClassifier(ClassifierMixin, _Additive):
    """A sparse additive classifier. docs/python.md describes its parameters.

    With two classes, `monotone` and the contributions are about `classes_[1]`.
    """

    classes_: NDArray[Any]

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        validation: tuple[Any, ...] | None = None,
    ) -> Self:
        """`validation` is (X, y) or (X, y, weights): rows for the held-out metric."""
        target = as_target(y, self)
        check_classification_targets(target)
        classes = np.unique(target)
        own = {"task": "multiclass", "positive": None}
        if len(classes) == 2:
            own = {"task": "binary", "positive": classes.tolist()[1]}
        model = self._fit(X, y, sample_weight, validation, own)
        places = {read_level(label): place for place, label in enumerate(model.labels)}
        if absent := [each for each in classes.tolist() if read_level(each) not in places]:
            raise ClearsumError(f"the class {quote(absent[0])} has no weight, or reads as missing")
        self._outputs = np.array([places[read_level(each)] for each in classes.tolist()])
        self.model_, self.classes_ = model, classes
        return self

    def decision_function(self, X: Any) -> Floats:
        score = self._score_rows(X).score
        return score if score.ndim == 1 else score[:, self._outputs]

    def predict_proba(self, X: Any) -> Floats:
        mean = self._score_rows(X).mean
        return np.column_stack([1 - mean, mean]) if mean.ndim == 1 else mean[:, self._outputs]

    def predict(self, X: Any) -> NDArray[Any]:
        chosen = self._score_rows(X).chosen_class
        labels: NDArray[Any] = self.classes_[np.argsort(self._outputs)[chosen]]
        return labels


class AdditiveRegressor(RegressorMixin, _Additive):
    """A sparse additive regressor. docs/python.md describes its parameters.

    `exposure` and `offset` name a column of X, so that they follow the rows through any split.
    """

    def __init__(
        self,
        *,
        task: Literal["regression", "poisson", "gamma", "tweedie", "quantile"] = "regression",
        exposure: str | None = None,
        offset: str | None = None,
        power: float | None = None,
        quantile: float | None = None,
        max_components: int | None = None,
        monotone: Mapping[Any, int] | Sequence[int] | None = None,
        hierarchy: Hierarchy = "strong",
        special: Mapping[Any, Sequence[float | str]] | None = None,
        categorical: Sequence[Column] | None = None,
        loss: LossFunction | None = None,
        options: Mapping[str, Any] | None = None,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        threads: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        super().__init__(
            max_components=max_components,
            monotone=monotone,
            hierarchy=hierarchy,
            special=special,
            categorical=categorical,
            loss=loss,
            options=options,
            device=device,
            threads=threads,
            random_state=random_state,
        )
        self.task = task
        self.exposure = exposure
        self.offset = offset
        self.power = power
        self.quantile = quantile

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        validation: tuple[Any, ...] | None = None,
    ) -> Self:
        """`validation` is (X, y) or (X, y, weights): rows for the held-out metric."""
        if self.task in ("binary", "multiclass", None):
            raise ClearsumError(f"the task {self.task} is not a regression")
        own = {
            each: getattr(self, each)
            for each in ("task", "exposure", "offset", "power", "quantile")
        }
        self.model_ = self._fit(X, y, sample_weight, validation, own)
        return self

    def predict(self, X: Any) -> Floats:
        return self._score_rows(X).mean
