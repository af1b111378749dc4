"""The measurements of gpu.py, which runs each in a process. They print rows of a table as JSON."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from itertools import combinations, islice

import numpy as np
import torch

from clearsum.core.features import NumericFeature
from clearsum.errors import ClearsumError
from clearsum_training.engine.devices import choose_device, computing_with
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.positions import locate_rows
from clearsum_training.engine.progress import Progress
from clearsum_training.engine.sample import deal_rows
from clearsum_training.gpu_check import check_gpu
from clearsum_training.kernels.gpu_paths import using
from clearsum_training.losses.likelihoods import LogisticLoss, SoftmaxLoss, SquaredLoss
from clearsum_training.pipeline import FitInput, FitResult
from clearsum_training.prepare.knots import choose_knots
from clearsum_training.recipe import RECIPE, ByDevice, Recipe
from clearsum_training.running import fit_on
from clearsum_training.selection.gated_fit import GatedFit
from clearsum_training.selection.start import Start
from clearsum_training.specification import FitContext, FitOptions, Structure, Validation
from core_fits import QUICK
from simulated_gpu import simulated_gpu

GPU, DEFAULTS = torch.device("cuda"), FitOptions()
DEPTH, CLASSES, SCORED_ROWS = 4, 3, 200_000
WARM_UP_STEPS, TIMED_STEPS = 4, 10

Row = list[str]
Step = Callable[[], None]


@dataclass(frozen=True)
class Sizes:
    """Shapes are rows and features. A step's rate is the best among its numbers of rows."""

    accuracy_shape: tuple[int, int] = (30_000, 15)
    large_shape: tuple[int, int] = (10_000_000, 100)
    step_features: int = 100
    step_components: int = 500
    our_step_rows: tuple[int, ...] = (2**14, 2**16, 2**18)
    plain_step_rows: tuple[int, ...] = (2**10, 2**12, 2**14)
    options: FitOptions = DEFAULTS
    recipe: Recipe = RECIPE


REHEARSAL = Sizes(
    (600, 7), (1200, 7), 7, 10, (64,), (32,), FitOptions(depth=2, candidate_pairs=0), QUICK
)


def generated(task: str, rows: int, features: int) -> FitInput:
    """Curves and two pairs. A third of the features are binary, and a third are mostly zero."""
    x = np.empty((features, rows))

    def fill(place: int) -> NumericFeature:
        column = np.random.default_rng([0, place]).standard_normal(out=x[place])
        if place % 3:
            column[:] = column > 1 if place % 3 == 1 else np.maximum(column - 1, 0)
        fine, coarse = choose_knots(column, RECIPE.slots)
        return NumericFeature(name=str(place), knots=tuple(fine), pair_knots=tuple(coarse))

    with ThreadPoolExecutor() as pool:
        made = list(pool.map(fill, range(features)))
    noise = np.random.default_rng(1).logistic(size=rows)
    amount = sum(np.sin(2 * each) for each in x[:12]) + x[0] * x[3] + x[1] * x[6] + noise
    target, loss = {
        "regression": (amount, SquaredLoss()),
        "binary": (amount > 1, LogisticLoss()),
        "multiclass": (np.digitize(amount, [0, 2]), SoftmaxLoss(CLASSES)),
    }[task]
    return FitInput(made, Structure(), x.T, target * 1.0, np.ones(rows), Validation(), loss)


def report(row: Row) -> None:
    print(json.dumps(row), flush=True)


def warn(text: str) -> None:
    """A figure from a slower path must not pass for one from the fast path."""
    report(["Warning", text, ""])


def timed_fit(given: FitInput, device: str, sizes: Sizes) -> tuple[FitResult, float]:
    started = time.perf_counter()
    with computing_with(None):
        result = fit_on(device, given, FitContext(sizes.options, sizes.recipe), Progress(), warn)
    return result, time.perf_counter() - started


def held_out_loss(result: FitResult, given: FitInput) -> float:
    rows = result.held_out_rows[:SCORED_ROWS]
    scores = torch.tensor(result.trial.scores(given.values[rows])[..., None])
    return float(given.loss.value(scores, torch.tensor(given.target[rows])).mean())


def machine(sizes: Sizes) -> Iterator[Row]:
    choose_device("cuda", 0)  # Raises if there is none.
    versions = [
        f"{name} {import_module(name).__version__}"
        for name in ("torch", "triton")
        if find_spec(name)
    ]
    parts = torch.cuda.get_device_name(), f"{torch.get_num_threads()} CPU threads", *versions
    yield ["Machine", ", ".join(parts), ""]
    given = generated("binary", *sizes.accuracy_shape)
    for name, aim in (("The first check before a fit", ""), ("A later check", "About 1 s")):
        started = time.perf_counter()
        check_gpu(given, DEFAULTS, GPU, warn)
        yield [name, f"{time.perf_counter() - started:.1f} s", aim]


def accuracy(sizes: Sizes) -> Iterator[Row]:
    for task in ("binary", "regression", "multiclass"):
        given = generated(task, *sizes.accuracy_shape)
        results = [timed_fit(given, each, sizes)[0] for each in ("cuda", "cpu")]
        on_gpu, on_cpu = (held_out_loss(each, given) for each in results)
        counts = " and ".join(str(len(each.draft.components)) for each in results)
        yield [
            "Held-out loss over the CPU's: {}, {:,} × {}".format(task, *sizes.accuracy_shape),
            f"{on_gpu / on_cpu:.4f}, with {counts} components",
            "1",
        ]


def large(sizes: Sizes) -> Iterator[Row]:
    given = generated("binary", *sizes.large_shape)
    torch.cuda.reset_peak_memory_stats()
    result, seconds = timed_fit(given, "cuda", sizes)
    yield [
        "A fit of {:,} × {}, with its check".format(*sizes.large_shape),
        f"{seconds:.1f} s",
        "60 s",
    ]
    yield ["Its peak memory on the GPU", f"{torch.cuda.max_memory_allocated() / 2**30:.2f} GB", ""]
    loss, count = held_out_loss(result, given), len(result.draft.components)
    yield ["Its held-out log loss", f"{loss:.4f}, with {count} components", ""]


def step(sizes: Sizes) -> Iterator[Row]:
    every_pair = combinations(range(sizes.step_features), 2)
    pairs = list(islice(every_pair, sizes.step_components - sizes.step_features))

    def rows_a_second(make_step: Callable[..., Step], rows: int) -> float:
        return rows / seconds_for(make_step(generated("binary", rows, sizes.step_features), pairs))

    with using(check_gpu(generated("binary", *sizes.accuracy_shape), DEFAULTS, GPU, warn)):
        ours = max(rows_a_second(our_step, rows) for rows in sizes.our_step_rows)
    plain = max(rows_a_second(plain_step, rows) for rows in sizes.plain_step_rows)
    yield [
        f"A step of {sizes.step_components} components, over the rate of soft trees on rows",
        f"{ours / plain:.1f} times: {ours:,.0f} rows a second against {plain:,.0f}",
        "20 times",
    ]


def seconds_for(take_step: Step) -> float:
    for _ in range(WARM_UP_STEPS):
        take_step()
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(TIMED_STEPS):
        take_step()
    torch.cuda.synchronize()
    return (time.perf_counter() - started) / TIMED_STEPS


def our_step(given: FitInput, pairs: list[tuple[int, int]]) -> Step:
    features, rows = given.features, len(given.target)
    one_batch = replace(RECIPE.engine, batch_rows=ByDevice(rows, rows))
    context = FitContext(FitOptions(depth=DEPTH), replace(RECIPE, engine=one_batch))
    positions, _ = locate_rows(features, given.values, given.weights, GPU)
    sample, *_ = deal_rows(
        positions, given.target, given.weights, given.loss, Validation(), context
    )
    layout = Layout(features, [(each,) for each in range(len(features))])
    tables, scores = (positions.new_zeros(length, 1) for length in (layout.cells, rows))
    mains = Start(layout, tables, positions.new_zeros(1), scores, noise=1.0)
    screened = positions.new_ones(len(pairs), sample.bags).bool()
    gated = GatedFit(mains, pairs, screened, frozenset(), sample, context)
    return lambda: gated.step(1e-9)


def plain_step(given: FitInput, pairs: list[tuple[int, int]]) -> Step:
    """One bag of gated soft trees, evaluated on the rows. Our step trains eight."""
    x, y = (torch.tensor(each, device=GPU).float() for each in (given.values, given.target))
    columns = torch.tensor([(each, each) for each in range(x.shape[1])] + pairs, device=GPU)
    shapes = (2, 2**DEPTH - 1), (1, 2**DEPTH - 1), (2**DEPTH, 1), (1, 1)
    slopes, biases, leaves, gates = parameters = [
        torch.randn(len(columns), *each, device=GPU).requires_grad_() for each in shapes
    ]
    optimiser = torch.optim.Adam(parameters)

    def take_step() -> None:
        right = torch.baddbmm(biases, x[:, columns].transpose(0, 1), slopes).sigmoid()
        reach = torch.ones_like(right[..., :1])
        for level in right.split([2**each for each in range(DEPTH)], dim=2):
            reach = torch.cat([reach * (1 - level), reach * level], dim=2)
        scores = (reach @ leaves * gates.sigmoid()).sum(0)[:, 0]
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(scores, y).backward()
        optimiser.step()

    return take_step


if __name__ == "__main__":
    job = {each.__name__: each for each in (machine, accuracy, step, large)}[sys.argv[1]]
    is_simulated = "CLEARSUM_SIMULATE_GPU" in os.environ
    with simulated_gpu() if is_simulated else nullcontext():
        try:
            for each in job(REHEARSAL if is_simulated else Sizes()):
                report(each)
        except ClearsumError as error:
            sys.exit(f"error: {error}")
