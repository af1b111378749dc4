"""What training has to say of its model: the evidence, the held-out metric, and warnings."""

from collections.abc import Iterator, Sequence

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.centring import centre
from clearsum.core.formula import Component, read_table
from clearsum.core.slots import decode_value
from clearsum.errors import quote
from clearsum.format.finishing import Declaration, Population, describe_components
from clearsum.format.metadata import Detail, Evidence, PathPoint, TrainingSummary, totals_of
from clearsum.review.metrics import loss_among, measure
from clearsum_training.losses.own import LossFunction
from clearsum_training.losses.scaled import evaluate
from clearsum_training.pipeline import FitResult
from clearsum_training.prepare.dataset import Dataset
from clearsum_training.solver.blocks import Block

LEAST_GAIN = 0.001
PATH_POINTS = 12
# Held-out metrics past these usually mean that a feature gives the target away.
TOO_GOOD = {"auc": 0.9999, "r2": 0.9999}


def declare(
    result: FitResult, dataset: Dataset, population: Population, function: LossFunction | None
) -> Declaration:
    """`function` is the user's own loss, if they gave one."""
    options, target = dataset.options, dataset.target
    held_out_rows, metrics, path = _held_out(result, dataset, function)
    offsets, rows = options.offsets(target.task), dataset.training
    return Declaration(
        task=target.task,
        task_parameter=options.task_parameter,
        hierarchy=options.hierarchy,
        target=options.target,
        labels=target.labels,
        offsets=offsets,
        unseen=options.unseen,
        policy=dataset.policy,
        standard_errors=result.standard_errors,
        evidence=_evidence(result),
        training=TrainingSummary(
            rows=len(target.values),
            **totals_of(target.task, offsets, rows.target, np.exp(rows.log_exposures)),
            features=len(dataset.features),
            left_out=dataset.left_out,
            data_sha256=dataset.fingerprint(),
            validation=dataset.validation.kind,
            held_out_rows=held_out_rows,
            held_out=metrics,
            path=path,
            notes=(*dataset.notes, *_warnings(result, metrics, path, population, options.offset)),
            loss=function and function.__name__,
            options=options.model_dump(mode="json"),
        ),
    )


def _evidence(result: FitResult) -> dict[Component, Evidence]:
    def detail(block: Block, kind: str, slots: tuple[int, ...]) -> Detail:
        features = [result.draft.features[each] for each in block.component]
        at = [
            decode_value(feature, feature.axis(len(features)).slot_values()[slot].item())
            for feature, slot in zip(features, slots, strict=False)
        ]
        return Detail.model_validate({"kind": kind, "at": at})

    evidence = {
        each.component: Evidence(
            z=round(each.z, 2),
            needed=round(each.needed, 2),
            kept_for=each.kept_for,
            detail=tuple(detail(each, *own) for own in each.details())
            if isinstance(each, Block)
            else (),
        )
        for each in result.members
    }
    return evidence or {result.draft.components[0]: Evidence(z=0, needed=0, kept_for="nothing")}


def _held_out(
    result: FitResult, dataset: Dataset, function: LossFunction | None
) -> tuple[int, dict[str, float], tuple[PathPoint, ...]]:
    """Return the number of rows, their metrics, and their loss as components are added up."""
    examples, rows, formula = dataset.training, result.held_out_rows, result.trial
    if dataset.validation_examples:
        examples, formula = dataset.validation_examples, result.draft
        rows = np.arange(len(examples.target))
    # Centred as in the file, which gives levels that training never saw their value.
    formula, values = centre(formula, result.shares), examples.values[rows]

    def contribution(place: int, count: int | None = None) -> Floats:
        component = formula.components[place]
        return read_table(formula.tables[place], formula.axes(component), values[:count, component])

    def measured(scores: Floats) -> dict[str, float]:
        task, parameter = dataset.target.task, dataset.options.task_parameter
        return measure(task, parameter, scores, examples.target[rows], examples.weights[rows])

    count = len(formula.components)
    largest_first = sorted(range(count), key=lambda at: -np.abs(contribution(at, 2000)).sum())
    sizes = {0, *np.geomspace(1, count, PATH_POINTS).round().astype(int).tolist()}
    scores, path = formula.intercept + examples.offsets[rows, None], []
    for size in range(count + 1):
        scores = scores + contribution(largest_first[size - 1]) if size else scores
        if size in sizes and (metrics := measured(scores)):
            loss = loss_among(metrics)
            if function is not None:
                losses = evaluate(function, scores, examples.target[rows])
                loss = float(np.average(losses, weights=examples.weights[rows]))
            path.append(PathPoint(components=size, loss=loss))
    return len(rows), metrics, tuple(path)


def _warnings(
    result: FitResult,
    metrics: dict[str, float],
    path: Sequence[PathPoint],
    population: Population,
    offset: str | None,
) -> Iterator[str]:
    for feature in result.opposed:
        declared, found = (
            ("increasing", "falls") if feature.monotone > 0 else ("decreasing", "rises")
        )
        yield (
            f"{quote(feature.name)} is declared {declared}, but over some or all of its range the "
            f"target {found} with it; its effect is flat there, or left out"
        )
    if result.crowded_out:
        yield (
            f"the fit reached its limit of size, and left out {result.crowded_out} of the "
            "components that have evidence; to make room, leave out features that you do not need"
        )
    if result.ran_out_of_steps:
        yield (
            "the fit ran out of steps before it converged, so its tables and evidence are rough; "
            "a smaller model converges sooner"
        )
    constant = "a constant" if offset is None else f"the offset {quote(offset)} plus a constant"
    if not result.members:
        yield f"no component has evidence, so the model is {constant}"
    elif path and path[-1].loss > path[0].loss - LEAST_GAIN * abs(path[0].loss):
        yield f"the model predicts held-out rows hardly better than {constant} does"
    if any(metrics.get(name, 0) >= limit for name, limit in TOO_GOOD.items()):
        components = describe_components(centre(result.draft, result.shares), population.sample())
        strongest = max(components, key=lambda component: component.importance)
        suspects = [quote(strongest.name)] * (strongest.importance > 0 or offset is None)
        suspects += [] if offset is None else [f"the offset {quote(offset)}"]
        yield (
            f"held-out rows are predicted almost perfectly; check that {' and '.join(suspects)} "
            f"{'are' if len(suspects) > 1 else 'is'} known before the outcome is"
        )
