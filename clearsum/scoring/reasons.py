"""Choose the reasons for decisions from the attributions.

A *candidate* is a group from the policy, or else one attribution. Its impact is its net push in the
adverse direction. Adverse candidates that read the same are given once, with their impacts added.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Feature
from clearsum.core.policy import MISSING_CODE, Policy, code_name
from clearsum.scoring.attribution import Attributor

USUAL = -1


@dataclass(frozen=True)
class Reasons:
    """Each is [rows, reasons], strongest first. Where the impact is 0, there is no reason."""

    features: Ints
    texts: Ints
    impacts: Floats


class ReasonFinder:
    """`Reasons` point into `names` and `texts`. `candidates` has each attribution's name."""

    def __init__(self, features: Sequence[Feature], attributor: Attributor, policy: Policy) -> None:
        self._count = policy.reasons
        group_of = {name: group for group, names in policy.groups.items() for name in names}
        owners = [
            group_of.get(features[members[0]].name, name)
            for name, members in zip(attributor.names, attributor.members, strict=True)
        ]
        self.names = list(dict.fromkeys(owners))
        self.candidates = np.array([self.names.index(each) for each in owners])
        members: list[list[int]] = [[] for _ in self.names]
        for candidate, own in zip(self.candidates, attributor.members, strict=True):
            members[candidate] += own
        self._members = np.concatenate(members)
        self._first_members = np.cumsum([0, *map(len, members[:-1])])

        usual = [policy.wording.get(name, name) for name in self.names]
        unusual = [unusual_texts(feature, policy) for feature in features]
        possible = [
            {text, *(each for feature in own for _, each in unusual[feature])}
            for text, own in zip(usual, members, strict=True)
        ]
        uses = Counter(text for each in possible for text in each)
        self.texts = sorted(uses)
        places = {text: place for place, text in enumerate(self.texts)}
        self._usual = np.array([places[text] for text in usual])
        self._shared = [places[text] for text in self.texts if uses[text] > 1]
        # One layer for each code: [codes, features], padded with a value that no row holds.
        self._codes = np.full((max(map(len, unusual)), len(features)), np.inf)
        self._code_texts = np.full(self._codes.shape, USUAL)
        for feature, own_codes in enumerate(unusual):
            for layer, (code, text) in enumerate(own_codes):
                self._codes[layer, feature], self._code_texts[layer, feature] = code, places[text]

    def find(self, values: Floats, pushes: Floats) -> Reasons:
        """`pushes` is [rows, attributions], positive in the adverse direction."""
        rows, count = np.arange(len(values))[:, None], len(self.names)
        net = np.bincount(
            (rows * count + self.candidates).ravel(), pushes.ravel(), len(rows) * count
        )
        impacts = np.maximum(net.reshape(-1, count), 0.0)
        texts = self._choose_texts(values)
        for text in self._shared:
            alike = np.where(texts == text, impacts, 0)
            impacts -= alike
            impacts[rows, alike.argmax(axis=1)[:, None]] += alike.cumsum(axis=1)[:, -1:]
        ranked = np.argsort(-impacts, axis=1, kind="stable")[:, : self._count]
        return Reasons(ranked, texts[rows, ranked], impacts[rows, ranked])

    def _choose_texts(self, values: Floats) -> Ints:
        """A candidate takes a code's wording when all its features carry codes worded that way."""
        by_feature = np.where(np.isnan(values), self._code_texts[0], USUAL)
        for codes, texts in zip(self._codes[1:], self._code_texts[1:], strict=True):
            by_feature = np.where(values == codes, texts, by_feature)
        by_member = by_feature[:, self._members]
        lowest = np.minimum.reduceat(by_member, self._first_members, axis=1)
        highest = np.maximum.reduceat(by_member, self._first_members, axis=1)
        return np.where((lowest == highest) & (lowest != USUAL), lowest, self._usual)


def unusual_texts(feature: Feature, policy: Policy) -> list[tuple[float, str]]:
    """Return missing, then each special code, with its text. "Income is low" would not be true."""
    wording = policy.code_wording.get(feature.name, {})
    texts = [(np.nan, wording.get(MISSING_CODE, f"{feature.name} is missing"))]
    for value, code in zip(feature.special_values, map(code_name, feature.special), strict=True):
        texts.append((value, wording.get(code, f"{feature.name} has the code {code}")))
    return texts
