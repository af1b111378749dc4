"""Measure training on a GPU. Needs only torch, Triton, Numba, SciPy, pandas and PyArrow.

PYTHONPATH=.:training python benchmarks/gpu.py step|generated|FILE.parquet... [--device cpu]

`step` compares one gated step at 500 components with plain PyTorch soft trees on rows. The others
time a whole fit: of 10 million generated rows, or of the numeric columns of tables whose `target`
is a class.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations, islice

import numpy as np
import pandas as pd
import torch

from clearsum.core.features import NumericFeature
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.positions import locate_rows
from clearsum_training.engine.progress import Progress
from clearsum_training.engine.sample import deal_rows
from clearsum_training.losses.likelihoods import LogisticLoss, SoftmaxLoss
from clearsum_training.pipeline import FitInput, fit
from clearsum_training.prepare.knots import choose_knots
from clearsum_training.recipe import RECIPE, ByDevice
from clearsum_training.selection.gated_fit import GatedFit
from clearsum_training.selection.start import Start
from clearsum_training.specification import FitContext, FitOptions, Structure, Validation

FEATURES, COMPONENTS, DEPTH = 100, 500, 4
PAIRS = list(islice(combinations(range(FEATURES), 2), COMPONENTS - FEATURES))


def generated(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A third of the features are binary, and a third are mostly zero."""
    random = np.random.default_rng(0)
    x = random.standard_normal((FEATURES, rows))
    x[1::3], x[2::3] = x[1::3] > 1, np.maximum(x[2::3] - 1, 0)
    score = np.sin(2 * x[:12]).sum(0) + x[0] * x[3] + x[1] * x[6] + random.logistic(size=rows)
    return x.T, (score > 1).astype(float)


def numeric_features(values: np.ndarray) -> list[NumericFeature]:
    knots = [choose_knots(column, RECIPE.slots) for column in values.T]
    return [
        NumericFeature(name=str(place), knots=tuple(fine), pair_knots=tuple(coarse))
        for place, (fine, coarse) in enumerate(knots)
    ]


def seconds_for(step: Callable[[], None], device: torch.device, repeats: int = 10) -> float:
    for _ in range(4):
        step()
    torch.get_device_module(device).synchronize()
    started = time.perf_counter()
    for _ in range(repeats):
        step()
    torch.get_device_module(device).synchronize()
    return (time.perf_counter() - started) / repeats


def our_step(values: np.ndarray, target: np.ndarray, device: torch.device) -> Callable[[], None]:
    features, weights, rows = numeric_features(values), np.ones(len(target)), len(target)
    one_batch = replace(RECIPE.engine, batch_rows=ByDevice(rows, rows))
    context = FitContext(FitOptions(), replace(RECIPE, engine=one_batch))
    positions, _ = locate_rows(features, values, weights, device)
    sample, *_ = deal_rows(positions, target, weights, LogisticLoss(), Validation(), context)
    layout = Layout(features, [(each,) for each in range(FEATURES)])
    tables, scores = (positions.new_zeros(length, 1) for length in (layout.cells, rows))
    mains = Start(layout, tables, positions.new_zeros(1), scores, noise=1.0)
    screened = positions.new_ones(len(PAIRS), sample.bags).bool()
    gated = GatedFit(mains, PAIRS, screened, frozenset(), sample, context)
    return lambda: gated.step(1e-9)


def plain_step(values: np.ndarray, target: np.ndarray, device: torch.device) -> Callable[[], None]:
    """One bag of gated soft trees, evaluated on the rows. Our step trains eight."""
    x, y = (torch.tensor(each, dtype=torch.float32, device=device) for each in (values, target))
    columns = torch.tensor([(each, each) for each in range(FEATURES)] + PAIRS, device=device)
    shapes = [
        (COMPONENTS, 2, 2**DEPTH - 1),
        (COMPONENTS, 1, 2**DEPTH - 1),
        (COMPONENTS, 2**DEPTH, 1),
        (COMPONENTS, 1, 1),
    ]
    slopes, biases, leaves, gates = parameters = [
        torch.randn(each, device=device).requires_grad_() for each in shapes
    ]
    optimiser = torch.optim.Adam(parameters)

    def step() -> None:
        right = torch.baddbmm(biases, x[:, columns].transpose(0, 1), slopes).sigmoid()
        reach = torch.ones_like(right[..., :1])
        for level in right.split([2**each for each in range(DEPTH)], dim=2):
            reach = torch.cat([reach * (1 - level), reach * level], dim=2)
        scores = (reach @ leaves * gates.sigmoid()).sum(0)[:, 0]
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(scores, y).backward()
        optimiser.step()

    return step


def compare_steps(device: torch.device) -> None:
    powers = {"cuda": ((14, 16, 18, 20), (10, 12, 14, 16)), "cpu": ((12, 14, 16), (6, 8, 10))}
    best = [
        max(2**power / seconds_for(make(*generated(2**power), device), device) for power in own)
        for make, own in zip((our_step, plain_step), powers[device.type], strict=True)
    ]
    print(f"Rows/s: {best[0]:,.0f}, against {best[1]:,.0f} on rows; {best[0] / best[1]:.1f} times")


def time_fit(name: str, values: np.ndarray, target: np.ndarray, device: torch.device) -> None:
    classes = int(target.max()) + 1
    loss = LogisticLoss() if classes == 2 else SoftmaxLoss(classes)
    started = time.perf_counter()
    features, weights = numeric_features(values), np.ones(len(target))
    given = FitInput(features, Structure(), values, target, weights, Validation(), loss)
    result = fit(given, FitContext(FitOptions()), device, Progress())
    seconds, rows = time.perf_counter() - started, result.held_out_rows[:200_000]
    scores = torch.tensor(result.trial.scores(values[rows])[..., None])
    log_loss = loss.value(scores, torch.tensor(target[rows])).mean()
    print(
        f"{name} on {device}: {seconds:.1f} s, {len(result.draft.components)} components, "
        f"held-out log loss {log_loss:.4f}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("jobs", nargs="+")
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--rows", type=int, default=10_000_000, help="for `generated`")
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name() if arguments.device.type == "cuda" else "CPU")
    time_fit("warm-up", *generated(2000), arguments.device)
    for job in arguments.jobs:
        if job == "step":
            compare_steps(arguments.device)
        elif job == "generated":
            time_fit(job, *generated(arguments.rows), arguments.device)
        else:
            frame = pd.read_parquet(job)
            labels = pd.factorize(frame.pop("target"))[0].astype(float)
            time_fit(job, frame.select_dtypes("number").to_numpy(float), labels, arguments.device)
