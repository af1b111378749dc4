"""Judge a model on rows: how well it predicts their outcomes, for whom, and since when."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python
from scipy.special import expit, softmax

from clearsum.cells.frame import Frame, as_frame
from clearsum.errors import ClearsumError, quote
from clearsum.model import Model
from clearsum.review import impact
from clearsum.review.calibration import Agreement, Expectation, amount_name, expectation_of
from clearsum.review.drift import Drift, baseline_of, measure_drift
from clearsum.review.estimates import FEWEST_ROWS, Interval, Ranking
from clearsum.review.fairness import Group, describe_groups, protected_groups
from clearsum.review.groups import Groups, by_feature
from clearsum.review.holding import Holding, hold_each_feature
from clearsum.review.metrics import intervals_of, values_of
from clearsum.review.months import Month, by_month, logged_declines, notes_on_outcomes
from clearsum.review.ranking import (
    Cutoff,
    Gain,
    LorenzPoint,
    cutoffs,
    gains,
    headline_metrics,
    is_shareable,
    lorenz_curve,
)
from clearsum.review.scored import Observed, Scored, score_rows


@dataclass(frozen=True)
class ClassFigures:
    """One class of many, against all the others."""

    metrics: dict[str, float]
    intervals: dict[str, Interval | None]
    calibration: list[Agreement]
    gains: list[Gain]


@dataclass(frozen=True)
class Evaluation:
    """What `clearsum evaluate --json` prints; docs/evaluation.md explains each key.

    `quantity` says what `calibration` and `by_feature` average, and `gains_of` what `gains` do.
    With no outcomes, all that follows `notes` is empty.
    """

    model: dict[str, str]
    rows: int
    outcomes: int
    drift: list[Drift]
    notes: list[str]
    metrics: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, Interval | None] = field(default_factory=dict)
    quantity: str | None = None
    calibration: list[Agreement] = field(default_factory=list)
    by_feature: dict[str, list[Agreement]] = field(default_factory=dict)
    gains_of: str | None = None
    gains: list[Gain] = field(default_factory=list)
    cutoffs: list[Cutoff] = field(default_factory=list)
    lorenz: list[LorenzPoint] = field(default_factory=list)
    classes: dict[str, ClassFigures] = field(default_factory=dict)
    groups: dict[str, dict[str, Group]] = field(default_factory=dict)
    holding: dict[str, list[Holding]] = field(default_factory=dict)
    months: list[Month] = field(default_factory=list)

    def as_plain_data(self) -> dict[str, Any]:
        plain: dict[str, Any] = to_jsonable_python(self, inf_nan_mode="null")
        for each, drift in zip(plain["drift"], self.drift, strict=True):
            each["verdict"] = drift.verdict
        return plain


def evaluate(model: Model, data: Any, protected: Sequence[str] | str = ()) -> dict[str, Any]:
    """Measure a model on rows with outcomes. `clearsum evaluate` does the same.

    Parameters
    ----------
    model : Model
    data : frame
        Rows with the target, which the model was not trained on. Some may have no outcome.
    protected : str, or list of str
        Columns that put people into groups. They need not be features.

    Returns
    -------
    dict
        What `clearsum evaluate --json` prints. Each table in it is a list of rows.

    Raises
    ------
    ClearsumError
        If a column is absent, or an outcome is not one that the model can predict.

    Examples
    --------
    >>> figures = clearsum.evaluate(model, applications)
    >>> figures["metrics"]["auc"], figures["intervals"]["auc"]
    >>> figures["cutoffs"][0]["approval_rate"]
    """
    columns = [protected] if isinstance(protected, str) else list(protected)
    return evaluate_frames(model, [as_frame(data)], columns).as_plain_data()


def evaluate_frames(
    model: Model,
    frames: Iterable[Frame],
    protected: Sequence[str] = (),
    needs_outcomes: bool = True,
) -> Evaluation:
    """Without `needs_outcomes`, rows that have none still give their drift."""
    metadata, notes = model.metadata, list[str]()
    with score_rows([model], frames, protected, notes, needs_outcomes) as (observed, (scored,)):
        outcomes, target = int(observed.known.sum()), quote(metadata.target)
        identity = {"name": model.name, "id": model.id}
        evaluation = Evaluation(identity, len(observed), outcomes, _drift(scored), notes)
        if outcomes:
            notes += _cautions(scored, observed)
            grouped = {column: protected_groups(column, scored, observed) for column in protected}
            notes += _notes_on_groups(grouped)
            return _judged(evaluation, scored, observed, grouped)
    lack = f"outcome in the column {target}" if observed.has_target_column else f"column {target}"
    if needs_outcomes:
        raise ClearsumError(f"the data has no {lack}; clearsum drift and compare need none")
    notes.append(f"the data has no {lack}, so only drift is shown")
    return evaluation


def _drift(scored: Scored) -> list[Drift]:
    model, baseline = scored.model, baseline_of(scored.model.file)
    counts = baseline.no_counts()
    for span, inputs in scored.inputs.parts():
        for total, own in zip(counts, baseline.count(inputs, scored.scores[span]), strict=True):
            total += own
    return measure_drift(baseline, model.features, model.labels, counts)


def _cautions(scored: Scored, observed: Observed) -> list[str]:
    metadata, target = scored.metadata, observed.target[observed.known]
    notes = notes_on_outcomes(observed, metadata)
    if len(target) < FEWEST_ROWS:
        notes.append(f"intervals need {FEWEST_ROWS} outcomes or more")
    if metadata.labels and not np.ptp(target):
        only = quote(metadata.labels[int(target[0])])
        notes.append(f"every outcome is {only}, so there is no AUC, Gini or KS")
    if not metadata.labels and not is_shareable(target):
        notes.append("Gini, lift and the Lorenz curve need outcomes of 0 or more, with some above")
    if len(target) == metadata.training.rows:
        notes.append(
            "the model was trained on as many rows; if it was these, the figures flatter it"
        )
    return notes


def _notes_on_groups(grouped: dict[str, Groups]) -> list[str]:
    return [
        f"{quote(column)} does not have two groups of {impact.FEWEST_ROWS} rows or more, so it "
        "cannot show a gap"
        for column, groups in grouped.items()
        if not impact.can_be_compared(groups)
    ]


def _judged(
    evaluation: Evaluation, scored: Scored, observed: Observed, grouped: dict[str, Groups]
) -> Evaluation:
    """Each step lets go of its arrays before the next, which keeps the peak of memory low."""
    evaluation = _with_metrics(evaluation, scored, observed)
    evaluation = _with_agreements(evaluation, scored, observed, grouped)
    evaluation = replace(evaluation, holding=hold_each_feature(scored, observed, grouped))
    if scored.metadata.task == "multiclass":
        return replace(evaluation, classes=_by_class(scored, observed))
    add = _with_cutoffs if scored.metadata.task == "binary" else _with_lorenz_curve
    return add(evaluation, scored, observed)


def _with_metrics(evaluation: Evaluation, scored: Scored, observed: Observed) -> Evaluation:
    estimates = headline_metrics(scored, observed, observed.known)
    return replace(evaluation, metrics=values_of(estimates), intervals=intervals_of(estimates))


def _with_agreements(
    evaluation: Evaluation, scored: Scored, observed: Observed, grouped: dict[str, Groups]
) -> Evaluation:
    metadata, expectation = scored.metadata, expectation_of(scored, observed)
    features = enumerate(zip(metadata.features, metadata.baseline.features, strict=True))
    return replace(
        evaluation,
        quantity=expectation.quantity,
        calibration=expectation.by_tenth(),
        by_feature={
            feature.name: expectation.by(
                by_feature(feature, bins, scored.inputs.column(place)[observed.known])
            )
            for place, (feature, bins) in features
        },
        groups={
            column: describe_groups(scored, observed, expectation, groups)
            for column, groups in grouped.items()
        },
        months=by_month(scored, observed, expectation),
    )


def _with_cutoffs(evaluation: Evaluation, scored: Scored, observed: Observed) -> Evaluation:
    policy, known, scores = scored.metadata.policy, observed.known, scored.scores[:, 0]
    adverse = int(policy.adverse == "higher")
    is_bad, chance = observed.target[known] == adverse, expit(policy.adverse_sign * scores[known])
    return replace(
        evaluation,
        cutoffs=cutoffs(policy, scores, observed, logged_declines(observed.frame, scored.metadata)),
        gains_of=f"share of {scored.metadata.labels[adverse]}",
        gains=gains(chance, is_bad * 1.0, observed.weights[known]) if is_bad.any() else [],
    )


def _with_lorenz_curve(evaluation: Evaluation, scored: Scored, observed: Observed) -> Evaluation:
    known = observed.known
    if not is_shareable(observed.target[known]):
        return evaluation
    rates, exposures = scored.rates[known, 0], scored.exposures[known]
    predicted = np.exp(rates) if scored.metadata.link == "log" else rates
    rows = predicted, observed.target[known] / exposures, observed.weights[known] * exposures
    return replace(
        evaluation,
        gains_of=amount_name(scored.metadata),
        gains=gains(*rows),
        lorenz=lorenz_curve(*rows),
    )


def _by_class(scored: Scored, observed: Observed) -> dict[str, ClassFigures]:
    known, classes = observed.known, {}
    chances, weights = softmax(scored.scores[known], axis=1), observed.weights[known]
    for place, label in enumerate(scored.metadata.labels):
        own, chance = (observed.target[known] == place) * 1.0, chances[:, place]
        estimates = {}
        if np.ptp(own):
            ranking = Ranking.of(chance, weights * own, weights * (1 - own))
            auc = ranking.area()
            estimates = {"auc": auc, "gini": auc.scaled(2, -1), "ks": ranking.widest_gap()}
        classes[str(label)] = ClassFigures(
            values_of(estimates),
            intervals_of(estimates),
            Expectation.of_share(f"share of {label}", own, chance, weights).by_tenth(),
            gains(chance, own, weights) if own.any() else [],
        )
    return classes
