"""Repeat the experiments in the appendix of the hierarchical lattice paper, and draw them.

python benchmarks/lattice_appendix.py DATA_FOLDER
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from clearsum_training.layers import Calibration, HierarchicalLattice
from networks import DIRECTIONS, RATE, Problem, load_problem, rmse, run_epoch, train_network
from plots import panels, save

CURVES = {"x²": torch.square, "√x": torch.sqrt}
WIDTHS = (16, 32, 64, 128, 256, 512)
SIZES, SPLITS = (2, 3, 4, 6), 3


def fit_exactly(x: Tensor, y: Tensor, size: int) -> nn.Module:
    model = HierarchicalLattice(x.shape[1], dict.fromkeys(range(x.shape[1]), 1), size)
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(500):
        optimiser.zero_grad()
        nn.functional.mse_loss(model(x), y).backward()
        optimiser.step()
    return model.requires_grad_(False)


def synthetic_functions() -> None:
    figure, axes = panels(2, 2)
    line, side = torch.linspace(0, 1, 400)[:, None], torch.linspace(0, 1, 30)
    square = torch.cartesian_prod(side, side)
    for (name, curve), (top, bottom) in zip(CURVES.items(), axes.T, strict=True):
        top.plot(line, curve(line), "k:", label="truth")
        for size in (2, 4, 8, 16):
            model = fit_exactly(line, curve(line), size)
            top.plot(
                line, model(line), lw=1, label=f"k = {size}: {rmse(model, line, curve(line)):.4f}"
            )
        top.set(title=name, xlabel="x")
        top.legend(title="RMSE", fontsize=7, title_fontsize=7)

        truth = curve(square).mean(1, keepdim=True)
        model = fit_exactly(square, truth, 4)
        levels = np.linspace(0.1, 0.9, 9)
        bottom.contour(side, side, truth.view(30, 30), levels, colors="k", linestyles=":")
        bottom.contour(side, side, model(square).view(30, 30), levels, colors="C0", linewidths=1)
        bottom.set(
            title=f"mean of {name}, k = 4: RMSE {rmse(model, square, truth):.4f}",
            xlabel="x₁",
            ylabel="x₂",
        )
    save(figure, "lattice-synthetic")


def training_time(folder: Path) -> None:
    figure, axis = panels(1, 1)
    for name in DIRECTIONS:
        problem, seconds = load_problem(folder, name, 0), []
        for width in WIDTHS:
            model = HierarchicalLattice(problem.inputs, problem.monotone, 2, width=width)
            optimiser = torch.optim.Adam(model.parameters(), RATE)
            started = time.process_time()
            for _ in range(100):
                run_epoch(model, optimiser, *problem.fit)
            seconds.append(time.process_time() - started)
        axis.plot(range(len(WIDTHS)), seconds, "o-", label=name)
    axis.set_xticks(range(len(WIDTHS)), WIDTHS)
    axis.set(xlabel="auxiliary width", ylabel="CPU seconds for 100 epochs", ylim=0)
    axis.legend(fontsize=7)
    save(figure, "lattice-time")


def lattice(problem: Problem, size: int, calibrated: bool, interpolation: str) -> nn.Module:
    layer = HierarchicalLattice(problem.inputs, problem.monotone, size, interpolation=interpolation)
    calibration = Calibration.uniform(problem.inputs, 100, monotone=problem.monotone)
    return nn.Sequential(calibration, layer) if calibrated else layer


def perceptron(problem: Problem) -> nn.Module:
    hidden = [nn.Linear(problem.inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(64, 1))


def real_data(folder: Path) -> None:
    variants = {
        "multilinear": (False, "multilinear"),
        "calibrated, multilinear": (True, "multilinear"),
        "calibrated, simplex": (True, "simplex"),
    }
    figure, axes = panels(2, 2)
    for name, axis in zip(DIRECTIONS, axes.flat, strict=True):
        problems = [load_problem(folder, name, seed) for seed in range(SPLITS)]

        def errors(make, *options, problems=problems) -> list[float]:
            runs = (train_network(partial(make, each, *options), each, 0) for each in problems)
            return [run["rmse"] for run in runs]

        axis.axhline(np.mean(errors(perceptron)), c="k", ls=":", label="unconstrained MLP")
        for shift, (label, options) in enumerate(variants.items()):
            found = np.array([errors(lattice, size, *options) for size in SIZES])
            spread = found.std(axis=1, ddof=1) / SPLITS**0.5
            axis.errorbar(
                np.add(SIZES, shift * 0.06),
                found.mean(axis=1),
                spread,
                marker="os^"[shift],
                ms=4,
                label=label,
            )
        axis.set(title=name, xlabel="k", ylabel="test RMSE", xticks=SIZES)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    save(figure, "lattice-real")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    synthetic_functions()
    training_time(Path(sys.argv[1]))
    real_data(Path(sys.argv[1]))
