"""Weigh each component and each detail against all the rest, and set its presence by that.

Blocks take turns, weakest first. For each, the fit's covariance gives what the rows say about it
that no other block can explain. So of two features that carry the same news, the first to be
weighed has no evidence and leaves, and the other then has all of it. After each turn the
covariance is updated for the block's new variances, which needs no pass over the rows.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from clearsum.arrays import Bools, Floats
from clearsum.core.likelihood import Likelihood, Posterior, z_of
from clearsum_training.recipe import EvidenceRecipe
from clearsum_training.solver.blocks import Block
from clearsum_training.solver.design import Design, chunk_length
from clearsum_training.solver.penalised_fit import PenalisedFit

# What is switched off keeps this share of the variance with which the rows measure it. That is
# too little to matter, and enough for it to be weighed again.
TRACE = 1e-5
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
        self._covariance, self._variances = fit.covariance.clone(), fit.variances
        self._mean = fit.tensor(fit.coefficients + fit.newton_step()[1])
        fit.measure_noise_ratios()  # This moves the variances, so it comes after they are read.
        self._kept = {block: np.ones(len(block.terms), bool) for block in fit.blocks}
        self._spans = dict(zip(fit.blocks, fit.spans, strict=True))
        self._corrections = {
            block: _curvature_correction(fit, place) for place, block in enumerate(fit.blocks)
        }

    def sweep(self, blocks: Sequence[Block] | None = None) -> None:
        """Pairs go first, since the hierarchy makes main effects depend on them."""
        blocks = self._fit.blocks if blocks is None else blocks
        for block in sorted(blocks, key=lambda each: (-len(each.component), each.z)):
            self._weigh(block)

    def apply(self) -> None:
        """Drop the blocks that have faded out, and the detail that failed."""
        self._fit.keep(
            [(kept & (block.presence > 0)).tolist() for block, kept in self._kept.items()]
        )

    def _weigh(self, block: Block) -> None:
        span, tensor = self._spans[block], self._fit.tensor
        covariance, mean = (
            each.cpu().numpy().copy()
            for each in (self._covariance[:, span, span], self._mean[:, span])
        )
        # Take the block's own prior out of its posterior. The scaling is only for precision.
        scales = np.sqrt(np.outer(self._variances[span], self._variances[span]))
        precision = np.linalg.inv(covariance / scales)
        information, precision = (precision - np.eye(block.width)) / scales, precision / scales
        likelihood = Likelihood(information, np.einsum("kij,kj->ki", precision, mean))

        rise = partial(self._fit.rise, self._fit.blocks.index(block))
        self._kept[block], gain = weigh_terms(
            block, likelihood, self._kept[block], self._recipe, rise
        )
        block.z = z_of(gain) * (self._corrections[block] / block.noise_ratio) ** 0.5
        self._set_presence(block)

        measured = len(mean) / np.einsum("kii->i", information).clip(1e-9)
        variances = block.prior_variances * self._kept[block][block.owners]
        variances = np.maximum(variances, np.minimum(TRACE * measured, block.variances))
        new, deviations = likelihood.posterior(variances), np.sqrt(variances)
        spread = self._covariance[:, :, span] @ tensor(precision)
        self._mean += (spread @ tensor(new.mean * deviations - mean)[..., None])[..., 0]
        change = new.covariance * np.outer(deviations, deviations) - covariance
        self._covariance.baddbmm_(spread @ tensor(change), spread.mT)
        self._variances[span] = variances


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
    ends = np.cumsum([block.width for block in candidates]) // COLUMNS_AT_ONCE
    for group in np.unique(ends):
        blocks = [candidates[place] for place in np.flatnonzero(ends == group)]
        design = Design(fit.features, [block.component for block in blocks], fit.sample)
        all_sums = design.cell_sums(fit.descent, fit.curvature)
        informations = _unexplained_information(fit, design, blocks)
        for block, sums, information in zip(blocks, all_sums, informations, strict=True):
            likelihood = Likelihood(information, sums.descent @ block.functions)
            _, gain = weigh_terms(block, likelihood, np.ones(len(block.terms), bool), recipe)
            block.noise_ratio = sums.noise_ratio(block.functions**2 @ block.variances)
            block.z = z_of(gain) / block.noise_ratio**0.5


def _unexplained_information(
    fit: PenalisedFit, design: Design, blocks: list[Block]
) -> list[Floats]:
    """Return each block's Hessian, less the part that the fit's own blocks could take up."""
    widths, rows = [block.width for block in blocks], len(fit.sample)
    present = fit.covariance.shape[-1]
    length = chunk_length(sum(widths) + present, fit.sample.device)
    overlaps = fit.covariance.new_zeros(fit.outputs, sum(widths), present)
    hessians = [fit.covariance.new_zeros(fit.outputs, width, width) for width in widths]
    for new, old, curvature in zip(
        design.chunks(blocks, rows, length),
        fit.design.chunks(fit.blocks, rows, length),
        fit.curvature.split(length),
        strict=True,
    ):
        for output in range(fit.outputs):
            weighted = (new[:, 1:] * curvature[:, output, None]).T
            overlaps[output] += weighted @ old
            pairs = zip(weighted.split(widths), new[:, 1:].split(widths, dim=1), strict=True)
            for hessian, (left, right) in zip(hessians, pairs, strict=True):
                hessian[output] += left @ right
    taken = zip(
        *(each.split(widths, 1) for each in (overlaps @ fit.covariance, overlaps)), strict=True
    )
    return [
        (hessian * (1 + 1e-4) - left @ right.mT).cpu().numpy()
        for hessian, (left, right) in zip(hessians, taken, strict=True)
    ]


def _gain_of_term(posterior: Posterior, columns: Bools) -> float:
    """Return the log evidence that would be lost without these columns, with variances fixed."""
    mean, covariance = posterior.mean[:, columns], posterior.covariance[:, columns][:, :, columns]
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
