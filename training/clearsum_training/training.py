"""Train on a prepared data set."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace

import numpy as np
from tqdm import tqdm

from clearsum.additive import AdditiveModel
from clearsum.arrays import Floats
from clearsum.errors import ClearsumError
from clearsum.format.metadata import LINKS, Metadata
from clearsum_training.describing import describe
from clearsum_training.fit.hardware import choose_device, computing_with
from clearsum_training.fit.losses import LogisticLoss, Loss, SoftmaxLoss, SquaredLoss
from clearsum_training.fit.pipeline import Problem, fit
from clearsum_training.fit.progress import Progress
from clearsum_training.fit.scaled_losses import FunctionLoss, LossFunction, TweedieLoss, pinball
from clearsum_training.fit.settings import Settings
from clearsum_training.prepare.dataset import Dataset, Examples


@dataclass(frozen=True)
class TrainedModel:
    model: AdditiveModel
    metadata: Metadata


def train(
    dataset: Dataset, show_progress: bool = False, function: LossFunction | None = None
) -> TrainedModel:
    """`function` takes the place of the task's own loss."""
    options, examples = dataset.options, dataset.training
    settings = Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})
    loss = _loss_for(dataset, function)
    target, weights = _per_unit_of_exposure(dataset)
    problem = Problem(
        dataset.features,
        dataset.structure,
        examples.values,
        target,
        weights,
        dataset.validation,
        loss,
    )
    device = choose_device(options.device, examples.values.size * loss.outputs)
    with computing_with(options.threads), _progress_bar(show_progress) as progress:
        fitted = fit(problem, settings, device, progress)
    if LINKS[dataset.target.task] == "log" and function is None:
        shift = _balance(fitted.model, examples)
        model = replace(fitted.model, intercept=fitted.model.intercept + shift)
        fitted = replace(fitted, model=model, held_out_scores=fitted.held_out_scores + shift)
    loss_name = None if function is None else getattr(function, "__name__", type(function).__name__)
    return TrainedModel(
        _without_unused_features(fitted.model), describe(fitted, dataset, loss_name)
    )


def _loss_for(dataset: Dataset, function: LossFunction | None) -> Loss:
    task, parameter = dataset.target.task, dataset.options.task_parameter
    classes = len(dataset.target.labels) if task == "multiclass" else 1
    if function is not None:
        if dataset.options.offset_column or task == "quantile":
            raise ClearsumError("a loss of your own takes no exposure, offset or quantile")
        return FunctionLoss(function, LINKS[task], classes)
    if parameter is not None:
        is_quantile = task == "quantile"
        return (
            FunctionLoss(pinball(parameter), "identity", 1)
            if is_quantile
            else TweedieLoss(parameter)
        )
    if task == "multiclass":
        return SoftmaxLoss(classes)
    return LogisticLoss() if task == "binary" else SquaredLoss()


def _per_unit_of_exposure(dataset: Dataset) -> tuple[Floats, Floats]:
    """In the Tweedie family, an offset is the same as a rescaled target and weight.

    An exposure counts independent units of risk, so it is the weight of the rate itself.
    """
    rows, options = dataset.training, dataset.options
    exponent = 1 if options.exposure else 2 - (options.task_parameter or 0)
    return rows.target * np.exp(-rows.offsets), rows.weights * np.exp(exponent * rows.offsets)


def _balance(model: AdditiveModel, rows: Examples) -> float:
    """Return the shift that makes the predictions add up to the actual total."""
    expected = np.exp(model.scores(rows.values)[:, 0] + rows.offsets)
    return float(np.log((rows.weights @ rows.target) / (rows.weights @ expected)))


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Progress]:
    layout = "{desc:<16}{percentage:3.0f}%|{bar:30}| {elapsed}"
    # With None, tqdm draws only on a terminal.
    with tqdm(total=1.0, bar_format=layout, leave=False, disable=None if shown else True) as bar:

        def listener(stage: str, share: float) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update(max(0, share - bar.n))

        yield Progress(listener)


def _without_unused_features(model: AdditiveModel) -> AdditiveModel:
    used = model.used_features
    return replace(
        model,
        features=tuple(model.features[feature] for feature in used),
        components=tuple(tuple(map(used.index, component)) for component in model.components),
    )
