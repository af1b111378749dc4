"""The main effect of a category with too many levels for the solver's matrices.

No row has two levels, so each level is a problem of its own, given the rest of the model: its value
is its rows' pull over their information plus 1/variance. The levels share that variance, which is
the one that makes their pulls likeliest. Time and memory are in proportion to the levels.
"""

import numpy as np
from torch import Tensor

from clearsum.arrays import Floats
from clearsum.core.likelihood import MOST_VARIANCE, z_of
from clearsum_training.solver.blocks import KeptFor
from clearsum_training.solver.design import Design

VARIANCES_TRIED = np.geomspace(1e-6, MOST_VARIANCE, 200)


class ManyLevels:
    """`values` is the table, [slots, outputs]. The other attributes are as in `Block`."""

    def __init__(self, feature: int, slots: int, outputs: int) -> None:
        self.component = (feature,)
        self.values = np.zeros((slots, outputs))
        self.z = self.needed = self.presence = 0.0
        self.kept_for: KeptFor = "evidence"
        self._pull, self._information = np.zeros((2, slots, outputs))
        self._variance = 0.0

    def table(self) -> Floats:
        return self.values

    def measure(self, design: Design, descent: Tensor, curvature: Tensor) -> None:
        """Weigh the evidence afresh. `design` holds this component alone."""
        (sums,) = design.cell_sums(descent, curvature)
        self._information = sums.curvature.T
        self._pull = sums.descent.T + self._information * self.values
        squares = self._pull**2 / sums.noise_ratio(np.ones(len(self.values)))
        gains = [
            (each * squares / (1 + each * self._information)).sum()
            - np.log1p(each * self._information).sum()
            for each in VARIANCES_TRIED
        ]
        outputs = self.values.shape[1]
        self._variance = VARIANCES_TRIED[np.argmax(gains)]
        self.z = z_of(max(gains) / 2 * max(outputs - 1, 1) / outputs)

    def update(self) -> None:
        """Move the values to where the last `measure` puts them."""
        shrunk = self._variance * self._pull / (1 + self._variance * self._information)
        # Classes move at once, and would overshoot, since each pulls the others along.
        pace = 1.0 if self.values.shape[1] == 1 else 0.5
        self.values = self.values + (pace * (self.presence * shrunk - self.values)).clip(-2, 2)

    def degrees_of_freedom(self) -> float:
        ratios = self._variance * self._information
        return float(self.presence * (ratios / (1 + ratios)).sum())

    def variances(self) -> Floats:
        """Of each value, as [slots, outputs]."""
        return np.asarray(self._variance / (1 + self._variance * self._information))
