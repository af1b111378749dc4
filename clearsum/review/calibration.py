"""Actual against expected outcomes, in groups of rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from clearsum.arrays import Floats
from clearsum.format.metadata import Metadata
from clearsum.review.groups import Groups, by_rank
from clearsum.review.scored import Observed, Scored

TAILS = np.array([[0.025], [0.975]])
# SciPy has no quantiles of far larger counts.
MOST_EVENTS = 1e9


@dataclass(frozen=True)
class Agreement:
    """A group's weighted means. If the model is right, `actual` lies from `low` to `high` 95 times
    in 100. `weight` is the rows' weight, times their exposure."""

    group: str
    rows: int
    weight: float
    actual: float
    expected: float
    low: float
    high: float


@dataclass(frozen=True)
class Expectation:
    """What happened to the rows that have an outcome, and what the model expected of them.

    `quantity` names the two. `variance` is that of `actual` by the model itself: one from the
    residuals would be too small in a group that happened to have no claims. `power` is the Tweedie
    power, where 0 is a normal spread, or None for a share. `predicted` ranks the rows.
    """

    quantity: str
    actual: Floats
    expected: Floats
    variance: Floats
    weights: Floats
    power: float | None
    predicted: Floats

    @classmethod
    def of_share(
        cls, quantity: str, actual: Floats, chance: Floats, weights: Floats
    ) -> "Expectation":
        return cls(quantity, actual, chance, chance * (1 - chance), weights, None, chance)

    def by_tenth(self) -> list[Agreement]:
        return self.by(by_rank(self.predicted, self.weights))

    def by(self, groups: Groups) -> list[Agreement]:
        weight = groups.sums(self.weights)
        actual, expected = (
            groups.means(each, self.weights) for each in (self.actual, self.expected)
        )
        variance = groups.sums((self.weights / weight[groups.places]) ** 2 * self.variance)
        columns = groups.rows, weight, actual, expected, *_likely(expected, variance, self.power)
        return list(map(Agreement, groups.names, *(each.tolist() for each in columns)))


def expectation_of(scored: Scored, observed: Observed) -> Expectation:
    metadata, known = scored.metadata, observed.known
    target, weights, rates = observed.target[known], observed.weights[known], scored.rates[known]
    if metadata.task == "multiclass":
        is_right, chance = rates.argmax(axis=1) == target, special.softmax(rates, 1).max(axis=1)
        return Expectation.of_share("share predicted right", is_right * 1.0, chance, weights)
    rate = rates[:, 0]
    if metadata.task == "binary":
        quantity = f"share of {metadata.labels[1]}"
        return Expectation.of_share(quantity, target, special.expit(rate), weights)
    if metadata.task == "quantile":
        promised = np.full(len(target), metadata.task_parameter)
        variance, below = promised * (1 - promised), (target <= rate).astype(np.float64)
        return Expectation("share at or below", below, promised, variance, weights, None, rate)
    exposures, power = scored.exposures[known], metadata.task_parameter or 0
    actual, expected = target / exposures, np.exp(rate) if power else rate
    variance = expected**power / exposures
    if power != 1 or (target % 1).any():  # A count's variance is its mean, with nothing to fit.
        variance = _with_dispersion(variance, (actual - expected) ** 2, weights)
    volumes = weights * exposures
    return Expectation(amount_name(metadata), actual, expected, variance, volumes, power, expected)


def amount_name(metadata: Metadata) -> str:
    exposures = [each.name for each in metadata.offsets if each.kind == "exposure"]
    return f"{metadata.target} / {exposures[0]}" if exposures else f"mean {metadata.target}"


def _with_dispersion(variance: Floats, squared_errors: Floats, weights: Floats) -> Floats:
    """Scale the variances by Pearson's dispersion, which all the rows share.

    A weight may say how many a row stands for, or how many it averages, as for claim sizes. Only
    the second makes it less noisy. The errors show which it is.
    """
    if not squared_errors.any():
        return squared_errors
    readings = [each * np.mean(squared_errors / each) for each in (variance, variance / weights)]
    return min(readings, key=lambda each: np.log(each).sum())


def _likely(mean: Floats, variance: Floats, power: float | None) -> Floats:
    """Return [2, groups]: the middle 95% of a distribution of the model's kind with these moments.

    A normal one would fail a correct model wherever few events are expected.
    """
    from scipy import stats  # It is slow to import, and a report with no rows does without.

    is_certain = variance == 0
    spread = np.where(is_certain, 1, variance)
    if power is None:
        trials = np.maximum(mean * (1 - mean) / spread, 1)
        whole = trials.round()
        # Rows of unequal chances do not fall on this one lattice, so reach a little past it.
        steps = stats.binom.ppf(TAILS, whole, mean.clip(0, 1)) + (TAILS - 0.5) / 2
        limits = (steps / whole).clip(0, 1)
    elif power == 0:
        limits = stats.norm.ppf(TAILS, mean, spread**0.5)
    else:
        unit = np.maximum(spread / mean, mean / MOST_EVENTS)
        counts = (stats.poisson.ppf(TAILS, mean / unit) + (TAILS - 0.5) / 2).clip(0) * unit
        amounts = stats.gamma.ppf(TAILS, mean / unit) * unit
        # Between the two, a sum can be 0 as a count can, and has the long tail of an amount.
        limits = np.array(
            [(counts if power < 2 else amounts)[0], (amounts if power > 1 else counts)[1]]
        )
    return np.where(is_certain, mean, limits)
