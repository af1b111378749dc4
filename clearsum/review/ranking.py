"""What a model's order of the rows is worth: Gini, KS, gains, the Lorenz curve and cut-offs."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from clearsum.arrays import Bools, Floats
from clearsum.core.policy import Policy
from clearsum.review.estimates import Estimate, Ranking
from clearsum.review.groups import by_rank, quantiles
from clearsum.review.metrics import estimate, estimate_loss
from clearsum.review.scored import Observed, Scored

PERCENTILES = 100
# The share of the approved who may in fact have been declined, before their bad rate says nothing.
MOST_UNKNOWABLE = 0.05


@dataclass(frozen=True)
class Gain:
    """A tenth of the rows. `share` and `captured` count it and all before it.

    `rate` is its mean outcome, and `lift` is that over the mean of all rows.
    """

    group: str
    rows: int
    share: float
    captured: float
    rate: float
    lift: float


@dataclass(frozen=True)
class LorenzPoint:
    """The rows of the lowest predictions have this `share` of the exposure, and of the outcome."""

    share: float
    outcome: float


@dataclass(frozen=True)
class Cutoff:
    """What a `cutoff` in the policy would do. `points` are the fewest that it approves.

    `approval_rate` counts all rows. The bad rates count those with an outcome, which are the share
    `with_outcome` of the approved.
    """

    cutoff: float
    points: int | None
    is_current: bool
    approval_rate: float
    bad_rate: float | None
    declined_bad_rate: float | None
    with_outcome: float | None


def headline_metrics(scored: Scored, observed: Observed, rows: Bools) -> dict[str, Estimate]:
    """Return the task's own metrics with those of ranking, for `rows` that all have an outcome."""
    metadata = scored.metadata
    target, weights = observed.target[rows], observed.weights[rows]
    own = estimate(metadata.task, metadata.task_parameter, scored.scores[rows], target, weights)
    rates = scored.rates[rows, 0]
    if own and any(each.kind == "exposure" for each in metadata.offsets):
        exposures, task = scored.exposures[rows], (metadata.task, metadata.task_parameter)
        of_rates = estimate_loss(*task, rates[:, None], target / exposures, weights * exposures)[1]
        own = {"deviance": own["deviance"], "rate_deviance": of_rates} | own
    if "auc" in own:
        ranked = {"auc": own["auc"], "gini": own["auc"].scaled(2, -1)}
        if metadata.task == "binary":
            ranked["ks"] = Ranking.of(rates, weights * target, weights * (1 - target)).widest_gap()
        return ranked | own
    if metadata.labels or not is_shareable(target):
        return own
    ranking = Ranking.of(rates, weights * target, weights * scored.exposures[rows])
    return own | {"gini": ranking.area().scaled(2, -1)}


def is_shareable(amounts: Floats) -> bool:
    """Shares of a total mean nothing if the amounts differ in sign."""
    return bool(amounts.any() and (amounts >= 0).all())


def gains(predicted: Floats, outcomes: Floats, weights: Floats) -> list[Gain]:
    """Start from the highest predictions. `outcomes` are for each unit of weight."""
    groups = by_rank(predicted, weights)
    weight, total = groups.sums(weights)[::-1], groups.sums(weights * outcomes)[::-1]
    rates = total / weight
    columns = (
        groups.rows[::-1],
        weight.cumsum() / weight.sum(),
        total.cumsum() / total.sum(),
        rates,
        rates * weight.sum() / total.sum(),
    )
    return list(map(Gain, groups.names[::-1], *(each.tolist() for each in columns)))


def lorenz_curve(predicted: Floats, outcomes: Floats, weights: Floats) -> list[LorenzPoint]:
    outcome, share = Ranking.of(predicted, weights * outcomes, weights).running_shares()
    marks = np.linspace(0, 1, PERCENTILES + 1)
    heights = np.interp(marks, np.append(0, share), np.append(0, outcome))
    return list(map(LorenzPoint, marks.tolist(), heights.tolist()))


def cutoffs(
    policy: Policy, scores: Floats, observed: Observed, declined: Bools | None
) -> list[Cutoff]:
    """Try a round cut-off near each percentile, and the policy's own. The strictest comes first.

    `declined` is who really was, if that is known.
    """
    marks = quantiles(scores, observed.weights, PERCENTILES)
    tried = sorted({policy.cutoff, *map(_round_cutoff, marks)}, reverse=policy.adverse == "lower")
    cuts = np.array([policy.model_copy(update={"cutoff": each}).cutoff_score for each in tried])
    # Each row's first approving cut-off, or one past the last. All later ones approve it too.
    if policy.adverse == "higher":
        firsts = np.searchsorted(cuts, scores)
    else:
        firsts = np.searchsorted(-cuts, -scores, side="right")

    def split(rows: Bools | bool) -> tuple[Floats, Floats]:
        """Return the weight of those rows that each cut-off approves, and that it declines."""
        by_first = np.bincount(firsts, observed.weights * rows, len(cuts) + 1)
        return by_first.cumsum()[:-1], by_first[::-1].cumsum()[::-1][1:]

    approved, rest = split(True)
    known, known_declined = split(observed.known)
    bad, bad_declined = split(observed.target == (policy.adverse == "higher"))
    unknowable, _ = split(False if declined is None else declined & ~observed.known)
    is_knowable = unknowable <= MOST_UNKNOWABLE * approved
    return [
        Cutoff(
            cutoff=cutoff,
            points=_fewest_points(policy, cuts[at]) if policy.points else None,
            is_current=cutoff == policy.cutoff,
            approval_rate=float(approved[at] / (approved[at] + rest[at])),
            bad_rate=_share(bad[at], known[at]) if is_knowable[at] else None,
            declined_bad_rate=_share(bad_declined[at], known_declined[at]),
            with_outcome=_share(known[at], approved[at]),
        )
        for at, cutoff in enumerate(tried)
    ]


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _fewest_points(policy: Policy, cut: float) -> int:
    nearest = int(policy.running_points(np.array([cut]))[0])
    is_approved = (policy.score_at(nearest) > cut) == (policy.adverse == "lower")
    return nearest if is_approved else nearest + 1


def _round_cutoff(score: float) -> float:
    """Keep two digits of the probability's distance from 0 or from 1, whichever is nearer."""
    distance = float(f"{max(expit(-abs(score)), 1e-12):.2g}")
    return distance if score < 0 else round(1 - distance, 14)
