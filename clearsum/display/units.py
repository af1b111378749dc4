"""The terms in which a reader thinks: points, relativities, log-odds or the target's own."""

from dataclasses import dataclass

import numpy as np

from clearsum.arrays import Floats
from clearsum.display.charts.readings import Volumes
from clearsum.format.metadata import Metadata

# As a share of a table's largest value. Centring leaves noise of this size where 0 is meant.
NOISE = 1e-12


@dataclass(frozen=True)
class Units:
    """A contribution is multiplied by `factor`. A relativity is the exponential of that.

    `name` is for what `show` gives, and `score_name` for a score that is only multiplied.
    """

    name: str
    score_name: str
    factor: float
    is_relativity: bool
    is_high_adverse: bool

    @classmethod
    def of(cls, metadata: Metadata) -> "Units":
        policy, link = metadata.policy, metadata.link
        is_high_adverse = policy.adverse == "higher" or link == "softmax"
        if policy.points:
            return cls("points", "points", policy.points_for_each_unit, False, False)
        if link == "log":
            return cls("relativity", "log relativity", 1, True, is_high_adverse)
        if link == "logit":
            name = f"log-odds of {metadata.labels[1]}"
            return cls(name, name, 1, False, is_high_adverse)
        score = metadata.target if link == "identity" else "the class's score"
        return cls(f"effect on {score}", score, 1, False, is_high_adverse)

    @property
    def neutral(self) -> float:
        return float(self.is_relativity)

    def show(self, contributions: Floats) -> Floats:
        sizes = np.abs(contributions)
        scaled = np.where(sizes <= NOISE * np.nanmax(sizes), 0, self.factor * contributions)
        return np.exp(scaled) if self.is_relativity else scaled


def training_volumes(metadata: Metadata, shares: Floats) -> Volumes:
    """Turn shares of the training weight into rows or exposure, where they are shares of those."""
    training, kinds = metadata.training, {each.kind for each in metadata.offsets}
    is_reweighted = training.options.get("weight") or (metadata.link == "log" and "offset" in kinds)
    # An edit with other rows takes its shares from those, until a refit counts its rows afresh.
    has_other_rows = False
    for step in metadata.history:
        if step.data:
            has_other_rows = step.action != "refit" and not step.data.is_training_data
    total = training.total_exposure if "exposure" in kinds else training.rows
    if is_reweighted or has_other_rows or not total:
        return Volumes("share", shares)
    return Volumes("exposure" if "exposure" in kinds else "rows", shares * total)
