"""Our lattice layer and our monotone additive model beside pmlayer, over five splits.

pip install --no-deps pmlayer==1.0.1; python benchmarks/lattice_peers.py DATA_FOLDER
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pmlayer.torch.hierarchical_lattice_layer import HLattice

from clearsum_training.layers import HierarchicalLattice
from datasets import TARGET, split
from networks import DIRECTIONS, load_problem, train_network
from pages import table, write_section
from tools import fit_clearsum

SIZE, SPLITS = 4, 5
PEERS_WIDTH = 128


def measure(folder: Path, name: str, seed: int) -> dict[str, dict[str, float]]:
    problem = load_problem(folder, name, seed)
    sizes = torch.tensor([SIZE] * len(problem.monotone))
    layers = {
        "pmlayer": partial(HLattice, problem.inputs, sizes, list(problem.monotone)),
        "layer": partial(
            HierarchicalLattice, problem.inputs, problem.monotone, SIZE, width=PEERS_WIDTH
        ),
    }
    results = {tool: train_network(make, problem, seed) for tool, make in layers.items()}

    train, test = split(folder, name, seed)
    rising = [column for column, direction in DIRECTIONS[name].items() if direction > 0]
    falling = [column for column in DIRECTIONS[name] if column not in rising]
    predict, _ = fit_clearsum(train, "regression", seed, increasing=rising, decreasing=falling)
    return results | {"additive": {"rmse": np.sqrt(np.mean((predict(test) - test[TARGET]) ** 2))}}


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows, ratios = [], []
    for name, directions in DIRECTIONS.items():
        runs = pd.json_normalize([measure(Path(sys.argv[1]), name, seed) for seed in range(SPLITS)])
        errors = runs[[f"{tool}.rmse" for tool in ("pmlayer", "layer", "additive")]]
        cells = [f"{errors[each].mean():.3f} ± {errors[each].sem():.3f}" for each in errors]
        speed = (runs["pmlayer.epoch_seconds"] / runs["layer.epoch_seconds"]).median()
        rows.append([name, str(len(directions)), *cells, f"{speed:.1f}×"])
        ratios.append(errors.mean() / errors["pmlayer.rmse"].mean())
    means = [f"{each:.3f}" for each in np.exp(np.log(ratios).mean(axis=0))]
    rows.append(["Over pmlayer, geometric mean", "", *means, ""])
    header = ["Set", "Monotone features", "pmlayer", "Our layer", "Additive model", "Speed"]
    write_section("layers.md", "peers", table(header, rows))
