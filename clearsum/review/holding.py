"""What holding each feature at its average would do to the impact ratios, and to the loss."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from clearsum.arrays import Floats
from clearsum.core.formula import read_table
from clearsum.review.estimates import Interval
from clearsum.review.groups import Groups
from clearsum.review.impact import cut_with, impact_ratios, is_favourable, lowest_ratio
from clearsum.review.metrics import estimate_loss
from clearsum.review.scored import Observed, Scored
from clearsum.scoring.attribution import Attributor


@dataclass(frozen=True)
class Holding:
    """The model with one feature held at its average, as the change `drop` would make it.

    `favourable` is the share among all rows. A flatter score can raise every ratio just by
    approving nearly everyone. So `matched_ratio` is the lowest ratio at `matched_cutoff`, which
    approves as many as now. `loss_change` is the rise in the task's loss.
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
    share_below = float(np.average(scored.classes == 0, weights=weights))

    holdings: dict[str, list[Holding]] = {column: [] for column in grouped}
    for name, effect in _effects(scored):
        rates = scored.rates[:, 0] - effect
        cut = cut_with(share_below, rates, weights) if metadata.task == "binary" else None
        favourable, matched = (
            is_favourable(metadata, rates, weights, each) for each in (None, cut)
        )
        rise = estimate_loss(*task, scores - effect[known, None], *outcomes)[1] - loss
        for column, groups in grouped.items():
            ratios = impact_ratios(groups, groups.means(favourable, weights))
            holding = Holding(
                feature=name,
                lowest_ratio=lowest_ratio(ratios),
                impact_ratios=ratios,
                favourable=float(np.average(favourable, weights=weights)),
                matched_ratio=lowest_ratio(impact_ratios(groups, groups.means(matched, weights))),
                matched_cutoff=None if cut is None else float(expit(cut)),
                loss_change=rise.value,
                loss_interval=rise.interval(),
            )
            holdings[column].append(holding)
    return {
        column: sorted(own, key=lambda each: (-(each.matched_ratio or 0), each.loss_change))
        for column, own in holdings.items()
    }


def _effects(scored: Scored) -> Iterator[tuple[str, Floats]]:
    """Yield the sum of each feature's components. They are centred, so its average is 0."""
    formula = scored.model.file.formula
    attributor = Attributor(formula, scored.metadata.shares)
    for name, members in zip(attributor.names, attributor.members, strict=True):
        effect = np.zeros(len(scored.scores))
        for component, table in zip(formula.components, formula.tables, strict=True):
            if not set(members).isdisjoint(component):
                values = scored.inputs.columns(component)
                effect += read_table(table, formula.axes(component), values)[:, 0]
        yield name, effect
