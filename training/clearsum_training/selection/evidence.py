"""Weigh each component and each detail against all the rest, and set its presence by that.

Blocks take turns, weakest first. For each, the fit's Hessian gives what the rows say about it that
no other block can explain. So of two features that carry the same news, the first to be weighed
has no evidence and leaves, and the other then has all of it. Each turn allows for the new variances
of the blocks before it, which needs no pass over the rows.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from torch import Tensor

from clearsum.arrays import Bools, Floats
from clearsum.core.likelihood import Likelihood, Posterior, z_of
from clearsum_training.recipe import EvidenceRecipe
from clearsum_training.solver.blocks import Block
from clearsum_training.solver.design import Design
from clearsum_training.solver.matrices import (
    precision_root,
    submatrices,
    take_turns,
)
from clearsum_training.solver.penalised_fit import PenalisedFit
from clearsum_training.solver.products import Columns, unexplained_information

# Detail that beats its price by this much log evidence is not worth a closer look.
SAFE_MARGIN = 12.0
# Past this z, no correction could bring a component near its bar.
SAFE_Z = 8.0
COLUMNS_AT_ONCE = 1024


class Weighing:
    """Call `sweep` a few times, and then `apply`. `set_presence` acts on a block's new z."""

    def __init__(
        self, fit: PenalisedFit, set_presence: Callable[[Block], None], recipe: EvidenceRecipe
    ) -> None:
        self._fit, self._set_presence, self._recipe = fit, set_presence, recipe
        self._faint = _faint_variances(fit, recipe.faint_in_turns)
        self._variances = fit.variances * (fit.variances > self._faint)
        # The pull that the loss's quadratic has at coefficients of 0.
        self._pull = fit.hessian @ fit.tensor(fit.coefficients)[..., None]
        self._pull += fit.tensor(fit.pull())[..., None]
        fit.measure_noise_ratios()  # This moves the variances, so it comes after they are read.
        self._kept = {block: np.ones(len(block.terms), bool) for block in fit.blocks}
        self._columns = {
            block: np.arange(span.start, span.stop)
            for block, span in zip(fit.blocks, fit.spans, strict=True)
        }
        self._corrections = {
            block: _curvature_correction(fit, place) for place, block in enumerate(fit.blocks)
        }

    def sweep(self) -> None:
        """Pairs go first, since the hierarchy makes main effects depend on them."""
        blocks = sorted(self._fit.blocks, key=lambda each: (-len(each.component), each.z))
        columns = [*(self._columns[block] for block in blocks), np.zeros(1, np.int64)]

        def turn(place: int, likelihood: Likelihood) -> Floats:
            if place == len(blocks):
                return self._variances[:1]  # The intercept's never changes.
            variances = self._weigh(blocks[place], likelihood)
            return np.where(variances > self._faint[columns[place]], variances, 0.0)

        take_turns(self._fit.hessian, self._pull, columns, self._variances, turn)

    def apply(self) -> None:
        """Drop the blocks that have faded out, and the detail that failed."""
        self._fit.keep(
            [(kept & (block.presence > 0)).tolist() for block, kept in self._kept.items()]
        )

    def _weigh(self, block: Block, likelihood: Likelihood) -> Floats:
        """Return the prior variances with which the block counts in the others' turns."""
        rise = partial(self._fit.rise, self._fit.blocks.index(block))
        self._kept[block], gain = weigh_terms(
            block, likelihood, self._kept[block], self._recipe, rise
        )
        block.z = z_of(gain) * (self._corrections[block] / block.noise_ratio) ** 0.5
        self._set_presence(block)
        return block.prior_variances * (self._kept[block][block.owners] & (block.presence > 0))


def weigh_terms(
    block: Block,
    likelihood: Likelihood,
    kept: Bools,
    recipe: EvidenceRecipe,
    rise: Callable[[Floats], tuple[float, float]] | None = None,
) -> tuple[Bools, float]:
    """Set the terms' variances. Return which terms earn their price, and the block's gain.

    `rise` is `PenalisedFit.rise`, for a block that is in the fit.
    """
    owners, prices = block.owners, np.array([term.price for term in block.terms])

    def best(kept: Bools, start: Floats) -> tuple[Floats, float]:
        own, variances = likelihood.only(kept[owners]), start.copy()
        renumbered = (kept.cumsum() - 1)[owners[kept[owners]]]
        variances[kept] = own.best_variances(renumbered, start[kept], recipe.steps, recipe.lift)
        return variances, own.gain(variances[kept][renumbered])

    def coefficients(kept: Bools, variances: Floats) -> Floats:
        own = (variances * kept)[owners]
        return likelihood.posterior(own).mean * np.sqrt(own)

    variances, gain = best(kept, np.array([term.variance for term in block.terms]))
    is_on_trial = prices > 0
    while len(on_trial := np.flatnonzero(kept & is_on_trial)):
        columns = kept[owners]
        posterior = likelihood.only(columns).posterior(variances[owners[columns]])
        margins = [
            likelihood.freedom * _gain_of_term(posterior, owners[columns] == term) - prices[term]
            for term in on_trial
        ]
        if min(margins) > SAFE_MARGIN:
            break
        # Without the weakest detail the smooth part may bend more, so its variances are set anew.
        weakest = on_trial[np.argmin(margins)]
        without = kept & (np.arange(len(kept)) != weakest)
        other_variances, other_gain = best(without, variances)
        if gain - other_gain > prices[weakest]:
            break
        if rise and block.coefficients[:, owners == weakest].any():
            # See `_curvature_correction`.
            change = coefficients(without, other_variances) - coefficients(kept, variances)
            true, expected = rise(change)
            if gain - other_gain + true - expected > prices[weakest]:
                is_on_trial[weakest] = False
                continue
        kept, variances, gain = without, other_variances, other_gain
    for term, variance in zip(block.terms, variances, strict=True):
        term.variance = variance
    # Detail was picked from many, so some of what it gains is luck.
    return kept, gain - prices[kept].sum() / 2


def weigh_candidates(fit: PenalisedFit, candidates: list[Block], recipe: EvidenceRecipe) -> None:
    """Set the z that each block would have if it alone joined the fit."""
    if not candidates:
        return
    rivals = _rivals(fit, recipe)
    candidates = sorted(candidates, key=lambda block: block.width)
    ends = np.cumsum([block.width for block in candidates]) // COLUMNS_AT_ONCE
    for group in np.unique(ends):
        blocks = [candidates[place] for place in np.flatnonzero(ends == group)]
        design = Design(fit.features, [block.component for block in blocks], fit.sample)
        all_sums = design.cell_sums(fit.descent, fit.curvature)
        columns = design.columns([block.functions for block in blocks])
        widths = [block.width for block in blocks]
        informations = unexplained_information(columns, widths, *rivals, fit.curvature)
        for block, sums, information in zip(blocks, all_sums, informations, strict=True):
            likelihood = Likelihood(information, sums.descent @ block.functions)
            _, gain = weigh_terms(block, likelihood, np.ones(len(block.terms), bool), recipe)
            block.noise_ratio = sums.noise_ratio(block.functions**2 @ block.variances)
            block.z = z_of(gain) / block.noise_ratio**0.5


def _rivals(fit: PenalisedFit, recipe: EvidenceRecipe) -> tuple[Columns, Tensor]:
    """Return the fit's columns that could take up what a candidate offers, and their root."""
    counts = fit.taken_variances > _faint_variances(fit, recipe.faint_for_candidates)
    functions = [
        block.functions[:, counts[span]] for block, span in zip(fit.blocks, fit.spans, strict=True)
    ]
    places = np.flatnonzero(counts)
    root = precision_root(submatrices(fit.hessian, places, places), fit.taken_variances[places])
    return fit.design.columns(functions), root.float()


def _faint_variances(fit: PenalisedFit, share: float) -> Floats:
    """Return the prior variance below which each function is too faint to stand in for others.

    That is `share` of the variance with which the rows measure it. Only many classes make enough
    work for it to be worth leaving those out. The intercept always counts.
    """
    information = fit.hessian.diagonal(dim1=1, dim2=2)[:, 1:].mean(0).cpu().numpy()
    return np.append(0, share * (fit.outputs > 1) / information.clip(1e-9))


def _gain_of_term(posterior: Posterior, columns: Bools) -> float:
    """Return the log evidence that would be lost without these columns, with variances fixed."""
    mean, spread = posterior.mean[:, columns], posterior.spread[:, columns]
    covariance = spread @ spread.swapaxes(1, 2)
    fit = (mean * np.linalg.solve(covariance, mean[..., None])[..., 0]).sum()
    return float(fit + np.linalg.slogdet(covariance)[1].sum()) / 2


def _curvature_correction(fit: PenalisedFit, place: int) -> float:
    """Return the true rise of the loss if a block were zeroed, over what the quadratic expects.

    Rows that a block all but decides have little curvature left, so the quadratic would find
    little evidence for a strong effect. This is the Hauck-Donner effect.
    """
    block = fit.blocks[place]
    if block.z > SAFE_Z or not block.coefficients.any():
        return 1.0
    rise, expected = fit.rise(place, -block.coefficients)
    if expected < 0.3:  # Too small to measure in float32, and too small to matter.
        return 1.0
    return min(max(rise / expected, 0.5), 9.0)
