"""Which values are offered, and what a move to each costs."""

import numpy as np
import pytest

from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.policy import Action, Policy
from clearsum.core.resolution import find_resolution, resolution_of
from clearsum.editing.policy import PolicyChange, change_policy
from clearsum.errors import ClearsumError
from clearsum.recourse.values import LevelValues, NumberValues
from support import mixed_frame, prepared

DRAWS = np.random.default_rng(0).lognormal(size=2000)


def number(*knots, **more):
    return NumericFeature(name="x", knots=knots, pair_knots=knots, **more)


def offered(feature, now, shares=None, **action):
    shares = np.ones(feature.axis().size) / feature.axis().size if shares is None else shares
    kind = NumberValues if isinstance(feature, NumericFeature) else LevelValues
    runs = kind(feature, Action(**action), np.array(shares)).runs_from(now)
    return {value: size for run in runs for value, size in zip(run.values, run.sizes, strict=True)}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((DRAWS * 30).round(), 1),
        ((DRAWS * 40_000).round(-2), 100),
        ((DRAWS * 40_000).round(2), 0.01),
        ((DRAWS * 4).round() / 4, 0.25),
        (DRAWS.round(2).astype(np.float32).astype(float), 0.01),
        (DRAWS.round(1) + 0.1 + 0.2, 0.1),
        (DRAWS, 0.001),
        (DRAWS * 1e-9, 1e-12),
        (DRAWS * 1e30, 1e18),
        (np.array([5.0]), 1),
    ],
)
def test_the_resolution_is_the_step_between_values(values, expected):
    knots = np.unique(np.quantile(values, np.linspace(0, 1, 33), method="lower"))
    assert find_resolution(values, knots) == expected


def test_training_records_it():
    data = prepared(mixed_frame(500), target="approved", ignore=["grade", "amount"])
    found = {each.name: each.resolution for each in data.features if each.kind != "categorical"}
    assert found == {"income": 0.001, "debt": 0.001, "months": 1, "owner": 1}


@pytest.mark.parametrize(
    ("knots", "expected"),
    [
        ((20, 30, 60), 1),
        ((0.05, 0.41, 0.9), 0.01),
        ((18, np.nextafter(30, 0), 30, 70, np.nextafter(70, 99), 80), 1),
        ((0, np.nextafter(1, 0), 1), 1),
    ],
)
def test_an_earlier_files_knots_tell_its_decimals(knots, expected):
    assert resolution_of(number(*map(float, knots))) == expected


def test_decimals_have_no_tail_and_at_most_counts_from_the_real_value():
    feature = number(0, 0.5, 1, resolution=0.01)
    assert list(offered(feature, 0.44, move="down", at_most=0.03)) == [0.43, 0.42, 0.41]
    assert list(offered(feature, 1.5, at_most=0.52)) == [0.99, 0.98]
    assert not offered(feature, 1.5, at_most=0.4) and not offered(feature, 1.5, move="up")


def test_a_long_range_offers_round_values_its_knots_and_the_furthest_allowed():
    feature = number(0, 31_234, 1e6, resolution=1, special=(30_500,))
    values = list(offered(feature, 30_007, move="up", at_most=5_001))
    assert values[:6] == [30_100, 30_200, 30_300, 30_400, 30_499, 30_501]
    assert values[-4:] == [31_234, 32_000, 34_000, 35_008]


def test_a_size_is_the_share_passed_over_and_an_empty_stretch_is_not_free():
    sizes = offered(number(0, 1, 2, 100), 0, [0.5, 0.3, 0, 0, 0.2])
    assert sizes[1] == pytest.approx(0.25 + 0.15 + 0.0001 + 0.01)
    assert sizes[100] - sizes[50] == pytest.approx(0.005)


def test_only_levels_with_rows_and_a_value_of_their_own_are_offered():
    feature = CategoricalFeature(
        name="x", levels=("?", "a", "b", "none"), rare=("r",), pair_levels=4, special=("?",)
    )
    shares = [0.1, 0.5, 0.3, 0, 0.1, 0, 0]
    assert offered(feature, 1, shares) == {2: 0.51}
    assert offered(feature, 4, shares) == offered(feature, -1, shares) == {1: 0.51, 2: 0.51}
    assert not offered(feature, 0, shares) and not offered(feature, np.nan, shares)
    with pytest.raises(ClearsumError, match="cannot move to 'r', which is too rare"):
        change_policy(Policy(), PolicyChange(actions={"x": {"to": ["r"]}}), "binary", [feature], [])
