"""The search is exact only if no synergy ever gains more than its bound says."""

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from clearsum.recourse.synergies import Places, Synergies

SLOTS, RUN = 12, 8


@pytest.mark.parametrize("count", [2, 3])
def test_gains_are_the_tables_and_never_pass_their_bounds(count):
    random = np.random.default_rng(count)
    for _ in range(30):
        # Each feature has a run down and a run up, from a point of its own. Some end on a slot.
        now = random.uniform(1, SLOTS - 3, (count, 1))
        downs = -np.sort(-random.uniform(0, now, (count, RUN)).round(1))
        ups = np.sort(random.uniform(now, SLOTS - 2, (count, RUN)).round(1))
        coordinates, moves = np.hstack([downs, ups]).ravel(), np.arange(2 * count * RUN)
        places = Places.of(moves // (2 * RUN), coordinates, moves // RUN % 2 == 0, moves[::RUN])
        table = random.normal(size=[SLOTS] * count)
        stack = Synergies({tuple(range(count)): table}, places)
        read, first = RegularGridInterpolator([range(SLOTS)] * count, table), np.zeros(1, int)
        for _ in range(10):
            runs = 2 * np.arange(count) + random.integers(2, size=count)
            ends = np.sort(random.integers(RUN, size=(count, 2))) + RUN * runs[:, None]
            inside = np.meshgrid(*(np.arange(low, high + 1) for low, high in ends))
            inside = np.reshape(inside, (count, -1))
            gains = stack.gains(first, inside)
            np.testing.assert_allclose(gains, read(coordinates[inside].T), atol=1e-12)
            assert gains.max() <= gains[0] + stack.rises(first, ends[:, :1], ends[:, 1:]) + 1e-12
            assert gains.max() <= stack.bonuses().sum() + 1e-12
