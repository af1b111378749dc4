"""The columns of `clearsum score`, in the order of `Explanation.to_arrow`."""

import json
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from sqlglot import exp

from clearsum.arrays import Ints
from clearsum.core.policy import Policy
from clearsum.core.tasks import Label
from clearsum.exports.sql.cells import Reading, read_feature, read_offset
from clearsum.exports.sql.dialects import Dialect
from clearsum.exports.sql.reasons import attribute, find_reasons
from clearsum.exports.sql.steps import Steps
from clearsum.exports.sql.syntax import (
    BIGINT,
    NULL,
    Node,
    add,
    call,
    case,
    cast,
    divide,
    double,
    equal,
    greater,
    less,
    multiply,
    negate,
    subtract,
    whole,
)
from clearsum.exports.sql.tables import TableReader
from clearsum.format.model_file import ModelFile
from clearsum.scoring.attribution import Attributor

Column = tuple[str, Node]

# PostgreSQL stops where EXP underflows or overflows. The first leaves room for a division.
LOWEST_EXPONENT, HIGHEST_EXPONENT = -700, math.log(np.finfo(float).max)


def result_columns(
    steps: Steps, file: ModelFile, contributions: bool, reasons: bool
) -> Iterator[Column]:
    results = _Results(steps, file, names_terms=contributions or reasons)
    yield from results.predictions()
    if contributions:
        yield from results.contributions()
    if reasons:
        yield from results.reasons()
    yield "flags", _flags(steps, results.readings)


class _Results:
    """A list of expressions has one for each output. `_terms` is [components][outputs]."""

    def __init__(self, steps: Steps, file: ModelFile, names_terms: bool) -> None:
        self._steps, self._metadata, self._formula = steps, file.metadata, file.formula
        metadata, formula = file.metadata, file.formula
        refuses_unseen = metadata.unseen == "refuse"
        self.readings = [read_feature(steps, each, refuses_unseen) for each in metadata.features]
        offsets = [read_offset(steps, each) for each in metadata.offsets]
        self._offset = [steps.let("offset", add(*offsets))] if offsets else []

        tables = list(zip(formula.components, formula.tables, strict=True))
        self._card_base: int | None = None
        points: list[Ints] = []
        if whole_points := metadata.whole_points():
            self._card_base, points = whole_points
        self._card = list(zip(formula.components, points, strict=False))
        self._reader = TableReader(steps, self.readings, [*tables, *self._card])
        self._terms = [self._reader.read(own, table, len(own)) for own, table in tables]
        if names_terms:  # Otherwise they need no columns, of which PostgreSQL allows few.
            self._terms = [[steps.let("contribution", each) for each in own] for own in self._terms]
        self._intercept = list(map(double, formula.intercept))
        self._scores = [
            steps.let("score", add(steps.sum(terms), *self._offset, intercept))
            for *terms, intercept in zip(*self._terms, self._intercept, strict=True)
        ]
        if metadata.task == "multiclass":
            self._highest = steps.let("highest", call("GREATEST", *self._scores))

    def predictions(self) -> Iterator[Column]:
        metadata, steps, score = self._metadata, self._steps, self._scores[0]
        # As in `Explanation`, labels take one type: 1 and 2.5 are both floats.
        labels = [_label(steps.dialect, each) for each in np.array(metadata.labels).tolist()]
        if metadata.link == "softmax":
            powers = [
                steps.let("power", _exp(subtract(each, self._highest))) for each in self._scores
            ]
            total = steps.let("total", steps.sum(powers))
            yield "prediction", self._of_predicted_class(labels)
            yield from self._by_class("probability", [divide(each, total) for each in powers])
        elif metadata.link == "logit":
            is_positive = greater(score, double(metadata.policy.cutoff_score))
            yield "prediction", case([(is_positive, labels[1])], labels[0])
            odds = _exp(call("LEAST", score, double(-LOWEST_EXPONENT)))
            odds = steps.let("odds", odds)
            yield "probability", divide(odds, add(double(1), odds))
        else:
            yield "prediction", _exp(score) if metadata.link == "log" else score
        yield from self._by_class("score", self._scores)
        if metadata.policy.points is not None:
            yield "points", self._points()[0]

    def contributions(self) -> Iterator[Column]:
        names = [each.name for each in self._metadata.components]
        yield from self._by_class("intercept", self._intercept)
        yield from (("offset", each) for each in self._offset)
        for name, terms in zip(names, self._terms, strict=True):
            yield from self._by_class(f"contribution:{name}", terms)
        if self._metadata.policy.points is not None:
            _, base, parts = self._points()
            yield "base_points", base
            yield from zip((f"points:{name}" for name in names), parts, strict=True)

    def reasons(self) -> Iterator[Column]:
        policy = self._metadata.policy
        attributor = Attributor(self._formula, self._metadata.shares)
        attributions = attribute(self._steps, attributor, self._reader, self._terms)
        for name, own in zip(attributor.names, attributions, strict=True):
            yield from self._by_class(f"attribution:{name}", own)
        if self._metadata.task == "multiclass":
            pushes = list(map(self._of_predicted_class, attributions))
        else:
            pushes = [each if policy.adverse_sign > 0 else negate(each) for (each,) in attributions]
        texts = find_reasons(self._steps, attributor, policy, self.readings, pushes)
        yield from ((f"reason:{rank}", text) for rank, text in enumerate(texts, start=1))

    def _points(self) -> tuple[Node, Node, list[Node]]:
        """Return the total, the base and each component's points, as `Explanation.points` does."""
        steps, policy = self._steps, self._metadata.policy
        if self._card_base is not None:
            base = cast(whole(self._card_base), BIGINT)
            parts = [steps.let("points", self._reader.read_whole(*each)) for each in self._card]
            return steps.sum([base, *parts]), base, parts
        base = cast(whole(policy.running_points(self._formula.intercept)[0]), BIGINT)
        running = [
            _running_points(steps, policy, add(total, *self._intercept))
            for total in steps.running_sums(term for (term,) in self._terms)
        ]
        parts = [subtract(after, before) for before, after in pairwise([base, *running])]
        return _running_points(steps, policy, self._scores[0]), base, parts

    def _of_predicted_class(self, values: Sequence[Node]) -> Node:
        is_highest = [equal(each, self._highest) for each in self._scores]
        return case(zip(is_highest, values, strict=True), NULL)

    def _by_class(self, name: str, values: Sequence[Node]) -> Iterator[Column]:
        if self._metadata.task == "multiclass":
            return zip((f"{name}:{label}" for label in self._metadata.labels), values, strict=True)
        return zip([name], values, strict=True)


def _running_points(steps: Steps, policy: Policy, score: Node) -> Node:
    """`Policy.running_points`, operation for operation."""
    assert policy.points is not None
    scorecard = policy.points
    favourable = negate(score) if policy.adverse_sign > 0 else score
    log_odds = subtract(favourable, double(math.log(scorecard.base_odds)))
    scaled = divide(multiply(double(scorecard.points_to_double), log_odds), double(math.log(2)))
    exact = steps.let("exact_points", add(double(scorecard.base_score), scaled))
    return steps.let("points", cast(steps.dialect.round_to_even(exact), BIGINT))


def _exp(exponent: Node) -> Node:
    extremes = [
        (less(exponent, double(LOWEST_EXPONENT)), double(0)),
        (greater(exponent, double(HIGHEST_EXPONENT)), double(math.inf)),
    ]
    return case(extremes, call("EXP", exponent))


def _label(dialect: Dialect, label: Label) -> Node:
    if isinstance(label, str):
        return dialect.text(label)
    if isinstance(label, bool):
        return exp.Boolean(this=label)
    return double(label) if isinstance(label, float) else whole(label)


def _flags(steps: Steps, readings: Sequence[Reading]) -> Node:
    text, parts = steps.dialect.text, []
    for reading in readings:
        name = reading.feature.name
        branches = [
            (holds, text(json.dumps({"feature": name, "kind": kind}, ensure_ascii=False)))
            for holds, kind in reading.flags()
        ]
        parts.append(case(branches, NULL))
    joined = steps.let("flags", steps.dialect.join(", ", parts))
    return case([(equal(joined, text("")), joined)], call("CONCAT", text("["), joined, text("]")))
