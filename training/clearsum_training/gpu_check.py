"""Before a fit on a GPU, try its fast paths there on a small problem, against plain references.

The problem has the fit's own numbers of outputs, bags and axes. Triton compiles a kernel for each
such shape, so these are the kernels that the fit will use, and it need not compile them again.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from clearsum.core.features import NumericFeature
from clearsum.core.formula import Component
from clearsum_training.engine.capture import EAGER_RUNS
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.positions import locate_rows
from clearsum_training.engine.sample import deal_rows
from clearsum_training.kernels import table_read
from clearsum_training.kernels.gpu_paths import GpuPaths, using
from clearsum_training.kernels.soft_tree import TreeInputs, evaluate_trees, evaluate_with_torch
from clearsum_training.losses.likelihoods import LogisticLoss, SoftmaxLoss
from clearsum_training.pipeline import FitInput
from clearsum_training.recipe import RECIPE, ByDevice
from clearsum_training.selection.gated_fit import GatedFit
from clearsum_training.selection.start import Start
from clearsum_training.shapes.soft_trees import SoftTrees
from clearsum_training.specification import FitContext, FitOptions, Validation

# More than one of Triton's programs takes, and not a whole number of its blocks.
ROWS = 2100
KNOTS = (0.0, 0.2, 0.4, 0.6, 1.0)
MAINS: list[Component] = [(0,), (1,), (2,), (3,)]
PAIRS: list[Component] = [(0, 1), (1, 2)]
# As shares of the largest value. Sums in another order differ a little, and Adam magnifies that.
KERNEL_TOLERANCE, STEP_TOLERANCE = 1e-4, 1e-2
LONGEST_CAUSE = 200


class UnusableGpu(Exception):
    """Not even the plain paths work on the device."""


class _Disagreement(Exception):
    """The device gave a result that differs from the reference."""


def check_gpu(
    given: FitInput, options: FitOptions, device: torch.device, warn: Callable[[str], None]
) -> GpuPaths:
    """Return the fast paths that work, and warn of each that does not."""
    widths = sorted({len(each) for each in given.structure.joints})
    problem = _Problem(given.loss.outputs, options.bags, widths, device)
    try:
        paths, warnings = _working_paths(problem)
    except Exception as error:
        raise UnusableGpu(f"the GPU failed its check ({cause_of(error)})") from error
    for each in warnings:
        warn(each)
    return paths


def _working_paths(problem: "_Problem") -> tuple[GpuPaths, list[str]]:
    problem.check_algebra()
    problem.check_trees()
    paths, warnings = GpuPaths(triton=True), []
    try:
        stepped = problem.check_without_graphs(paths)
    except Exception as error:  # Triton's errors, and its compilers', share no narrower base.
        warnings.append(
            f"Triton's kernels cannot be used on this GPU ({cause_of(error)}), so PyTorch's own "
            "operators read the tables, which is slower"
        )
        stepped = problem.check_without_graphs(paths := GpuPaths())
    try:
        problem.check_replay(replace(paths, graphs=True), stepped)
    except Exception as error:
        warnings.append(
            f"CUDA graphs cannot be used on this GPU ({cause_of(error)}), so steps are not "
            "replayed, which is slower"
        )
        problem.check_without_graphs(paths)  # A failed capture can leave the device unusable.
        return paths, warnings
    return replace(paths, graphs=True), warnings


def cause_of(error: BaseException) -> str:
    """Describe an error in one line. CUDA's and Triton's run to many."""
    name = "" if isinstance(error, _Disagreement) else f"{type(error).__name__}: "
    first_line = str(error).strip().partition("\n")[0]
    return (name + first_line).removesuffix(": ")[:LONGEST_CAUSE]


class _Problem:
    """Four features, of which one is mostly 0 and one has gaps. It leaves PyTorch's seed alone."""

    def __init__(self, outputs: int, bags: int, widths: list[int], device: torch.device) -> None:
        self._outputs, self._bags, self._device = outputs, bags, device
        self._joints: list[Component] = [tuple(range(width)) for width in widths]
        self._random = np.random.default_rng(0)
        self._values = self._random.random((ROWS, len(MAINS)))
        self._values[self._random.random(ROWS) < 0.8, 2] = 0
        self._values[::7, 1] = np.nan
        self._features = [
            NumericFeature(name=str(each), knots=KNOTS, pair_knots=KNOTS) for each in MAINS
        ]
        if outputs == 1:  # Classes have no direction.
            self._features[0] = replace(self._features[0], monotone=1)

    def check_algebra(self) -> None:
        """The solver needs cuBLAS and cuSOLVER, which PyTorch loads only when they are used."""

        def inverse(matrix: Tensor) -> Tensor:
            return torch.cholesky_inverse(torch.linalg.cholesky((matrix.mT @ matrix).double()))

        matrix = self._normal(self._outputs, 200, 20)
        _compare("a matrix's inverse", inverse(matrix.to(self._device)), inverse(matrix))

    def check_trees(self) -> None:
        layout = Layout(self._features, [*MAINS, *PAIRS])
        trees = SoftTrees(layout, self._outputs, self._context(), self._device)
        inputs = TreeInputs(**{name: each.cpu() for name, each in vars(trees.inputs).items()})
        parameters = [self._normal(*each.value.shape).requires_grad_() for each in trees.parameters]
        routing, leaves = parameters
        tables = evaluate_trees(routing.to(self._device), leaves.to(self._device), trees.inputs)
        expected = evaluate_with_torch(routing, leaves, inputs)
        _compare("a soft tree", tables, expected)
        gradients = (torch.autograd.grad(t.square().sum(), parameters) for t in (tables, expected))
        for actual, wanted in zip(*gradients, strict=True):
            _compare("a soft tree's gradient", actual, wanted)

    def check_without_graphs(self, paths: GpuPaths) -> list[Tensor]:
        """Return where a few steps lead."""
        with using(paths):
            for extra in ([], *([each] for each in self._joints)):
                self._check_tables(Layout(self._features, [*MAINS, *PAIRS, *extra]))
            return self._take_steps()

    def check_replay(self, paths: GpuPaths, stepped: list[Tensor]) -> None:
        with using(paths):
            for actual, expected in zip(self._take_steps(), stepped, strict=True):
                _compare("a replayed step", actual, expected, STEP_TOLERANCE)

    def _check_tables(self, layout: Layout) -> None:
        index, on_cpu = (layout.index(self._positions(each)) for each in (self._device, "cpu"))
        # As the gated fit reads and adds, as the solver does, and as the solver sums by cell.
        outputs = self._outputs
        for lanes in ((outputs, self._bags), (1, outputs), (1, 3 * outputs + 1)):
            tables, values = self._normal(layout.cells, *lanes), self._normal(ROWS, *lanes)
            scores = table_read.read_tables(tables.to(self._device), index)
            _compare("a table's read", scores, table_read.read_with_torch(tables, on_cpu))
            sums = table_read.add_into_tables(values.to(self._device), index)
            _compare("a table's gradient", sums, table_read.add_with_torch(values, on_cpu))

    def _take_steps(self) -> list[Tensor]:
        """Two steps are replays, if graphs are in use. Each has another batch and another λ."""
        outputs, context = self._outputs, self._context()
        positions = self._positions(self._device)
        loss = LogisticLoss() if outputs == 1 else SoftmaxLoss(outputs)
        target = np.floor(self._values[:, 0] ** 2 * max(outputs, 2))
        sample, *_ = deal_rows(positions, target, np.ones(ROWS), loss, Validation(), context)
        layout, zeros = Layout(self._features, [*MAINS, *self._joints]), positions.new_zeros
        start = Start(layout, zeros(layout.cells, outputs), zeros(outputs), zeros(ROWS, outputs), 1)
        screened = positions.new_ones(len(PAIRS), self._bags, dtype=torch.bool)
        gated = GatedFit(start, PAIRS, screened, frozenset(), sample, context)
        for step in range(EAGER_RUNS + 2):
            gated.step(0.02 * 2**step)
        return [gated.shapes.tables().detach().cpu(), gated.factors().cpu()]

    def _context(self) -> FitContext:
        engine = replace(RECIPE.engine, batch_rows=ByDevice(ROWS // 3, ROWS // 3))
        return FitContext(FitOptions(bags=self._bags, depth=2), replace(RECIPE, engine=engine))

    def _positions(self, device: torch.device | str) -> Tensor:
        return locate_rows(self._features, self._values, np.ones(ROWS), torch.device(device))[0]

    def _normal(self, *shape: int) -> Tensor:
        return torch.from_numpy(self._random.standard_normal(shape, np.float32))


def _compare(
    what: str, actual: Tensor, expected: Tensor, tolerance: float = KERNEL_TOLERANCE
) -> None:
    actual, expected = actual.detach().cpu(), expected.detach()
    error = float((actual - expected).abs().max() / expected.abs().max())
    if not error <= tolerance:  # This holds for NaN too.
        raise _Disagreement(f"{what} is off by {error:.2g} of its size")
