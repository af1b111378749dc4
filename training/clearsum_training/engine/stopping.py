"""Early stopping on the out-of-bag loss."""

import math

from torch import Tensor


class EarlyStopping:
    """Stop once the loss has not fallen by the share `tolerance` for `patience` steps."""

    best: Tensor

    def __init__(self, tolerance: float, patience: int) -> None:
        self._tolerance = tolerance
        self._patience = patience
        self.lowest = self._loss_to_beat = math.inf
        self._last_gain = 0

    def should_stop(self, step: int, loss: float, tables: Tensor) -> bool:
        """Note the loss of `tables`, and keep a copy if they are the best so far."""
        if loss < self.lowest:
            self.lowest, self.best = loss, tables.clone()
        if loss < self._loss_to_beat:
            self._loss_to_beat, self._last_gain = loss - abs(loss) * self._tolerance, step
        return step - self._last_gain >= self._patience
