"""Describe a fitted model for its file."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from clearsum.additive import AdditiveModel, read_table
from clearsum.arrays import Floats
from clearsum.attribution import JOINER
from clearsum.drift import make_baseline
from clearsum.errors import quote
from clearsum.format.metadata import LINKS, ComponentInfo, Metadata, PathPoint, TrainingSummary
from clearsum.metrics import measure
from clearsum_training.fit.pipeline import Fitted
from clearsum_training.prepare.dataset import Dataset

# Rows beyond this add nothing to the importances or to the baseline for drift.
DESCRIBED_ROWS = 50_000
LEAST_GAIN = 0.001
# Held-out metrics past these usually mean that a feature gives the target away.
TOO_GOOD = {"auc": 0.9999, "r2": 0.9999}


def describe(fitted: Fitted, dataset: Dataset, loss_name: str | None) -> Metadata:
    options, target, model = dataset.options, dataset.target, fitted.model
    used = model.used_features
    features = tuple(model.features[each] for each in used)
    rows = np.random.default_rng(0).permutation(len(target.values))[:DESCRIBED_ROWS]
    values = dataset.training.values[rows]
    scores = model.scores(values) + dataset.training.offsets[rows, None]
    components = _describe_components(model, values, dataset.training.weights[rows])
    held_out_rows, metrics = _held_out(fitted, dataset)
    return Metadata(
        task=target.task,
        task_parameter=options.task_parameter,
        link=LINKS[target.task],
        hierarchy=options.hierarchy,
        target=options.target,
        labels=target.labels,
        offset=options.offset_column,
        unseen=options.unseen,
        features=features,
        shares={model.features[each].name: tuple(fitted.shares[each]) for each in used},
        spreads=_spreads(fitted),
        components=components,
        baseline=make_baseline(features, values[:, used], scores),
        policy=dataset.policy,
        training=TrainingSummary(
            rows=len(target.values),
            features=len(dataset.features),
            left_out=dataset.left_out,
            data_sha256=dataset.fingerprint(),
            validation=dataset.validation.kind,
            held_out_rows=held_out_rows,
            held_out=metrics,
            path=tuple(PathPoint(**asdict(point)) for point in fitted.path),
            notes=(*dataset.notes, *_warnings(fitted, metrics, components)),
            loss=loss_name,
            options=options.model_dump(mode="json"),
        ),
    )


def _held_out(fitted: Fitted, dataset: Dataset) -> tuple[int, dict[str, float]]:
    examples = dataset.validation_examples or dataset.training
    if examples is dataset.training:
        rows, scores = fitted.held_out_rows, fitted.held_out_scores
    else:
        rows, scores = np.arange(len(examples.target)), fitted.model.scores(examples.values)
    return len(rows), measure(
        dataset.target.task,
        dataset.options.task_parameter,
        scores + examples.offsets[rows, None],
        examples.target[rows],
        examples.weights[rows],
    )


def _describe_components(
    model: AdditiveModel, values: Floats, weights: Floats
) -> tuple[ComponentInfo, ...]:
    described = []
    for component, table in zip(model.components, model.tables, strict=True):
        contributions = read_table(table, model.axes(component), values[:, component])
        importance = np.average(np.abs(contributions).mean(axis=1), weights=weights)
        names = tuple(model.features[feature].name for feature in component)
        described.append(
            ComponentInfo(name=JOINER.join(names), features=names, importance=importance)
        )
    return tuple(described)


def _spreads(fitted: Fitted) -> dict[str, tuple[float, ...]]:
    spreads = {}
    for place, component in enumerate(fitted.model.components):
        if len(component) == 1:
            spread = np.std([bag.tables[place] for bag in fitted.bags], axis=0, ddof=1)
            name = fitted.model.features[component[0]].name
            spreads[name] = tuple(float(f"{each:.3g}") for each in spread.ravel())
    return spreads


def _warnings(
    fitted: Fitted, metrics: dict[str, float], components: tuple[ComponentInfo, ...]
) -> Iterator[str]:
    for feature in fitted.opposed:
        declared, found = (
            ("increasing", "falls") if feature.monotone > 0 else ("decreasing", "rises")
        )
        yield (
            f"{quote(feature.name)} is declared {declared}, but over some or all of its range the "
            f"target {found} with it; its effect is flat there, or left out"
        )
    nothing, *models = fitted.path
    if min(point.loss for point in models) > nothing.loss * (1 - LEAST_GAIN):
        yield "the model predicts held-out rows hardly better than a constant does"
    if any(metrics.get(name, 0) >= limit for name, limit in TOO_GOOD.items()):
        strongest = max(components, key=lambda component: component.importance)
        yield (
            f"held-out rows are predicted almost perfectly; check that {quote(strongest.name)} "
            "is known before the outcome is"
        )
