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
from clearsum.cells.text import cell_text
from clearsum.core.formula import Hierarchy
from clearsum.core.tasks import Label
from clearsum.errors import ClearsumError, quote
from clearsum.explanation import Explanation
from clearsum.format.model_file import write_model_file
from clearsum.model import Model
from clearsum_training.estimator_inputs import (
    Columns,
    as_target,
    column_names,
    read_features,
    warn_of_other_row_order,
    with_outcomes,
)
from clearsum_training.losses.own import LossFunction
from clearsum_training.options import make_options
from clearsum_training.prepare.dataset import prepare
from clearsum_training.training import train

# A column's name, or its place.
Column = str | int

NOT_OPTIONS = ("target", "weight", "validation", "encoding", "decimal", "sheet", "header_row")


class _Additive(BaseEstimator):
    model_: Model
    n_features_in_: int
    # For estimators that were pickled before these were parameters.
    adverse: Label | None = None
    offset: str | None = None

    def __init__(
        self,
        *,
        offset: str | None = None,
        max_components: int | None = None,
        monotone: Mapping[Any, int] | Sequence[int] | None = None,
        hierarchy: Hierarchy = "strong",
        special: Mapping[Any, Sequence[float | str]] | None = None,
        categorical: Sequence[Column] | None = None,
        adverse: Label | None = None,
        loss: LossFunction | None = None,
        options: Mapping[str, Any] | None = None,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        threads: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.offset = offset
        self.max_components = max_components
        self.monotone = monotone
        self.hierarchy = hierarchy
        self.special = special
        self.categorical = categorical
        self.adverse = adverse
        self.loss = loss
        self.options = options
        self.device = device
        self.threads = threads
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the components' mean absolute contributions in training."""
        check_is_fitted(self, "model_")
        sizes = np.zeros(self.n_features_in_)
        places = {name: place for place, name in enumerate(column_names(self))}
        for component in self.model_.metadata.components:
            for name in component.features:
                sizes[places[name]] += component.importance / len(component.features)
        return sizes / sizes.sum() if sizes.any() else sizes

    def explain(self, X: Any) -> Explanation:
        """Return the predictions with their contributions, attributions and reasons.

        Parameters
        ----------
        X : frame or array [rows, columns]
            If both this and the `X` of `fit` have column names, they are matched by name.
            Otherwise they go by place.

        Returns
        -------
        clearsum.Explanation
            With more than two classes, its last axis follows its own `labels`, whose order may
            differ from that of `classes_`.
        """
        check_is_fitted(self)
        return self.model_.explain(read_features(self, X, reset=False)).with_index_of(X)

    def export(self, path: str | PathLike[str]) -> None:
        """Write the model as one ONNX file, for `clearsum.load` and every command.

        Parameters
        ----------
        path : str or path
            By convention it ends in `.onnx`. An existing file is replaced once the new one is
            whole.
        """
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
        warn_of_other_row_order(X, y=y, sample_weight=sample_weight)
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
        columns = Columns.of(X, names)
        directions = columns.entries("monotone", self.monotone)
        if any(each not in (-1, 0, 1) for each in directions.values()):
            raise ClearsumError("monotone must map each column to 1, -1 or 0")
        levels = columns.chosen("categorical", self.categorical)
        # A pandas category that holds numbers is still a category, unless it is given a direction.
        kinds = zip(names, getattr(X, "dtypes", ()), strict=False)
        levels += [
            name for name, kind in kinds if str(kind) == "category" and not directions.get(name)
        ]
        seed = self.random_state
        fixed = {
            "offset": self.offset,
            "max_components": self.max_components,
            "increasing": [name for name, each in directions.items() if each > 0],
            "decreasing": [name for name, each in directions.items() if each < 0],
            "hierarchy": self.hierarchy,
            "special": columns.entries("special", self.special),
            "categorical": list(dict.fromkeys(levels)),
            "device": self.device,
            "threads": self.threads,
            "seed": int(seed)
            if isinstance(seed, Integral)
            else check_random_state(seed).randint(2**31),
            **own,
        }
        if self.adverse is not None:
            fixed["adverse"] = cell_text(self.adverse)
        if taken := [each for each in self.options or () if each in (*fixed, *NOT_OPTIONS)]:
            raise ClearsumError(f"options cannot hold {taken[0]}: a parameter or fit settles it")
        return {**(self.options or {}), **fixed}


class AdditiveClassifier(ClassifierMixin, _Additive):
    """A classifier whose score is a sparse sum of main effects and pairs.

    The fit keeps the features and pairs that have evidence. `explain` gives each prediction's exact
    breakdown, and `export` writes the ONNX file that the predictions come from.

    `X` may be a pandas or Polars frame or a NumPy array, with text and missing values; it needs no
    scaling or encoding. Parameters take a column by name or by place. Unnamed columns are called
    `x0`, `x1` and so on.

    Parameters
    ----------
    offset : str, optional
        With two classes, the name of a column of `X` that is added to the score: the log-odds of
        `classes_[1]` under a model to start from. It is not a feature, and predicting needs it too.
    max_components : int, optional
        The most main effects, pairs and joint lattices that the model may have. Those with the
        least evidence are dropped. By default, all that have evidence are kept.
    monotone : dict or list, optional
        1, -1 or 0 by column, or a list with one for each. With 1, the probability of `classes_[1]`
        never falls as the feature rises, and with -1 it never rises. Only for two classes.
    hierarchy : "strong", "weak" or "none", default "strong"
        Whether a pair needs the main effects of both its features, of one, or of neither.
    special : dict, optional
        For each column, the codes that are not amounts, as in `{"age": [-1, 999]}`. Each code gets
        its own value, outside the numeric order.
    categorical : list of columns, optional
        Columns to read as levels though they hold numbers. Text is read that way anyway, and so is
        a pandas category unless it has a direction.
    adverse : label, "higher" or "lower", optional
        With two classes, the one that reasons are given for. By default it is the label that is
        plainly the bad one, such as "default" beside "repaid", or else `classes_[1]`.
    loss : callable, optional
        `loss(scores, target)` takes the place of the log loss. It gets PyTorch tensors and returns
        one differentiable loss for each row. Scores are log-odds, or [rows, classes] before the
        softmax, and targets are places in `model_.labels`. It cannot be combined with an offset.
    options : dict, optional
        Other options of docs/training.md, as in `{"keep": ["income"], "group": "customer"}`. It
        cannot hold those that a parameter or `fit` settles.
    device : "auto", "cpu" or "cuda", default "auto"
        Where to train. "auto" takes a GPU, if there is one, for large data. Predictions are made
        on the CPU.
    threads : int, optional
        CPU threads for training. By default, all cores.
    random_state : int, RandomState or None, default 0
        The seed. On the CPU, the same data, seed, machine and threads give the same model.

    Attributes
    ----------
    classes_ : array
        The labels, sorted. With two, scores and contributions are about `classes_[1]`.
    model_ : clearsum.Model
        The fitted model. `model_.describe()` gives its components and its held-out metric.
    feature_importances_ : array [columns]
        For each column of `X`, its share of the components' mean absolute contributions on the
        training rows. A pair or a joint lattice is shared equally among its features. Unused
        columns get 0, and the rest add up to 1 unless the model is a constant.
    n_features_in_ : int
        The number of columns that `fit` was given. The model may use fewer.
    feature_names_in_ : array of str
        Their names. It is only set if `X` had names, and all were text.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from clearsum_training import AdditiveClassifier
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> estimator = AdditiveClassifier(max_components=6, monotone={"worst radius": -1}).fit(X, y)
    >>> estimator.predict_proba(X).shape
    (569, 2)
    >>> result = estimator.explain(X)
    >>> breakdown = dict(zip(result.components, result.contributions[0]))
    >>> estimator.export("tumours.onnx")
    """

    classes_: NDArray[Any]

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        validation: tuple[Any, ...] | None = None,
    ) -> Self:
        """Choose the components, fit them, and return this estimator.

        Notes on the data, such as a column that was left out, become warnings.

        Parameters
        ----------
        X : frame or array [rows, columns]
            The features, and any column that a parameter or an option names.
        y : array [rows]
            The labels, of two or more classes.
        sample_weight : array [rows], optional
            Relative weights. Rows of weight 0 are dropped. A weight of 2 is not the same as two
            copies of a row, since two copies count as more evidence than one row.
        validation : (X, y) or (X, y, weights), optional
            Rows on which to measure the held-out metric. They affect no choice. By default, one
            row in eight of `X` is held out from a first fit, and the model is then fitted on all.

        Raises
        ------
        ClearsumError
            If a parameter or the data cannot be used. The message names the cause.
        """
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
        """Return the scores: the intercept plus the contributions, and any offset.

        With two classes, they are the log-odds of `classes_[1]`, as [rows]. With more, they are
        [rows, classes] before the softmax, in the order of `classes_`.
        """
        score = self._score_rows(X).score
        return score if score.ndim == 1 else score[:, self._outputs]

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities as [rows, classes], in the order of `classes_`."""
        mean = self._score_rows(X).mean
        return np.column_stack([1 - mean, mean]) if mean.ndim == 1 else mean[:, self._outputs]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's label.

        With two classes, it is `classes_[1]` where that class's probability is above the cut-off,
        which is 0.5 unless `options` has a `cutoff`. With more, it is the likeliest class.
        """
        chosen = self._score_rows(X).chosen_class
        labels: NDArray[Any] = self.classes_[np.argsort(self._outputs)[chosen]]
        return labels


class AdditiveRegressor(RegressorMixin, _Additive):
    """A regressor whose score is a sparse sum of main effects and pairs.

    The fit keeps the features and pairs that have evidence. `explain` gives each prediction's exact
    breakdown, and `export` writes the ONNX file that the predictions come from.

    `X` may be a pandas or Polars frame or a NumPy array, with text and missing values; it needs no
    scaling or encoding. Parameters take a column by name or by place. Unnamed columns are called
    `x0`, `x1` and so on.

    Parameters
    ----------
    task : "regression", "poisson", "gamma", "tweedie" or "quantile", default "regression"
        The loss. "regression" is the squared error. "poisson" is for counts, "gamma" for amounts
        above 0 and "tweedie" for amounts of 0 or more. Those three have a log link, so their
        contributions add up to the logarithm of the prediction. "quantile" is the pinball loss.
    exposure : str, optional
        With a log link, the name of a column of `X` to which the prediction is in proportion, such
        as years insured. Being in `X`, it follows the rows through any split. It is not a feature.
    offset : str, optional
        The name of a column of `X` that is added to the score, such as a current tariff to start
        from. With a log link it is a logarithm, and otherwise an amount in the target's units. It
        is not a feature, and predicting needs it too.
    power : float, optional
        For "tweedie", the power of the variance: between 1 and 2, and 1.5 by default.
    quantile : float, optional
        For "quantile", the one to predict: between 0 and 1, and 0.5 by default.
    max_components : int, optional
        The most main effects, pairs and joint lattices that the model may have. Those with the
        least evidence are dropped. By default, all that have evidence are kept.
    monotone : dict or list, optional
        1, -1 or 0 by column, or a list with one for each. With 1, the prediction never falls as the
        feature rises, and with -1 it never rises.
    hierarchy : "strong", "weak" or "none", default "strong"
        Whether a pair needs the main effects of both its features, of one, or of neither.
    special : dict, optional
        For each column, the codes that are not amounts, as in `{"age": [-1, 999]}`. Each code gets
        its own value, outside the numeric order.
    categorical : list of columns, optional
        Columns to read as levels though they hold numbers. Text is read that way anyway, and so is
        a pandas category unless it has a direction.
    adverse : "higher" or "lower", optional
        Whether reasons say what raised the prediction, as by default, or what lowered it.
    loss : callable, optional
        `loss(scores, target)` takes the place of the task's loss. It gets PyTorch tensors, with
        scores before the inverse link, and returns one differentiable loss for each row. It cannot
        be combined with an exposure, an offset or the quantile task.
    options : dict, optional
        Other options of docs/training.md, as in `{"keep": ["income"], "group": "customer"}`. It
        cannot hold those that a parameter or `fit` settles.
    device : "auto", "cpu" or "cuda", default "auto"
        Where to train. "auto" takes a GPU, if there is one, for large data. Predictions are made
        on the CPU.
    threads : int, optional
        CPU threads for training. By default, all cores.
    random_state : int, RandomState or None, default 0
        The seed. On the CPU, the same data, seed, machine and threads give the same model.

    Attributes
    ----------
    model_ : clearsum.Model
        The fitted model. `model_.describe()` gives its components and its held-out metric.
    feature_importances_ : array [columns]
        For each column of `X`, its share of the components' mean absolute contributions on the
        training rows. A pair or a joint lattice is shared equally among its features. Unused
        columns get 0, and the rest add up to 1 unless the model is a constant.
    n_features_in_ : int
        The number of columns that `fit` was given. The model may use fewer.
    feature_names_in_ : array of str
        Their names. It is only set if `X` had names, and all were text.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_diabetes
    >>> from clearsum_training import AdditiveRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> estimator = AdditiveRegressor(max_components=4, monotone={"bmi": 1}).fit(X, y)
    >>> result = estimator.explain(X)
    >>> np.allclose(result.intercept + result.contributions.sum(axis=1), estimator.predict(X))
    True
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
        adverse: Label | None = None,
        loss: LossFunction | None = None,
        options: Mapping[str, Any] | None = None,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        threads: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        super().__init__(
            offset=offset,
            max_components=max_components,
            monotone=monotone,
            hierarchy=hierarchy,
            special=special,
            categorical=categorical,
            adverse=adverse,
            loss=loss,
            options=options,
            device=device,
            threads=threads,
            random_state=random_state,
        )
        self.task = task
        self.exposure = exposure
        self.power = power
        self.quantile = quantile

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        validation: tuple[Any, ...] | None = None,
    ) -> Self:
        """Choose the components, fit them, and return this estimator.

        Notes on the data, such as a column that was left out, become warnings.

        Parameters
        ----------
        X : frame or array [rows, columns]
            The features, and any column that a parameter or an option names.
        y : array [rows]
            The target. With an exposure, it is the count or the amount, and not the rate.
        sample_weight : array [rows], optional
            Relative weights. Rows of weight 0 are dropped. A weight of 2 is not the same as two
            copies of a row, since two copies count as more evidence than one row.
        validation : (X, y) or (X, y, weights), optional
            Rows on which to measure the held-out metric. They affect no choice. By default, one
            row in eight of `X` is held out from a first fit, and the model is then fitted on all.

        Raises
        ------
        ClearsumError
            If a parameter or the data cannot be used. The message names the cause.
        """
        if self.task in ("binary", "multiclass", None):
            raise ClearsumError(f"the task {self.task} is not a regression")
        own = {each: getattr(self, each) for each in ("task", "exposure", "power", "quantile")}
        self.model_ = self._fit(X, y, sample_weight, validation, own)
        return self

    def predict(self, X: Any) -> Floats:
        """Return each row's prediction in the target's units, with any exposure or offset."""
        return self._score_rows(X).mean
