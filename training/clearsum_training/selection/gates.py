"""Smooth-step gates, the hierarchy's q functions, and the penalties that close gates."""

from dataclasses import replace

import torch
from torch import Tensor

from clearsum.core.formula import Component, Hierarchy
from clearsum_training.engine.optimiser import ComponentParameter
from clearsum_training.specification import FitContext

# A gate past either end of the smooth-step has no gradient. Holding open gates just inside the
# upper end lets a rising λ still close them; a gate that passes the lower end is closed for good.
WIDEST = 0.45
CLOSED = -0.5


def smooth_step(t: Tensor, width: float = 1.0) -> Tensor:
    """0 below -width/2, 1 above width/2, and a cubic with flat ends between."""
    t = (t / width).clamp(-0.5, 0.5)
    return t * (1.5 - 2 * t * t) + 0.5


def pair_gate(first: Tensor, second: Tensor, own: Tensor, hierarchy: Hierarchy) -> Tensor:
    """GRAND-SLAMIN's q(z_j, z_k, z_jk)."""
    if hierarchy == "strong":
        return first * second * own
    if hierarchy == "weak":
        return (first + second - first * second) * own
    return own


def entropy(gates: Tensor) -> Tensor:
    inside = gates.clamp(1e-6, 1 - 1e-6)
    return -(inside * inside.log() + (1 - inside) * (-inside).log1p())


class Gates:
    """One gate for each component and bag. Bags select on their own, so their folds stay unseen."""

    def __init__(
        self,
        components: list[Component],
        opened: Tensor,
        context: FitContext,
        required: frozenset[Component] = frozenset(),
    ) -> None:
        self.hierarchy = context.options.hierarchy
        self.pair_price = context.options.pair_penalty
        self.required = required
        owners = torch.arange(len(components), device=opened.device)
        recipe = context.recipe.gates
        engine = replace(context.recipe.engine, moment_decay=recipe.moment_decay)
        self.parameter = ComponentParameter(
            torch.where(opened, WIDEST, CLOSED), owners, recipe.rate, engine
        )
        self._closed = ~opened
        self._link(components)

    def _link(self, components: list[Component]) -> None:
        """Point each pair at its main effects. Two extra rows stand for closed and open ones."""
        closed, open_ = len(components), len(components) + 1
        mains = {each[0]: place for place, each in enumerate(components) if len(each) == 1}
        parents = [
            [mains.get(feature, closed) for feature in each] if len(each) == 2 else [open_, open_]
            for each in components
        ]
        # The user asked for the required components, so they cost nothing.
        prices = [
            0.0 if each in self.required else self.pair_price if len(each) == 2 else 1.0
            for each in components
        ]
        self.parents = torch.tensor(parents, device=self.parameter.value.device).reshape(-1, 2)
        self.prices = torch.tensor(prices, device=self.parents.device)[:, None]

    def values(self) -> tuple[Tensor, Tensor]:
        """Return each component's own gate z, and its factor in the score under the hierarchy."""
        own = smooth_step(self.parameter.value)
        padded = torch.cat([own, torch.zeros_like(own[:1]), torch.ones_like(own[:1])])
        first, second = (padded.index_select(0, each) for each in self.parents.T)
        return own, pair_gate(first, second, own, self.hierarchy)

    def penalty(self, own: Tensor, strength: Tensor | float, entropy_weight: float) -> Tensor:
        """λ(Σ z_j + α Σ z_jk), and the entropy term, which grows in step with λ."""
        return strength * (self.prices * (own + entropy_weight * entropy(own))).sum()

    @torch.no_grad()
    def settle(self) -> None:
        """After a step: hold the gates in range, and keep the closed ones closed."""
        self.parameter.value.clamp_(CLOSED, WIDEST).masked_fill_(self._closed, CLOSED)
        self._closed.copy_(self.parameter.value <= CLOSED)

    def keep(self, kept: Tensor, components: list[Component]) -> None:
        self.parameter.keep(kept)
        self._closed = self._closed[kept]
        self._link(components)
