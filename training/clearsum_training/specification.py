"""What a fit is asked to do, in plain types that need neither pydantic nor torch."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.formula import Component, Hierarchy
from clearsum_training.recipe import RECIPE, Recipe


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The user's options that reach the fit. docs/training.md describes them."""

    hierarchy: Hierarchy = "strong"
    detail: Literal["auto", "none"] = "auto"
    max_components: int | None = None
    penalty: float | None = None  # λ
    pair_penalty: float = 1.5  # α
    entropy_penalty: float = 0.1
    candidate_pairs: int | None = None
    depth: int = 4
    bags: int = 8
    seed: int = 0


class FitContext:
    """What every stage of one fit shares. All of its chance comes from `random`."""

    def __init__(self, options: FitOptions, recipe: Recipe = RECIPE) -> None:
        self.options, self.recipe = options, recipe
        self.random = np.random.default_rng(options.seed)


@dataclass(frozen=True)
class Structure:
    """What the user has fixed about the components.

    `kept` holds the joint lattices too, and the main effects that the hierarchy asks for.
    `smooth` holds the features that get no detail in any component. `twins` are those that all
    but copy an earlier one, which the fit finds for itself.
    """

    kept: frozenset[Component] = frozenset()
    forbidden: frozenset[Component] = frozenset()
    unpaired: frozenset[int] = frozenset()
    smooth: frozenset[int] = frozenset()
    twins: frozenset[int] = frozenset()

    @property
    def joints(self) -> list[Component]:
        return sorted(each for each in self.kept if len(each) > 2)


@dataclass(frozen=True)
class Validation:
    """`keys` holds each row's group or time. With "file", the metric comes from other rows."""

    kind: Literal["random", "group", "time", "file"] = "random"
    keys: Floats | None = None
