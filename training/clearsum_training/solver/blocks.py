"""A component's table as a weighted sum of fixed functions, which come in terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.core.formula import Component
from clearsum_training.recipe import AxisRecipe
from clearsum_training.shapes.axes import Axes, largest_products

SmoothKind = Literal["trend", "bends", "levels", "margin", "slack"]
DetailKind = Literal["step", "kink", "spike", "corner", "grain"]
KeptFor = Literal["evidence", "hierarchy", "user", "nothing"]

# Of a moderate effect on the standardised score. The fit moves on from it at once.
FIRST_VARIANCE = 0.03
# A step is undone if less than this share of it is left.
UNDONE = 0.25


@dataclass(eq=False)
class Term:
    """Functions, as [cells, count], whose coefficients share one prior variance.

    The fit uses the share `trust` of that variance. Detail has a `price`: the log evidence that it
    must add to stay. `at` holds its slots.
    """

    kind: SmoothKind | DetailKind
    functions: Floats
    variance: float = FIRST_VARIANCE
    price: float = 0.0
    at: tuple[int, ...] = ()
    trust: float = 1.0


class Block:
    """One component in the fit. Its table is `functions @ coefficients.T`, [cells, outputs].

    `z` is its evidence, and `needed` the z that it has to pass. `presence` rises from 0 to 1 as z
    passes that, and scales the table. `noise_ratio` says how much noisier than average the rows
    are that it rests on.
    """

    def __init__(self, component: Component, terms: Sequence[Term], outputs: int) -> None:
        self.component = component
        self.z = self.needed = 0.0
        self.presence = self.noise_ratio = 1.0
        self.kept_for: KeptFor = "evidence"
        self.terms: list[Term] = []
        self.functions = np.zeros((len(terms[0].functions), 0))
        self.coefficients = np.zeros((outputs, 0))
        self.owners: Ints = np.zeros(0, np.int64)  # The term of each function.
        for term in terms:
            self.add(term)
        if not self.terms:  # The rows leave it nothing to vary with, but a user may insist on it.
            self.add(Term("levels", np.zeros((len(self.functions), 1))))

    @property
    def width(self) -> int:
        return self.functions.shape[1]

    @property
    def variances(self) -> Floats:
        """Of each function's coefficient, as estimated."""
        return np.array([term.variance for term in self.terms])[self.owners]

    @property
    def prior_variances(self) -> Floats:
        """Lowered so that the table shrinks about in proportion to `presence`, and is held back
        where its rows are noisier than the loss expects."""
        trust = np.array([term.trust for term in self.terms])[self.owners] / self.noise_ratio
        faded = self.presence / (1 + (1 - self.presence) * self.z**2)
        return np.asarray(trust * self.variances * faded + 1e-16)

    def table(self) -> Floats:
        return self.functions @ self.coefficients.T

    def count(self, *kinds: SmoothKind | DetailKind) -> int:
        return sum(term.kind in kinds for term in self.terms)

    def details(self) -> list[tuple[SmoothKind | DetailKind, tuple[int, ...]]]:
        """Return each detail's kind and slots. A step that the next slot undoes is a spike."""
        heights = {
            term.at[0]: self.coefficients[:, self.owners == place]
            for place, term in enumerate(self.terms)
            if term.kind == "step"
        }
        found = [(term.kind, term.at) for term in self.terms if term.price]
        for slot in sorted(heights):
            if {("step", (slot,)), ("step", (slot + 1,))} <= set(found):
                left = np.linalg.norm(heights[slot] + heights[slot + 1])
                if left < UNDONE * np.linalg.norm(heights[slot]):
                    found[found.index(("step", (slot,)))] = "spike", (slot,)
                    found.remove(("step", (slot + 1,)))
        return list(dict.fromkeys(found))

    def add(self, term: Term) -> None:
        if width := term.functions.shape[1]:
            self.owners = np.append(self.owners, np.full(width, len(self.terms)))
            self.terms.append(term)
            self.functions = np.column_stack([self.functions, term.functions])
            added = np.zeros((len(self.coefficients), width))
            self.coefficients = np.column_stack([self.coefficients, added])

    def keep(self, kept: Sequence[bool]) -> None:
        """Drop the other terms."""
        columns = np.array(kept)[self.owners]
        self.functions, self.coefficients = (
            each[:, columns] for each in (self.functions, self.coefficients)
        )
        self.owners = (np.cumsum(kept) - 1)[self.owners[columns]]
        self.terms = [term for term, stays in zip(self.terms, kept, strict=True) if stays]


def smooth_block(component: Component, axes: Axes, outputs: int, recipe: AxisRecipe) -> Block:
    """A pair's functions average 0 along both axes, so it cannot stand in for a main effect."""
    own = [axes(feature, len(component)) for feature in component]
    shares = [axis.shares for axis in own]
    if len(component) == 1:
        (axis,) = own
        terms = [
            Term("trend", axis.trend),
            Term("bends", axis.bends, trust=recipe.trust_in_bends),
            Term("levels", axis.levels, trust=recipe.trust_in_levels),
        ]
        return Block(component, terms, outputs)
    factors = [axes.factors(feature, len(component)) for feature in component]
    if len(component) == 2:
        products, chosen = largest_products(factors, shares, recipe.pair_functions)
        is_trend = (chosen == 0).all(axis=0) & all(axis.trend.size for axis in own)
    else:  # A joint lattice's features have no other component, so it holds their main effects too.
        factors = [np.column_stack([np.ones(len(each)), each]) for each in factors]
        products, chosen = largest_products(factors, shares, recipe.joint_functions)
        varies = chosen.any(axis=0)
        products, chosen = products[:, varies], chosen[:, varies]
        is_trend = (chosen <= 1).all(axis=0)
    trust = recipe.trust_in_pairs if len(component) == 2 else 1.0
    terms = [
        Term("trend", products[:, is_trend], trust=trust),
        Term("bends", products[:, ~is_trend], trust=trust),
    ]
    return Block(component, terms, outputs)


def margin_term(pair: Component, feature: int, axes: Axes) -> Term:
    """Return functions of one of a pair's features alone, for a feature with no main effect."""
    other = axes(pair[1] if feature == pair[0] else pair[0], 2)
    own, ones = axes.factors(feature, 2), np.ones((len(other.shares), 1))
    sides = (own, ones) if feature == pair[0] else (ones, own)
    return Term("margin", np.asarray(np.kron(*sides), np.float64))
