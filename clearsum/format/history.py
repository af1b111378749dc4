"""What was done to a model after its first fit, and what of that later work must respect."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from clearsum.arrays import Bools
from clearsum.core.features import Feature
from clearsum.core.slots import Slot, slots_of
from clearsum.format.section import Section

# How the rows that give a metric were kept from the fit:
#   "random", "group", "time": they were held out, and the fit was made without them
#   "file": they are the validation data
#   "fresh": they are not the training file, and the edit or banding did not use their outcomes
#   "withdrawn": they are training rows, which were first taken back out of the parent
HeldOutKind = Literal["random", "group", "time", "file", "fresh", "withdrawn"]


class Change(Section):
    text: str = Field(description="What was done, in words")
    why: str | None = Field(default=None, description="The reason that the modeller gave")
    entry: dict[str, Any] | None = Field(default=None, description="From the file of changes")


class Cost(Section):
    """The parent's metrics and this model's, on the same held-out rows."""

    kind: HeldOutKind
    rows: int
    before: dict[str, float]
    after: dict[str, float]
    margin: float | None = Field(description="Half the 95% interval of the change in the loss")


class DataUsed(Section):
    rows: int
    sha256: str = Field(description="Of the rows, as they were understood")
    is_training_data: bool = Field(description="Whether they are the rows of the latest fit")
    flipped: float | None = Field(description="The share whose predicted class changed")
    cost: Cost | None


class Step(Section):
    """One command that made a model from its parent."""

    action: Literal["edit", "band", "refit"]
    parent: str = Field(description="The id of the model that it started from")
    changes: tuple[Change, ...]
    data: DataUsed | None = None
    notes: tuple[str, ...] = ()


class Hold(Section):
    """A part of a feature that an edit has settled.

    kind:
        "tied": the score is the same all over this part
        "pinned": the feature's effect there is the value that was set
        "smooth": the feature's curve may gain no fine structure
    span: the lowest and highest numbers of the part, where None is no limit
    slots: its levels, special codes and the like
    """

    kind: Literal["tied", "pinned", "smooth"]
    feature: str
    span: tuple[float | None, float | None] | None = None
    slots: tuple[Slot, ...] = ()

    def covers(self, feature: Feature, order: int) -> Bools:
        """Say which of the feature's slots, in a component of `order` features, are in the part."""
        slots = slots_of(feature, order)
        inside = np.array([slot in self.slots for slot in slots])
        if self.span is not None:
            low, high = self.span
            knots = feature.axis(order).slot_values()[: feature.axis(order).ordered]
            inside[: len(knots)] = (knots >= (-np.inf if low is None else low)) & (
                knots <= (np.inf if high is None else high)
            )
        # In a pair, the slot for rare levels also serves every level without a slot of its own.
        if order > 1 and feature.axis(order).size < feature.axis().size:
            inside &= np.array([slot.kind != "rare" for slot in slots])
        return inside
