"""What a model file says about itself."""

from math import prod
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AliasChoices,
    Field,
    NonNegativeFloat,
    field_validator,
    model_validator,
)

from clearsum.arrays import Floats, Ints
from clearsum.core.baseline import Baseline
from clearsum.core.features import Feature
from clearsum.core.formula import Component, Hierarchy
from clearsum.core.policy import Policy
from clearsum.core.tasks import LINKS, Label, Link, Task
from clearsum.format.card import Card, by_slot
from clearsum.format.history import HeldOutKind, Hold, Step
from clearsum.format.section import Section
from clearsum.scoring.encoding import UnseenPolicy
from clearsum.scoring.offset import POINTS_WITH_OFFSET, Offset, check_offsets

# A 95% interval reaches this many standard errors to each side.
INTERVAL_REACH = 1.96


class Detail(Section):
    """A departure from a component's smooth shape, which the data demanded.

    `at` is in the user's values, with None for missing. It has one entry for a main effect, two
    for a pair's corner, and none for "grain", which is fine structure over the whole component.
    """

    kind: Literal["step", "kink", "spike", "corner", "grain"]
    at: tuple[float | str | None, ...] = ()


class Evidence(Section):
    """Why a component is in the model.

    kept_for:
        "evidence": the data supports it
        "hierarchy": it is a main effect that a pair needs
        "user": `keep`, `joint` or `penalty` asked for it
        "nothing": no component had evidence, and a model must hold one table, so this one is flat
    """

    z: float = Field(description="In standard deviations, allowing for all the other components")
    needed: float = Field(description="The z to pass, given how many candidates were tried")
    kept_for: Literal["evidence", "hierarchy", "user", "nothing"]
    detail: tuple[Detail, ...] = ()


class StandIn(Section):
    """Another candidate feature, used or not, that largely predicts a main effect."""

    feature: str
    correlation: float = Field(description="Of that prediction with the contribution")


class ComponentInfo(Section):
    name: str
    features: tuple[str, ...] = Field(min_length=1, max_length=4)
    importance: float = Field(description="Mean absolute contribution on the training data")
    evidence: Evidence | None = None
    stand_ins: tuple[StandIn, ...] | None = Field(
        default=None, description="None if none were looked for: in format 1, or not a main effect"
    )


class PathPoint(Section):
    """The held-out loss of the sum of this many components, the largest ones.

    In format 1, it is that of a separate, quick fit of this size.
    """

    components: int
    loss: float


class TrainingSummary(Section):
    rows: int
    total_exposure: float | None = Field(default=None, description="Of the rows, unweighted")
    total_target: float | None = Field(
        default=None, description="Unweighted. For two classes, the rows of the positive one"
    )
    features: int = Field(description="Candidate features, used or not")
    left_out: dict[str, str] = Field(description="Columns that could not be features, and why")
    data_sha256: str = Field(description="Of the training rows, as they were understood")
    validation: HeldOutKind
    held_out_rows: int
    held_out: dict[str, float] = Field(description="Metrics on rows that no choice depended on")
    path: tuple[PathPoint, ...]
    notes: tuple[str, ...]
    loss: str | None = Field(description="The name of the user's own loss, if any")
    options: dict[str, Any]


def totals_of(
    task: Task, offsets: tuple[Offset, ...], target: Floats, exposures: Floats
) -> dict[str, Any]:
    """Return the totals of `TrainingSummary`, for these training rows."""
    has_exposure = any(each.kind == "exposure" for each in offsets)
    return {
        "total_exposure": float(exposures.sum()) if has_exposure else None,
        "total_target": None if task == "multiclass" else float(target.sum()),
    }


class Metadata(Section):
    task: Task
    task_parameter: float | None = Field(description="The Tweedie power, or the quantile")
    link: Link
    hierarchy: Hierarchy
    target: str
    labels: tuple[Label, ...] = Field(description="For a binary model, the positive one is last")
    offsets: tuple[Offset, ...] = Field(
        validation_alias=AliasChoices("offsets", "offset"), description="Any exposure comes first"
    )
    unseen: UnseenPolicy
    features: tuple[Annotated[Feature, Field(discriminator="kind")], ...] = Field(min_length=1)
    shares: dict[str, tuple[float, ...]] = Field(description="Training weight on each fine slot")
    standard_errors: dict[str, tuple[NonNegativeFloat, ...]] = Field(
        default={}, description="For each cell of a main effect's centred table"
    )
    # Read from format 1, and never written. The bags shared most of their rows, so these are far
    # smaller than standard errors, and must not be shown as intervals.
    spreads: dict[str, tuple[float, ...]] = Field(
        default={},
        exclude=True,
        description="For each cell of a main effect, its standard deviation across the bags",
    )
    components: tuple[ComponentInfo, ...] = Field(min_length=1)
    baseline: Baseline
    policy: Policy = Policy()
    training: TrainingSummary
    history: tuple[Step, ...] = Field(default=(), description="From the first fit on")
    holds: tuple[Hold, ...] = ()
    card: Card | None = Field(default=None, description="Only for a banded model")
    tables_sha256: str | None = Field(default=None, description="Of the tables that these describe")

    @field_validator("offsets", mode="before")
    @classmethod
    def _read_single_offset(cls, stored: object) -> object:
        """Earlier files have the key `offset`, which holds one or null."""
        return () if stored is None else [stored] if isinstance(stored, dict) else stored

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        names = {feature.name for feature in self.features}
        if len(names) < len(self.features):
            raise ValueError("two features have one name")
        if names != {name for component in self.components for name in component.features}:
            raise ValueError("the components and the features do not match")
        if len({component.name for component in self.components}) < len(self.components):
            raise ValueError("two components have one name")
        labels = {"binary": 2, "multiclass": max(3, len(self.labels))}.get(self.task, 0)
        if self.link != LINKS[self.task] or len(self.labels) != labels:
            raise ValueError("the link or the labels do not suit the task")
        if any(len(set(each.features)) < len(each.features) for each in self.components):
            raise ValueError("a component names one feature twice")
        if len({frozenset(each.features) for each in self.components}) < len(self.components):
            raise ValueError("two components have the same features")
        if any(len(self.shares.get(each.name, ())) != each.axis().size for each in self.features):
            raise ValueError("the shares do not match the features")
        mains = {each.features[0] for each in self.components if len(each.features) == 1}
        cells = {name: len(self.shares[name]) * self.outputs for name in mains}
        if any(len(errors) != cells.get(name) for name, errors in self.standard_errors.items()):
            raise ValueError("the standard errors do not match the main effects")
        sizes = len(self.baseline.features), len(self.baseline.scores)
        if sizes != (len(names), self.outputs) or any(
            len(bins.counts) != bins.size for bins in self.baseline.series
        ):
            raise ValueError("the baseline does not match the features")
        check_offsets(self.offsets, self.link, names)
        if self.policy.points is not None and self.task != "binary":
            raise ValueError("only a binary model has points")
        if self.policy.points is not None and self.offsets:
            raise ValueError(POINTS_WITH_OFFSET)
        if self.card and not (
            self.card.fits(self.features, {each.name: each.features for each in self.components})
            and (self.card.base_points is None) == (self.policy.points is None)
        ):
            raise ValueError("the card does not match the components")
        return self

    @property
    def outputs(self) -> int:
        return len(self.labels) if self.task == "multiclass" else 1

    @property
    def band_count(self) -> int | None:
        """How many bands and cells a banded model's card has."""
        if not (card := self.card):
            return None
        return sum(prod(card.shape(each.features)) for each in self.components)

    @property
    def reasons_for(self) -> str:
        return self.policy.reasons_for(self.target, self.labels)

    def margins(self, feature: str) -> Floats | None:
        """Return [slots, outputs]: half the width of a main effect's 95% interval, if known."""
        if feature not in self.standard_errors:
            return None
        errors: Floats = np.reshape(self.standard_errors[feature], (-1, self.outputs))
        return INTERVAL_REACH * errors

    def whole_points(self) -> tuple[int, list[Ints]] | None:
        """Return a banded scorecard's base points, and each component's points by slot."""
        if not (card := self.card) or card.base_points is None:
            return None
        return card.base_points, [
            by_slot(
                np.reshape(card.points[each.name], card.shape(each.features)),
                [card.bands[name] for name in each.features],
            )
            for each in self.components
        ]

    def component_indices(self) -> tuple[Component, ...]:
        places = {feature.name: place for place, feature in enumerate(self.features)}
        return tuple(tuple(places[name] for name in each.features) for each in self.components)
