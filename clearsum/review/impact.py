"""Who gets the favourable prediction, and each group's share of them against the highest group's.

None of this needs an outcome, so it counts declined applicants too.
"""

from math import comb
from typing import Literal

import numpy as np
from scipy.special import ndtri

from clearsum.arrays import Bools, Floats
from clearsum.format.metadata import Metadata
from clearsum.review.estimates import Interval
from clearsum.review.groups import MISSING, Groups, distribution

FEWEST_ROWS = 50
LARGE_GAP = 0.8
# Scores that differ by less than this share of the largest one are ties.
ROUNDING = 1e-13

Verdict = Literal["highest", "no clear gap", "gap", "large gap"]


def is_favourable(
    metadata: Metadata, rates: Floats, weights: Floats, cut: float | None = None
) -> Bools:
    """An amount has no cut-off, so it is favourable on the good side of these rows' median."""
    if cut is None:
        is_binary = metadata.task == "binary"
        cut = metadata.policy.cutoff_score if is_binary else cut_with(0.5, rates, weights)
    return np.asarray((rates > cut) == (metadata.policy.adverse == "lower"))


def cut_with(share_below: float, rates: Floats, weights: Floats) -> float:
    """Return the cut that comes nearest to that share. It lies between scores, so that rounding
    cannot part rows that tie."""
    distinct, shares = distribution(rates, weights)
    bounds = np.concatenate([[distinct[0] - 1], distinct, [distinct[-1] + 1]])
    misses = np.abs(np.append(0, shares) - share_below)
    misses[np.diff(bounds) <= ROUNDING * np.abs(distinct).max()] = np.inf
    best = misses.argmin()
    return float(bounds[best : best + 2].mean())


def lowest_ratio(ratios: dict[str, float | None]) -> float | None:
    return min(
        (each for name, each in ratios.items() if each is not None and name != MISSING),
        default=None,
    )


def _can_be_highest(groups: Groups) -> Bools:
    """A handful of rows, or those who gave no answer, must not set the bar for all the others."""
    return (groups.rows >= FEWEST_ROWS) & [name != MISSING for name in groups.names]


def can_be_compared(groups: Groups) -> bool:
    return bool(_can_be_highest(groups).sum() > 1)


def highest_group(groups: Groups, shares: Floats) -> int:
    return int(np.lexsort([shares, _can_be_highest(groups)])[-1])


def impact_ratios(groups: Groups, shares: Floats) -> dict[str, float | None]:
    highest = highest_group(groups, shares)
    has_bar = _can_be_highest(groups)[highest] and shares[highest] > 0
    return {
        name: float(share / shares[highest]) if has_bar and rows >= FEWEST_ROWS else None
        for name, share, rows in zip(groups.names, shares, groups.rows, strict=True)
    }


def ratio_intervals(
    groups: Groups, shares: Floats, weights: Floats, highest: int
) -> list[Interval]:
    """Return intervals of the impact ratios that all hold together, 95 times in 100.

    The highest group was picked by the data, so they allow for every pair that could have been
    compared. Half a row is added to each count, which keeps a share of 0 or 1 from looking certain.
    """
    rows = 1 / groups.sums((weights / groups.sums(weights)[groups.places]) ** 2)
    favoured = shares * rows + 0.5
    logarithms, variances = np.log(favoured / (rows + 0.5)), 1 / favoured - 1 / (rows + 1)
    pairs = max(comb(int((groups.rows >= FEWEST_ROWS).sum()), 2), 1)
    margins = -ndtri(0.025 / pairs) * np.sqrt(variances + variances[highest])
    low, high = np.exp(logarithms - logarithms[highest] + [-margins, margins])
    return list(zip((low * (shares > 0)).tolist(), high.tolist(), strict=True))


def verdict_of(ratio: float, interval: Interval, is_highest: bool) -> Verdict:
    if is_highest:
        return "highest"
    if interval[1] >= 1:
        return "no clear gap"
    return "large gap" if ratio < LARGE_GAP else "gap"
