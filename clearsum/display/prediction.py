"""One prediction in words, in its model's own units. Notebooks and the service's pages share it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clearsum.arrays import Floats
from clearsum.caching import cached_property
from clearsum.core.features import Feature, NumericFeature
from clearsum.core.policy import MISSING_CODE, Policy, code_name
from clearsum.core.slots import slot_label
from clearsum.core.tasks import Label
from clearsum.display.numerals import amount, as_given, chance, factor
from clearsum.format.metadata import Metadata

# Of an input, where it is quoted beside its effect.
INPUT_DIGITS = 7
ANSWER_DIGITS = 5

Value = float | str | None


class RowPoints(NamedTuple):
    total: int
    base: int
    contributions: Sequence[int]


class Reading(NamedTuple):
    """What the model made of one input. `note` is empty if there was nothing unusual in it."""

    name: str
    used: str
    note: str = ""


@dataclass(frozen=True)
class Prediction:
    """One row's results. Each array's last axis has the model's outputs, even if there is one.

    `inputs` holds the features and offsets as interpreted, and `flags` the kind of each flag.
    """

    metadata: Metadata
    inputs: Mapping[str, Value]
    flags: Mapping[str, str]
    predicted: Label
    mean: Floats
    score: Floats
    intercept: Floats
    contributions: Floats
    points: RowPoints | None
    reasons: Sequence[Mapping[str, Any]]

    @property
    def ranked_outputs(self) -> list[int]:
        """The likeliest class first, for a multiclass model; otherwise just 0."""
        return list(map(int, np.argsort(-self.score, kind="stable")))

    @property
    def answer(self) -> str:
        if self.metadata.labels:
            return str(self.predicted)
        return amount(float(self.predicted), ANSWER_DIGITS)

    @property
    def probabilities(self) -> list[tuple[Label, str]]:
        """The positive class with its probability, or all of a multiclass model's, or none."""
        labels, policy = self.metadata.labels, self.metadata.policy
        if self.metadata.task == "binary":
            return [(labels[1], chance(self.mean[0], apart_from=policy.cutoff))]
        return [(labels[at], chance(self.mean[at])) for at in self.ranked_outputs if labels]

    @property
    def sentences(self) -> list[str]:
        """What a reader needs beside the answer, to know what it means."""
        match self.metadata.task:
            case "binary":
                return self._against_the_cutoff()
            case "multiclass":
                (_, chance), (second, its_chance), *_ = self.probabilities
                return [
                    f"That is the likeliest class, with a probability of {chance}.",
                    f"The runner-up is {second}, with {its_chance}.",
                ]
            case "quantile":
                share = f"{amount(100 * (self.metadata.task_parameter or 0), 6)}%"
                return [f"That is a quantile: {share} of such cases should be at or below it."]
            case _:
                return self._as_a_rate()

    @property
    def meaning_of_reasons(self) -> str:
        metadata = self.metadata
        compared = "compared with the average of the training data"
        if metadata.task == "multiclass":
            return f"These counted most towards {self.predicted}, {compared}."
        if metadata.task != "binary":
            moved = "raised" if metadata.policy.adverse == "higher" else "lowered"
            return f"These {moved} the prediction most, {compared}."
        adverse = metadata.labels[metadata.policy.adverse == "higher"]
        counted = f"counted most towards {metadata.target} = {adverse}, {compared}"
        if self.predicted == adverse:
            return f"These {counted}."
        return (
            f"The prediction is {self.predicted}, so these are not reasons for it, and not grounds "
            f"for a refusal. They {counted}, and were not enough to cross the cut-off."
        )

    def effect_of(self, impact: float) -> str:
        """Say what a reason did, given its push in the adverse direction."""
        metadata, policy = self.metadata, self.metadata.policy
        if policy.points:
            lost = amount(impact * abs(policy.points_for_each_unit), 2)
            return f"costs {lost} {'point' if lost == '1' else 'points'}"
        match metadata.link:
            case "logit":
                return f"multiplies the odds by {factor(impact)}"
            case "log":
                return f"multiplies the prediction by {factor(policy.adverse_sign * impact)}"
            case "softmax":
                return f"adds {amount(impact, 3)} to that class's score"
            case _:
                return f"{'adds' if policy.adverse == 'higher' else 'takes off'} {amount(impact)}"

    @cached_property
    def readings(self) -> dict[str, Reading]:
        metadata = self.metadata
        readings = [self._reading(each) for each in metadata.features]
        for offset in metadata.offsets:
            used = as_given(float(self.inputs[offset.name] or 0), INPUT_DIGITS)
            readings.append(Reading(offset.name, used))
        return {each.name: each for each in readings}

    def _against_the_cutoff(self) -> list[str]:
        metadata, policy = self.metadata, self.metadata.policy
        ((positive, chance),) = self.probabilities
        side = "above" if self.predicted == positive else "not above"
        sentences = [
            f"The probability that {metadata.target} is {positive} is {chance}, which is {side} "
            f"the cut-off of {amount(100 * policy.cutoff, 6)}%."
        ]
        return sentences + (self._in_points(self.points.total) if self.points else [])

    def _in_points(self, total: int) -> list[str]:
        policy = self.metadata.policy
        cutoff, exact = cutoff_points(policy), _points_at(policy, self.score[0])
        sentences = [
            f"The case has {total} points, where more is better, and the cut-off lies at "
            f"{amount(cutoff, ANSWER_DIGITS)}."
        ]
        # Rounding can carry the points onto the cut-off, or across it.
        if abs(total - cutoff) <= 0.5 and not math.isclose(exact, total):
            sentences.append(
                f"What counts is the points before rounding, {amount(exact, ANSWER_DIGITS)}, which "
                f"are just {'above' if exact > cutoff else 'below'} it."
            )
        return sentences

    def _as_a_rate(self) -> list[str]:
        return [
            f"That is for an exposure of {as_given(exposure, INPUT_DIGITS)} ({offset.name}), at a "
            f"rate of {amount(self.mean[0] / exposure, ANSWER_DIGITS)} for each unit of exposure."
            for offset in self.metadata.offsets
            if offset.kind == "exposure"
            for exposure in [float(self.inputs[offset.name] or 0)]
        ]

    def _reading(self, feature: Feature) -> Reading:
        name, value, flag = feature.name, self.inputs[feature.name], self.flags.get(feature.name)
        wording = self.metadata.policy.code_wording.get(name, {})
        if value is None:
            how = "has an effect of its own" if feature.missing_seen else "counts as the average"
            meaning = f" ({wording[MISSING_CODE]})" if MISSING_CODE in wording else ""
            return Reading(name, slot_label("missing"), f"is missing{meaning}, which {how}")
        used = _as_text(feature, value)
        if flag == "special":
            meaning = f": {wording[code]}" if (code := code_name(value)) in wording else ""
            return Reading(name, used, f"has the special code {code}{meaning}")
        if flag == "unseen":
            note = "has a level that training never saw, so it counts as the average"
            return Reading(name, used, note)
        if flag == "out_of_range" and isinstance(feature, NumericFeature):
            held = min(max(float(value), feature.knots[0]), feature.knots[-1])
            if held == value:
                return Reading(name, used, f"is {used}, which is neither true nor false")
            edge, side = _as_text(feature, held), "below" if held > float(value) else "above"
            note = f"is {used}, {side} the training range, so the model used {edge}"
            return Reading(name, edge, note)
        return Reading(name, used)


def _as_text(feature: Feature, value: float | str) -> str:
    if isinstance(value, str):
        return value
    if feature.kind == "boolean" and value in (0, 1):
        return "true" if value else "false"
    return as_given(value, INPUT_DIGITS)


def cutoff_points(policy: Policy) -> float:
    return _points_at(policy, policy.cutoff_score)


def _points_at(policy: Policy, score: float) -> float:
    return (score - policy.score_at(0)) * policy.points_for_each_unit
