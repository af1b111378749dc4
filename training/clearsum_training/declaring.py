"""What training has to say of its model: the held-out metric, and warnings."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from clearsum.core.centring import centre
from clearsum.errors import quote
from clearsum.format.finishing import Declaration, Population, describe_components
from clearsum.format.metadata import PathPoint, TrainingSummary
from clearsum.review.metrics import measure
from clearsum_training.pipeline import FitResult
from clearsum_training.prepare.dataset import Dataset

LEAST_GAIN = 0.001
# Held-out metrics past these usually mean that a feature gives the target away.
TOO_GOOD = {"auc": 0.9999, "r2": 0.9999}


def declare(
    result: FitResult, dataset: Dataset, population: Population, loss_name: str | None
) -> Declaration:
    options, target = dataset.options, dataset.target
    held_out_rows, metrics = _held_out(result, dataset)
    return Declaration(
        task=target.task,
        task_parameter=options.task_parameter,
        hierarchy=options.hierarchy,
        target=options.target,
        labels=target.labels,
        offset=options.offset_column,
        unseen=options.unseen,
        policy=dataset.policy,
        standard_errors={},
        evidence={},
        training=TrainingSummary(
            rows=len(target.values),
            features=len(dataset.features),
            left_out=dataset.left_out,
            data_sha256=dataset.fingerprint(),
            validation=dataset.validation.kind,
            held_out_rows=held_out_rows,
            held_out=metrics,
            path=tuple(PathPoint(**asdict(point)) for point in result.path),
            notes=(*dataset.notes, *_warnings(result, metrics, population)),
            loss=loss_name,
            options=options.model_dump(mode="json"),
        ),
    )


def _held_out(result: FitResult, dataset: Dataset) -> tuple[int, dict[str, float]]:
    examples = dataset.validation_examples or dataset.training
    if examples is dataset.training:
        rows, scores = result.held_out_rows, result.held_out_scores
    else:
        # Centred as in the file, which gives levels that training never saw their value.
        rows = np.arange(len(examples.target))
        scores = centre(result.draft, result.shares).scores(examples.values)
    return len(rows), measure(
        dataset.target.task,
        dataset.options.task_parameter,
        scores + examples.offsets[rows, None],
        examples.target[rows],
        examples.weights[rows],
    )


def _warnings(
    result: FitResult, metrics: dict[str, float], population: Population
) -> Iterator[str]:
    for feature in result.opposed:
        declared, found = (
            ("increasing", "falls") if feature.monotone > 0 else ("decreasing", "rises")
        )
        yield (
            f"{quote(feature.name)} is declared {declared}, but over some or all of its range the "
            f"target {found} with it; its effect is flat there, or left out"
        )
    nothing, *models = result.path
    if min(point.loss for point in models) > nothing.loss * (1 - LEAST_GAIN):
        yield "the model predicts held-out rows hardly better than a constant does"
    if any(metrics.get(name, 0) >= limit for name, limit in TOO_GOOD.items()):
        components = describe_components(centre(result.draft, result.shares), population.sample())
        strongest = max(components, key=lambda component: component.importance)
        yield (
            f"held-out rows are predicted almost perfectly; check that {quote(strongest.name)} "
            "is known before the outcome is"
        )
