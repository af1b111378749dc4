"""How much of a model's account survives a refit: its components, decisions and first reasons.

Each fit has a seed of its own, and gets the training rows shuffled and with 2% of them dropped. All
score the same test rows, and decline the 30% with the highest scores.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from datasets import TARGET
from tools import fitted

KEPT_ROWS, DECLINED = 0.98, 0.3
MOST_ROWS = 15_000


@dataclass(frozen=True)
class Account:
    """`contributions` is [test rows, components], and `components` names each one's features."""

    components: list[frozenset[str]]
    contributions: np.ndarray

    def declined(self) -> np.ndarray:
        scores = self.contributions.sum(axis=1)
        return scores > np.quantile(scores, 1 - DECLINED)

    def first_reasons(self) -> np.ndarray:
        """The feature that raises the score most. A pair is split evenly between its two."""
        names = sorted(frozenset().union(*self.components))
        shares = [[(name in each) / len(each) for name in names] for each in self.components]
        return np.array(names)[(self.contributions @ np.array(shares)).argmax(axis=1)]


def account_of_clearsum(test: pd.DataFrame, train: pd.DataFrame, seed: int, **options) -> Account:
    model = fitted(train, seed=seed, **options)
    components = [frozenset(each["features"]) for each in model.describe()["components"]]
    return Account(components, model.explain(test).contributions.reshape(len(test), -1))


def account_of_ebm(test: pd.DataFrame, train: pd.DataFrame, seed: int) -> Account:
    from interpret.glassbox import ExplainableBoostingClassifier

    model = ExplainableBoostingClassifier(n_jobs=1, random_state=seed)
    model.fit(train.drop(columns=TARGET), train[TARGET])
    components = [frozenset(test.columns[list(each)]) for each in model.term_features_]
    return Account(components, model.eval_terms(test))


def compare_refits(
    fit: Callable[[pd.DataFrame, int], Account], train: pd.DataFrame, fits: int
) -> dict[str, float]:
    """Return means over all pairs of fits."""
    train = train[:MOST_ROWS]
    accounts = [fit(train.sample(frac=KEPT_ROWS, random_state=seed), seed) for seed in range(fits)]
    figures = pd.DataFrame([_compare(*pair) for pair in combinations(accounts, 2)])
    sizes = [len(each.components) for each in accounts]
    return {"fewest": min(sizes), "most": max(sizes), **figures.mean().to_dict()}


def _compare(first: Account, second: Account) -> dict[str, float]:
    ours, theirs = set(first.components), set(second.components)
    both = first.declined() & second.declined()
    return {
        "common": len(ours & theirs) / len(ours | theirs),
        "flipped": np.mean(first.declined() != second.declined()),
        "reasons": np.mean(first.first_reasons()[both] != second.first_reasons()[both]),
    }
