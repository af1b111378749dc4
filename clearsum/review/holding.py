"""What holding each feature at its average would do to the impact ratios, and to the loss."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from clearsum.arrays import Floats
from clearsum.review.estimates import Interval
from clearsum.review.groups import Groups
from clearsum.review.impact import cut_with, impact_ratios, is_favourable, lowest_ratio
from clearsum.review.metrics import estimate_loss
from clearsum.review.scored import Observed, Scored, Spool
from clearsum.scoring.attribution import Attributor

# Where many rows tie, no cut-off may approve as many as now. A share this near will do.
MOST_MISMATCH = 0.05


@dataclass(frozen=True)
class Holding:
    """The model with one feature held at its average, as the change `drop` would make it.

    `favourable` is the share among all rows. A flatter score can raise every ratio just by
    approving nearly everyone. So `matched_ratio` is the lowest ratio at `matched_cutoff`, which
    approves as many as now; both are None if none does. `loss_change` is the rise in the task's
    loss.
    """

    feature: str
    lowest_ratio: float | None
    impact_ratios: dict[str, float | None]
    favourable: float
    matched_ratio: float | None
    matched_cutoff: float | None
    loss_change: float
    loss_interval: Interval | None


def hold_each_feature(
    scored: Scored, observed: Observed, grouped: dict[str, Groups]
) -> dict[str, list[Holding]]:
    """Each column's list starts with the feature that would raise its matched ratio most."""
    metadata, known = scored.metadata, observed.known
    if metadata.task == "multiclass" or not grouped:
        return {}
    task, weights = (metadata.task, metadata.task_parameter), observed.weights * scored.exposures
    scores, outcomes = scored.scores[known], (observed.target[known], observed.weights[known])
    loss = estimate_loss(*task, scores, *outcomes)[1]
    now = np.average(is_favourable(metadata, scored.rates[:, 0], weights), weights=weights)

    holdings: dict[str, list[Holding]] = {column: [] for column in grouped}
    for name, effect in _effects(scored):
        rise = estimate_loss(*task, scores - effect[known, None], *outcomes)[1] - loss
        rates = scored.rates[:, 0] - effect
        favourable = is_favourable(metadata, rates, weights)
        matched, cutoff, is_matched = favourable, None, True
        if metadata.task == "binary":
            cut = cut_with(now if metadata.policy.adverse == "higher" else 1 - now, rates, weights)
            matched, cutoff = is_favourable(metadata, rates, weights, cut), float(expit(cut))
            is_matched = abs(float(np.average(matched, weights=weights) - now)) <= MOST_MISMATCH
        for column, groups in grouped.items():
            ratios, matched_ratios = (
                impact_ratios(groups, groups.means(each, weights)) for each in (favourable, matched)
            )
            holding = Holding(
                feature=name,
                lowest_ratio=lowest_ratio(ratios),
                impact_ratios=ratios,
                favourable=float(np.average(favourable, weights=weights)),
                matched_ratio=lowest_ratio(matched_ratios) if is_matched else None,
                matched_cutoff=cutoff if is_matched else None,
                loss_change=rise.value,
                loss_interval=rise.interval(),
            )
            holdings[column].append(holding)
    return {
        column: sorted(own, key=lambda each: (-(each.matched_ratio or 0), each.loss_change))
        for column, own in holdings.items()
    }


def _effects(scored: Scored) -> Iterator[tuple[str, Floats]]:
    """Yield the sum of each feature's components. They are centred, so its average is 0.

    A feature that is in every component is left out, as no model would remain.
    """
    formula = scored.model.file.formula
    attributor = Attributor(formula, scored.metadata.shares)
    owned = np.array(
        [
            [not set(members).isdisjoint(each) for each in formula.components]
            for members in attributor.members
        ]
    )
    with closing(Spool(len(owned))) as effects:
        for _, explanation in scored.explanations():
            terms = explanation.contributions
            effects.add(np.column_stack([terms[:, own].sum(axis=1) for own in owned]))
        for place, name in enumerate(attributor.names):
            if not owned[place].all():
                yield name, effects.column(place)
