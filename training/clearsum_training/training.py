"""Train on a prepared data set, and describe the result for the model file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace

import numpy as np
from tqdm import tqdm

from clearsum.additive import AdditiveModel, read_table
from clearsum.attribution import JOINER
from clearsum.errors import quote
from clearsum.format.metadata import LINKS, ComponentInfo, Metadata, PathPoint, TrainingSummary
from clearsum_training.fit.hardware import choose_device, computing_with
from clearsum_training.fit.losses import LogisticLoss, Loss, SoftmaxLoss, SquaredLoss
from clearsum_training.fit.pipeline import Fitted, fit
from clearsum_training.fit.progress import Progress
from clearsum_training.fit.settings import Settings
from clearsum_training.metrics import measure
from clearsum_training.prepare.dataset import Dataset
from clearsum_training.prepare.target import Target

# Rows beyond this add nothing to a figure that only ranks components.
IMPORTANCE_ROWS = 50_000
LEAST_GAIN = 0.001
# Held-out metrics past these usually mean that a feature gives the target away.
TOO_GOOD = {"auc": 0.9999, "r2": 0.9999}


@dataclass(frozen=True)
class TrainedModel:
    model: AdditiveModel
    metadata: Metadata


def train(dataset: Dataset, show_progress: bool = False) -> TrainedModel:
    options = dataset.options
    settings = Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})
    loss = _loss_for(dataset.target)
    device = choose_device(options.device, dataset.values.size * loss.outputs)
    with computing_with(options.threads), _progress_bar(show_progress) as progress:
        fitted = fit(
            dataset.features,
            dataset.joints,
            dataset.values,
            dataset.target.values,
            dataset.weights,
            loss,
            settings,
            device,
            progress,
        )
    model = _without_unused_features(fitted.model)
    return TrainedModel(model, _describe(fitted, model, dataset))


def _loss_for(target: Target) -> Loss:
    if target.task == "multiclass":
        return SoftmaxLoss(len(target.labels))
    return LogisticLoss() if target.task == "binary" else SquaredLoss()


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
    used = sorted({feature for component in model.components for feature in component})
    return replace(
        model,
        features=tuple(model.features[feature] for feature in used),
        components=tuple(tuple(map(used.index, component)) for component in model.components),
    )


def _describe(fitted: Fitted, model: AdditiveModel, dataset: Dataset) -> Metadata:
    options, target, held_out = dataset.options, dataset.target, fitted.held_out
    components = _describe_components(fitted.model, dataset)
    metrics = measure(target.task, held_out.scores, held_out.target, held_out.weights)
    shares = dict(zip(dataset.features, fitted.shares, strict=True))
    return Metadata(
        task=target.task,
        link=LINKS[target.task],
        hierarchy=options.hierarchy,
        target=options.target,
        labels=target.labels,
        unseen=options.unseen,
        features=model.features,
        shares={feature.name: tuple(shares[feature]) for feature in model.features},
        components=components,
        policy=dataset.policy,
        training=TrainingSummary(
            rows=len(dataset.values),
            features=len(dataset.features),
            held_out_rows=len(held_out.target),
            held_out=metrics,
            path=tuple(PathPoint(**asdict(point)) for point in fitted.path),
            notes=(*dataset.notes, *_warnings(fitted, metrics, components)),
            options=options.model_dump(mode="json", exclude={"device", "threads"}),
        ),
    )


def _describe_components(model: AdditiveModel, dataset: Dataset) -> tuple[ComponentInfo, ...]:
    rows = slice(None, None, len(dataset.values) // IMPORTANCE_ROWS + 1)
    described = []
    for component, table in zip(model.components, model.tables, strict=True):
        contributions = read_table(table, model.axes(component), dataset.values[rows, component])
        importance = np.average(np.abs(contributions).mean(axis=1), weights=dataset.weights[rows])
        names = tuple(model.features[feature].name for feature in component)
        described.append(
            ComponentInfo(name=JOINER.join(names), features=names, importance=importance)
        )
    return tuple(described)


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
