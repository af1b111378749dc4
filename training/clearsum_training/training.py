"""From a prepared data set to a proven model file: choose the loss, fit, and finish."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from clearsum.arrays import Floats
from clearsum.core.formula import ROWS_IN_CACHE, Formula
from clearsum.core.tasks import LINKS
from clearsum.errors import ClearsumError
from clearsum.format.finishing import Population, finish
from clearsum.format.model_file import ModelFile
from clearsum.threads import map_on_threads
from clearsum_training.declaring import declare
from clearsum_training.engine.devices import computing_with
from clearsum_training.engine.progress import Progress
from clearsum_training.losses.likelihoods import LogisticLoss, Loss, SoftmaxLoss, SquaredLoss
from clearsum_training.losses.own import LossFunction, OwnLoss
from clearsum_training.losses.scaled import FunctionLoss, TweedieLoss, pinball
from clearsum_training.pipeline import FitInput
from clearsum_training.prepare.dataset import Dataset, Examples
from clearsum_training.running import fit_on
from clearsum_training.specification import FitContext, FitOptions


def train(
    dataset: Dataset, show_progress: bool = False, function: LossFunction | None = None
) -> ModelFile:
    """`function` takes the place of the task's own loss."""
    options, examples = dataset.options, dataset.training
    chosen = {field.name: getattr(options, field.name) for field in fields(FitOptions)}
    context = FitContext(FitOptions(**chosen), dataset.recipe)
    function = None if function is None else OwnLoss(function)
    loss = _loss_for(dataset, function)
    target, weights, offsets = _absorb_offsets(dataset)
    given = FitInput(
        dataset.features,
        dataset.structure,
        examples.values,
        target,
        weights,
        dataset.validation,
        loss,
        offsets,
    )
    warn = _print_warning if show_progress else warnings.warn
    with (
        computing_with(options.threads),
        # The fit calls BLAS from its own threads. BLAS's would only fight those for the cores.
        threadpool_limits(1, user_api="blas"),
        _shown_progress(show_progress) as progress,
    ):
        result = fit_on(options.device, given, context, progress, warn)
    if LINKS[dataset.target.task] == "log" and function is None:
        result = replace(result, draft=balanced(result.draft, examples, options.data_threads))
    population = Population(result.shares, examples.values, examples.weights, examples.offsets)
    return finish(result.draft, population, declare(result, dataset, population, function))


def _loss_for(dataset: Dataset, function: LossFunction | None) -> Loss:
    task, parameter = dataset.target.task, dataset.options.task_parameter
    classes = len(dataset.target.labels) if task == "multiclass" else 1
    if function is not None:
        if dataset.options.has_offsets or task == "quantile":
            raise ClearsumError("a loss of your own takes no exposure, offset or quantile")
        return FunctionLoss(function, LINKS[task], classes, dataset.recipe.own_loss)
    if parameter is not None:
        is_quantile = task == "quantile"
        return (
            FunctionLoss(pinball(parameter), "identity", 1, dataset.recipe.own_loss)
            if is_quantile
            else TweedieLoss(parameter)
        )
    if task == "multiclass":
        return SoftmaxLoss(classes)
    return LogisticLoss() if task == "binary" else SquaredLoss()


def _absorb_offsets(dataset: Dataset) -> tuple[Floats, Floats, Floats | None]:
    """Return the target and weights to fit, and the offsets that those could not absorb.

    On the identity link, an offset is the same as a shifted target. In the Tweedie family, it is
    the same as a rescaled target and weight; an exposure counts independent units of risk, so it
    is the weight of the rate itself. Log-odds have no such form, and go into the fit as they are.
    """
    rows, options, link = dataset.training, dataset.options, LINKS[dataset.target.task]
    if not options.has_offsets:
        return rows.target, rows.weights, None
    if link == "logit":
        return rows.target, rows.weights, rows.offsets
    if link == "identity":
        return rows.target - rows.offsets, rows.weights, None
    exponent = 2 - (options.task_parameter or 0)
    log_factors = rows.log_exposures + exponent * (rows.offsets - rows.log_exposures)
    return rows.target * np.exp(-rows.offsets), rows.weights * np.exp(log_factors), None


def balanced(formula: Formula, rows: Examples, threads: int) -> Formula:
    """Shift the intercept so that the predictions add up to the actual total."""
    parts = np.array_split(rows.values, -(-len(rows.values) // ROWS_IN_CACHE))
    scores = np.concatenate(list(map_on_threads(formula.scores, parts, threads)))
    expected = np.exp(scores[:, 0] + rows.offsets)
    shift = np.log((rows.weights @ rows.target) / (rows.weights @ expected))
    return replace(formula, intercept=formula.intercept + shift)


def _print_warning(text: str) -> None:
    tqdm.write(f"warning: {text}", file=sys.stderr)


@contextmanager
def _shown_progress(shown: bool) -> Iterator[Progress]:
    """Draw a bar on a terminal. A file or a pipe gets a line for each stage."""
    layout, stages = "{desc:<16}{percentage:3.0f}%|{bar:30}| {elapsed}", set()
    # With None, tqdm draws only on a terminal.
    with tqdm(total=1.0, bar_format=layout, leave=False, disable=None if shown else True) as bar:

        def listener(stage: str, share: float) -> None:
            if shown and bar.disable and stage not in stages:
                print(f"{share:4.0%} {stage}", file=sys.stderr, flush=True)
            stages.add(stage)
            bar.set_description_str(stage, refresh=False)
            bar.update(max(0, share - bar.n))

        yield Progress(listener)
