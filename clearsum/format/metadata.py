"""What a model file says about itself."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from clearsum.additive import Component, Hierarchy
from clearsum.encoding import UnseenPolicy
from clearsum.features import Feature
from clearsum.format.graph import Link
from clearsum.policy import Policy

Task = Literal["binary", "multiclass", "regression"]
Label = bool | int | float | str

LINKS: dict[Task, Link] = {"binary": "logit", "multiclass": "softmax", "regression": "identity"}


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class ComponentInfo(_Record):
    name: str
    features: tuple[str, ...] = Field(min_length=1, max_length=4)
    importance: float = Field(description="Mean absolute contribution on the training data")


class PathPoint(_Record):
    """The held-out log loss or RMSE of a quick fit with this many components."""

    components: int
    loss: float


class TrainingSummary(_Record):
    rows: int
    features: int = Field(description="Candidate features, used or not")
    held_out_rows: int
    held_out: dict[str, float] = Field(description="Metrics on rows that no choice depended on")
    path: tuple[PathPoint, ...]
    notes: tuple[str, ...]
    options: dict[str, Any]


class Metadata(_Record):
    task: Task
    link: Link
    hierarchy: Hierarchy
    target: str
    labels: tuple[Label, ...] = Field(description="For a binary model, the positive one is last")
    unseen: UnseenPolicy
    features: tuple[Annotated[Feature, Field(discriminator="kind")], ...] = Field(min_length=1)
    shares: dict[str, tuple[float, ...]] = Field(description="Training weight on each fine slot")
    components: tuple[ComponentInfo, ...] = Field(min_length=1)
    policy: Policy = Policy()
    training: TrainingSummary

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        names = {feature.name for feature in self.features}
        if len(names) < len(self.features):
            raise ValueError("two features have one name")
        if names != {name for component in self.components for name in component.features}:
            raise ValueError("the components and the features do not match")
        if len({component.name for component in self.components}) < len(self.components):
            raise ValueError("two components have one name")
        labels = {"regression": 0, "binary": 2}.get(self.task, max(3, len(self.labels)))
        if self.link != LINKS[self.task] or len(self.labels) != labels:
            raise ValueError("the link or the labels do not suit the task")
        if any(len(set(each.features)) < len(each.features) for each in self.components):
            raise ValueError("a component names one feature twice")
        if len({frozenset(each.features) for each in self.components}) < len(self.components):
            raise ValueError("two components have the same features")
        if any(len(self.shares.get(each.name, ())) != each.axis().size for each in self.features):
            raise ValueError("the shares do not match the features")
        if self.policy.points is not None and self.task != "binary":
            raise ValueError("only a binary model has points")
        return self

    @property
    def outputs(self) -> int:
        return len(self.labels) if self.task == "multiclass" else 1

    def component_indices(self) -> tuple[Component, ...]:
        places = {feature.name: place for place, feature in enumerate(self.features)}
        return tuple(tuple(places[name] for name in each.features) for each in self.components)
