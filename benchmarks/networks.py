"""Train a network on one of the four small tables that have monotone features."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from datasets import TARGET, split

DIRECTIONS = {
    "energy_heating": {"wall_area": 1, "overall_height": 1, "glazing_area": 1},
    "qsar_fish": {"SM1_Dz(Z)": 1, "MLOGP": 1},
    "concrete": {"water": -1},
    "auto_mpg": {"displacement": -1, "horsepower": -1, "weight": -1},
}
RATE, BATCH_ROWS = 0.001, 128
MOST_EPOCHS, PATIENCE = 600, 40


@dataclass(frozen=True)
class Problem:
    """Inputs and targets scaled to [0, 1], with decreasing features turned round."""

    monotone: dict[int, int]
    fit: tuple[Tensor, Tensor]
    stop: tuple[Tensor, Tensor]
    test: tuple[Tensor, Tensor]
    target_range: float

    @property
    def inputs(self) -> int:
        return self.fit[0].shape[1]


def load_problem(folder: Path, name: str, seed: int) -> Problem:
    train, test = split(folder, name, seed)
    numbers = [each.apply(lambda column: _as_numbers(column, train)) for each in (train, test)]
    signs = [DIRECTIONS[name].get(column, 1) for column in train]
    train_rows, test_rows = (
        each.fillna(numbers[0].median()).to_numpy() * signs for each in numbers
    )
    low, spread = train_rows.min(0), np.ptp(train_rows, axis=0)

    def tensors(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        scaled = torch.tensor((rows - low) / spread, dtype=torch.float32)
        return scaled[:, :-1].clamp(0, 1), scaled[:, -1:]

    assert train.columns[-1] == TARGET
    held = len(train) // 5
    monotone = dict.fromkeys(sorted(train.columns.get_loc(each) for each in DIRECTIONS[name]), 1)
    parts = (train_rows[held:], train_rows[:held], test_rows)
    return Problem(monotone, *map(tensors, parts), spread[-1])


def _as_numbers(column, train):
    if column.dtype.kind in "biuf":
        return column.astype(float)
    levels = sorted(train[column.name].dropna().unique())
    return column.map({level: code for code, level in enumerate(levels)}).astype(float)


def run_epoch(model: nn.Module, optimiser: torch.optim.Optimizer, x: Tensor, y: Tensor) -> None:
    for rows in torch.randperm(len(x)).split(BATCH_ROWS):
        optimiser.zero_grad()
        nn.functional.mse_loss(model(x[rows]), y[rows]).backward()
        optimiser.step()


@torch.no_grad()
def rmse(model: nn.Module, x: Tensor, y: Tensor) -> float:
    return float(nn.functional.mse_loss(model(x), y).sqrt())


def train_network(make: Callable[[], nn.Module], problem: Problem, seed: int) -> dict[str, float]:
    """Return the test RMSE in the target's units, and the median CPU seconds of an epoch."""
    torch.manual_seed(seed)
    model = make()
    optimiser = torch.optim.Adam(model.parameters(), RATE)
    errors, seconds = [], []
    while len(errors) < MOST_EPOCHS and len(errors) - np.argmin(errors or [0]) <= PATIENCE:
        started = time.process_time()
        run_epoch(model, optimiser, *problem.fit)
        seconds.append(time.process_time() - started)
        errors.append(rmse(model, *problem.stop))
        if errors[-1] == min(errors):
            best = copy.deepcopy(model.state_dict())
    model.load_state_dict(best)
    error = rmse(model, *problem.test) * problem.target_range
    return {"rmse": error, "epoch_seconds": float(np.median(seconds))}
