"""Bring components and detail into the fit, and keep those that the rows support.

Each round offers the fit some candidates, weighs everything in it, drops what fails and converges.
The same bar lets a component in and keeps it, so the result depends little on the way there.
"""

from collections.abc import Iterable

import numpy as np

from clearsum.core.formula import Component, is_allowed
from clearsum_training.detail.grain import propose_grain
from clearsum_training.detail.sharp import SHARP_KINDS, propose_sharp_detail
from clearsum_training.engine.progress import Progress
from clearsum_training.selection.bars import Bars
from clearsum_training.selection.directions import impose_directions
from clearsum_training.selection.evidence import Weighing, weigh_candidates
from clearsum_training.shapes.axes import Axes
from clearsum_training.solver.blocks import Block, Term, margin_term, smooth_block
from clearsum_training.solver.design import CellSums, Design
from clearsum_training.solver.many_levels import ManyLevels
from clearsum_training.solver.penalised_fit import PenalisedFit
from clearsum_training.specification import FitContext, Structure

Member = Block | ManyLevels


class Search:
    """`required` components stay whatever their evidence, and `barred` ones stay out.

    `crowded_out` ones had evidence when they were last offered, but the solver had no room.
    """

    def __init__(
        self, fit: PenalisedFit, axes: Axes, structure: Structure, context: FitContext
    ) -> None:
        self._twins = structure.twins
        self.fit, self._axes, self._smooth = fit, axes, structure.smooth
        self._options, self._recipe = context.options, context.recipe
        self.required, self.barred = set(structure.kept), set[Component]()
        self.crowded_out: set[Component] = set()
        self._failed: set[Component] = set()
        self._weighed_noise = fit.noise
        self._last_z: dict[Component, float] = {}
        self._bars = Bars([], len(fit.features), 0, self._recipe.evidence, self._twins)

    @property
    def members(self) -> list[Member]:
        """The components now in the model."""
        return [each for each in self._on_trial() if each.presence > 0]

    def run(self, candidates: list[Component], plan: str, progress: Progress) -> None:
        """`plan` has a letter for each round; `EvidenceRecipe` explains them."""
        added = 0
        for done, letter in enumerate(plan):
            progress.report(done / len(plan))
            settled = list(self.fit.blocks)
            # Detail is proposed first, while the fit's sums still match its blocks.
            proposals = self._sharp_detail() if letter == "s" else self._grain(letter == "g")
            is_new = letter in "aA"
            added = self._admit(candidates, all_of_them=is_new) if is_new or added else 0
            for block, term in proposals:
                if block in settled and term.functions.shape[1] <= self._room():
                    block.add(term)
                    added += 1
            # Evidence is measured against the noise, so it is out of date once that has fallen.
            is_stale = self.fit.noise < self._weighed_noise * self._recipe.evidence.quieter
            if added or is_stale or self.fit.many_levels or letter == "A":
                self.settle()

    def settle_on(self, components: Iterable[Component]) -> None:
        """Require exactly these components."""
        self.required = set(components)
        self.barred |= self._present() - self.required
        self.run([], "A", Progress())

    def settle(self) -> None:
        fit, recipe = self.fit, self._recipe.evidence
        fit.linearise()
        weighing, self._weighed_noise = Weighing(fit, self._set_presence, recipe), fit.noise
        for _ in range(recipe.sweeps):
            self._set_bars()
            weighing.sweep()
        self._last_z |= {block.component: block.z for block in fit.blocks}
        self._failed |= {block.component for block in fit.blocks if not block.presence}
        weighing.apply()
        self._converge(recipe.newton_steps)

    def finish(self, candidates: list[Component]) -> None:
        """Meet the budget, drop what only an opposed direction gave evidence, and converge."""
        self._meet_budget()
        self._add_margins()
        if opposed := self.converge_fully():
            self.barred |= opposed
            self.settle()
            self.run(candidates, "A", Progress())
            self._meet_budget()
            self._add_margins()
            self.converge_fully()

    def converge_fully(self) -> set[Component]:
        """Return the components that lose their evidence once the score is held monotone."""
        self.fit.linearise()
        self._converge(self._recipe.evidence.final_newton_steps)
        return impose_directions(self.fit, self._axes, self._room(), self._recipe)

    def _converge(self, steps: int) -> None:
        """Categories with many levels take turns with the rest of the model."""
        fit = self.fit
        fit.converge(steps)
        for _ in range(self._recipe.evidence.level_turns if fit.many_levels else 0):
            for each in fit.many_levels:
                design = Design(fit.features, [each.component], fit.sample)
                each.measure(design, fit.descent, fit.curvature)
                self._set_presence(each)
                each.update()
                fit.refresh_levels()
            fit.converge(steps)

    def _set_bars(self) -> None:
        fit, evidence = self.fit, [(each.component, each.z) for each in self.members]
        left = fit.present_loss()
        explained = fit.loss(fit.sample.intercept().T.expand_as(fit.scores)) - left
        at_stake = min(left, explained)
        self._bars = Bars(evidence, len(fit.features), at_stake, self._recipe.evidence, self._twins)

    def _set_presence(self, member: Member) -> None:
        """A component fades in, so one near its bar matters little either way."""
        member.needed = self._bars(member.component)
        passed = min(max((member.z - member.needed) / self._recipe.evidence.fade_in, 0), 1)
        passed *= member.component not in self.barred
        member.presence, member.kept_for = passed * (2 - passed), "evidence"
        if member.component in self.required:
            member.presence, member.kept_for = 1.0, "evidence" if passed else "user"
        elif self._is_needed_by_a_pair(member):
            member.presence, member.kept_for = 1.0, "evidence" if passed else "hierarchy"

    def _is_needed_by_a_pair(self, member: Member) -> bool:
        if len(member.component) > 1:
            return False
        present = [each.component for each in self.members if each is not member]
        mains = {each[0] for each in present if len(each) == 1}
        return any(
            member.component[0] in each and not is_allowed(each, mains, self._options.hierarchy)
            for each in present
        )

    def _room(self) -> float:
        """Return how many more functions the solver may be given."""
        most = self._recipe.evidence.most_functions / self.fit.outputs**0.25
        return float(most - sum(block.width for block in self.fit.blocks))

    def _admit(self, candidates: Iterable[Component], all_of_them: bool) -> int:
        """Add the most promising candidates. Those that were hopeless are skipped unless asked."""
        fit, recipe = self.fit, self._recipe.evidence
        absent = ({*candidates} | self.required) - self.barred - self._present()
        for component in sorted(absent):
            if len(component) == 1 and self._axes.has_many_levels(component[0]):
                self._add(component)
        if all_of_them:
            self._failed.clear()
        self._set_bars()
        blocks = [
            self._new_block(component)
            for component in sorted(absent - self._present() - self._failed)
            if all_of_them
            or self._last_z.get(component, np.inf) > self._bars(component) - recipe.hopeless
        ]
        weigh_candidates(fit, blocks, recipe)
        self._last_z |= {block.component: block.z for block in blocks}
        blocks.sort(key=lambda block: self._bars(block.component) - block.z)
        added = {1: 0, 2: 0}
        for block in blocks:
            order = min(len(block.component), 2)
            margin, fits = block.z - self._bars(block.component), block.width <= self._room()
            has_turn = (
                margin > -recipe.benefit_of_doubt and added[order] < recipe.admitted[order - 1]
            )
            self.crowded_out.discard(block.component)
            if block.component in self.required or (has_turn and fits):
                fit.blocks.append(block)
                added[order] += 1
            elif margin > recipe.fade_in and not fits:
                self.crowded_out.add(block.component)
        self._add_parents()
        return sum(added.values())

    def _on_trial(self) -> list[Member]:
        """All that is in the fit, even what has faded out."""
        return [*self.fit.blocks, *self.fit.many_levels]

    def _present(self) -> set[Component]:
        return {each.component for each in self._on_trial()}

    def _new_block(self, component: Component) -> Block:
        return smooth_block(component, self._axes, self.fit.outputs, self._recipe.axes)

    def _add(self, main: Component) -> None:
        if self._axes.has_many_levels(main[0]):
            slots = self.fit.features[main[0]].axis().size
            self.fit.many_levels.append(ManyLevels(main[0], slots, self.fit.outputs))
        else:
            self.fit.blocks.append(self._new_block(main))

    def _add_parents(self) -> None:
        """Add the main effects that the hierarchy asks for, likeliest first."""
        for pair in [block.component for block in self.fit.blocks]:
            for feature in sorted(pair, key=lambda each: -self._last_z.get((each,), 0)):
                mains = {each[0] for each in self._present() if len(each) == 1}
                if feature not in mains and not is_allowed(pair, mains, self._options.hierarchy):
                    self._add((feature,))

    def _add_margins(self) -> None:
        """A feature with no main effect may have one inside its strongest pair."""
        covered = {each.component[0] for each in self.members if len(each.component) == 1}
        for block in sorted(self.fit.blocks, key=lambda each: -each.z):
            if len(block.component) == 2 and not block.count("margin"):
                for feature in set(block.component) - covered:
                    block.add(margin_term(block.component, feature, self._axes))
            covered |= set(block.component) if len(block.component) == 2 else set()

    def _meet_budget(self) -> None:
        """Drop the weakest component that nothing needs, and weigh the rest again, until few enough
        remain. What a dropped component explained then counts for those that can stand in for it.
        """
        budget = self._options.max_components
        if budget is None or len(self.members) <= budget:
            return
        self.fit.linearise()
        weighing = Weighing(self.fit, self._set_presence, self._recipe.evidence)
        while excess := max(len(self.members) - budget, 0):
            free = [
                each
                for each in self.members
                if each.component not in self.required and not self._is_needed_by_a_pair(each)
            ]
            for each in sorted(free, key=lambda each: each.z)[: 1 + excess // 4]:
                if not self._is_needed_by_a_pair(each):
                    self.barred.add(each.component)
                    each.presence = 0.0
            weighing.sweep()
        weighing.apply()
        self._converge(self._recipe.evidence.newton_steps)

    def _detailed_blocks(self) -> list[tuple[Block, CellSums]]:
        if self._options.detail == "none":
            return []
        pairs = zip(self.fit.blocks, self.fit.cell_sums(), strict=True)
        return [(block, sums) for block, sums in pairs if self._smooth.isdisjoint(block.component)]

    def _sharp_detail(self) -> list[tuple[Block, Term]]:
        """Blocks of one order share an allowance of false detail. True detail raises a share."""
        recipe, orders = self._recipe.detail, [len(each.component) for each in self.fit.blocks]

        def allowance(block: Block) -> float:
            share = (1 + block.count(*SHARP_KINDS)) / orders.count(len(block.component))
            return recipe.false_details * share

        return [
            (block, term)
            for block, sums in self._detailed_blocks()
            for term in propose_sharp_detail(block, sums, self._axes, allowance(block), recipe)
        ]

    def _grain(self, is_wanted: bool) -> list[tuple[Block, Term]]:
        """Strongest first, as there may not be room for all."""
        recipe = self._recipe.detail
        found = [
            (proposal[0], block, proposal[1])
            for block, sums in (self._detailed_blocks() if is_wanted else [])
            if block.z > recipe.least_z_for_grain
            and (proposal := propose_grain(block, sums, self._axes, recipe))
        ]
        return [(block, term) for _, block, term in sorted(found, key=lambda each: -each[0])]
