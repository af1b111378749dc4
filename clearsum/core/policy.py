"""How a score becomes a decision with reasons. The model file holds this, so its id covers it."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from clearsum.arrays import Floats, Ints
from clearsum.core.tasks import Label

# Stands beside the special codes in `Policy.code_wording`.
MISSING_CODE = "missing"

Wording = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Scorecard(BaseModel):
    """`base_score` points mean favourable odds of `base_odds` to 1."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    base_score: float = Field(default=600, ge=-1e6, le=1e6)
    base_odds: float = Field(default=50, gt=0)
    points_to_double: float = Field(default=20, gt=0, le=1e6)


class Action(BaseModel):
    """What an applicant can do about a feature: which way, how far, and to which levels."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    move: Literal["up", "down", "any"] = "any"
    at_most: float | None = Field(default=None, gt=0)
    to: tuple[str, ...] = ()


class Policy(BaseModel):
    """`wording` is keyed by feature, joint lattice or group; `code_wording` by feature and code."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    adverse: Literal["higher", "lower"] = "higher"
    cutoff: float = Field(default=0.5, gt=0, lt=1)
    reasons: int = Field(default=4, ge=1)
    wording: dict[str, Wording] = {}
    code_wording: dict[str, dict[str, Wording]] = {}
    groups: dict[str, tuple[str, ...]] = {}
    points: Scorecard | None = None
    actions: dict[str, Action] = {}

    @property
    def adverse_sign(self) -> int:
        return 1 if self.adverse == "higher" else -1

    @property
    def cutoff_score(self) -> float:
        return math.log(self.cutoff / (1 - self.cutoff))

    def reasons_for(self, target: str, labels: Sequence[Label]) -> str:
        """Say what a reason is a reason for, in words that can follow "Reasons for"."""
        if not labels:
            return f"{self.adverse} {target}"
        if len(labels) > 2:
            return f"the predicted {target}"
        return f"{target} = {labels[self.adverse == 'higher']}"

    @property
    def points_for_each_unit(self) -> float:
        """What a rise of 1 in the score does to the points."""
        assert self.points is not None
        return -self.adverse_sign * self.points.points_to_double / math.log(2)

    def score_at(self, points: float) -> float:
        assert self.points is not None
        at_base = -self.adverse_sign * math.log(self.points.base_odds)
        return at_base + (points - self.points.base_score) / self.points_for_each_unit

    def points_at(self, score: float) -> float:
        """The inverse of `score_at`. They are not rounded."""
        return (score - self.score_at(0)) * self.points_for_each_unit

    def running_points(self, running_scores: Floats) -> Ints:
        """Round running totals, not terms: their differences then add up to the rounded total."""
        assert self.points is not None
        log_odds = -self.adverse_sign * running_scores - math.log(self.points.base_odds)
        exact = self.points.base_score + self.points.points_to_double * log_odds / math.log(2)
        return np.asarray(np.rint(exact), np.int64)


def code_name(code: float | str) -> str:
    """Return the key of a special code in `Policy.code_wording`."""
    return code if isinstance(code, str) else repr(float(code)).removesuffix(".0")
