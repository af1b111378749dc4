"""Find the steps among a feature's knots. A step is two knots that are neighbouring floats."""

from collections.abc import Sequence

import numpy as np

from clearsum.display.canvas import number

# Knots avoid special codes and subnormal numbers, so a step may span a few floats, or 0 to TINY.
FLOATS_IN_A_STEP, TINY = 4, np.finfo(np.float64).tiny


class Steps:
    """The knots of one step share a *stop*, which is one place in a chart. Others have their own.

    jumps: [knots - 1], whether a knot and the next make a step
    stop_of: [knots], each knot's stop
    is_edge: [stops], whether the stop is a step's
    values: [stops], the number that each stands for
    """

    def __init__(self, given: Sequence[float]) -> None:
        knots = np.where(np.abs(given) <= TINY, 0.0, given)
        self.jumps = np.diff(knots) <= FLOATS_IN_A_STEP * np.spacing(np.abs(knots[1:]))
        self.stop_of = np.concatenate([[0], np.cumsum(~self.jumps)])
        self.is_edge = np.bincount(self.stop_of) > 1
        groups = np.split(knots, np.flatnonzero(~self.jumps) + 1)
        # Of 29.999999999999996 and 30, the edge is the round one.
        self.values = np.array([min(each[::-1].tolist(), key=_digits) for each in groups])

    @property
    def are_bands(self) -> bool:
        """Whether there are steps, and no other knots but the first and the last."""
        return bool(self.is_edge.any() and self.is_edge[1:-1].all())

    def label(self, stop: int) -> str:
        """An edge is not rounded, since the reader must know on which side a value falls."""
        value = self.values[stop]
        return f"{value:,.12g}".replace("-", "−") if self.is_edge[stop] else number(value)


def _digits(value: float) -> int:
    return len(repr(value))
