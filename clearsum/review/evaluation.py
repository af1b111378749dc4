"""Judge a model on rows: drift, and where the outcomes are there, how well it predicts them."""

from dataclasses import dataclass

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.cells.frame import Frame
from clearsum.cells.text import NameMatcher
from clearsum.core.baseline import Bins
from clearsum.core.features import CategoricalFeature, Feature
from clearsum.core.policy import code_name
from clearsum.core.slots import decode_value
from clearsum.errors import ClearsumError, quote
from clearsum.explanation import Explanation
from clearsum.format.metadata import Metadata
from clearsum.model import Model
from clearsum.review.drift import Drift, baseline_of, measure_drift
from clearsum.review.metrics import measure
from clearsum.review.outcomes import Rows, read_outcomes, usable_rows

MOST_LEVELS = 20
CALIBRATION_GROUPS = 10


@dataclass(frozen=True)
class Comparison:
    """Weighted means in groups of rows. A group is a name, or the range of its numbers."""

    name: str
    groups: list[str | tuple[float, float]]
    weight: Floats
    actual: Floats
    expected: Floats
    standard_error: Floats


@dataclass(frozen=True)
class Accuracy:
    """`quantity` says what the comparisons average."""

    rows: int
    metrics: dict[str, float]
    quantity: str
    calibration: Comparison
    by_feature: list[Comparison]


@dataclass(frozen=True)
class Evaluation:
    rows: int
    drifts: list[Drift]
    accuracy: Accuracy | None
    notes: list[str]


def evaluate(model: Model, frame: Frame) -> Evaluation:
    metadata, notes = model.metadata, []
    if not len(frame):
        raise ClearsumError("the data has no rows")
    scored = model.explain_encoded(model.encode(frame), contributions=False)
    baseline = baseline_of(model.file)
    counts = baseline.count(scored.values, scored.score)
    drifts = measure_drift(baseline, model.features, model.labels, counts)

    columns, weight = NameMatcher(list(frame.names)), metadata.training.options.get("weight")
    if not columns.candidates(metadata.target):
        notes.append(f"the data has no column {quote(metadata.target)}, so only drift is shown")
        return Evaluation(len(frame), drifts, None, notes)
    if weight and not columns.candidates(weight):
        notes.append(f"the data has no column {quote(weight)}, so all rows weigh the same")
        weight = None
    rows = usable_rows(frame, metadata.target, weight, metadata.offsets, notes, metadata.labels)
    return Evaluation(len(frame), drifts, _judge(model, rows) if len(rows.frame) else None, notes)


def _judge(model: Model, rows: Rows) -> Accuracy:
    metadata = model.metadata
    scored = model.explain_encoded(model.encode(rows.frame), contributions=False)
    target = read_outcomes(rows.frame, metadata.target, metadata.task, metadata.labels)
    scores = scored.score.reshape(len(target), -1)
    metrics = measure(metadata.task, metadata.task_parameter, scores, target, rows.weights)
    quantity, outcomes = _outcomes(metadata, scored, target, rows)

    predicted = scored.score if metadata.task == "quantile" else outcomes.expected
    cuts = np.quantile(predicted, np.arange(1, CALIBRATION_GROUPS) / CALIBRATION_GROUPS)
    calibration = outcomes.compare("prediction", *_ranges(Bins(cuts=tuple(cuts)), predicted))
    by_feature = [
        outcomes.compare(feature.name, *_group(feature, bins, column))
        for feature, bins, column in zip(
            metadata.features, metadata.baseline.features, scored.values.T, strict=True
        )
    ]
    return Accuracy(len(target), metrics, quantity, calibration, by_feature)


@dataclass(frozen=True)
class _Outcomes:
    actual: Floats
    expected: Floats
    weights: Floats

    def compare(
        self, name: str, groups: list[str | tuple[float, float]], places: Ints
    ) -> Comparison:
        shares = self.weights / np.bincount(places, self.weights)[places]
        actual, expected = (
            np.bincount(places, shares * each) for each in (self.actual, self.expected)
        )
        # From the residuals, so that a group with one outcome only does not look certain.
        variance = np.bincount(places, (shares * (self.actual - self.expected)) ** 2)
        weight = np.bincount(places, self.weights)
        return Comparison(name, groups, *np.array([weight, actual, expected, variance**0.5]))


def _outcomes(
    metadata: Metadata, scored: Explanation, target: Floats, rows: Rows
) -> tuple[str, _Outcomes]:
    mean, weights = scored.mean, rows.weights
    if metadata.task == "binary":
        return f"share of {metadata.labels[1]}", _Outcomes(target, mean, weights)
    if metadata.task == "multiclass":
        is_right = (mean.argmax(axis=1) == target).astype(float)
        return "share predicted right", _Outcomes(is_right, mean.max(axis=1), weights)
    if metadata.task == "quantile":
        promised = np.full(len(target), metadata.task_parameter)
        return "share at or below", _Outcomes((target <= mean).astype(float), promised, weights)
    if metadata.offsets and metadata.offsets[0].kind == "exposure":
        exposure = np.exp(rows.log_exposures)
        rates = _Outcomes(target / exposure, mean / exposure, weights * exposure)
        return f"{metadata.target} / {metadata.offsets[0].name}", rates
    return f"mean {metadata.target}", _Outcomes(target, mean, weights)


def _group(
    feature: Feature, bins: Bins, values: Floats
) -> tuple[list[str | tuple[float, float]], Ints]:
    if not isinstance(feature, CategoricalFeature):
        return _ranges(bins, values)
    codes, places = np.unique(np.minimum(values, MOST_LEVELS), return_inverse=True)
    names = (
        "(other levels)" if code == MOST_LEVELS else decode_value(feature, code) for code in codes
    )
    return [str(name or "(missing)") for name in names], places


def _ranges(bins: Bins, values: Floats) -> tuple[list[str | tuple[float, float]], Ints]:
    filled, places = np.unique(bins.locate(values), return_inverse=True)
    names = [*(f"code {code_name(code)}" for code in bins.special), "(missing)"]
    groups: list[str | tuple[float, float]] = []
    for place, own in enumerate(filled - len(bins.cuts) - 1):
        inside = values[places == place]
        groups.append(names[own] if own >= 0 else (inside.min(), inside.max()))
    return groups, places
