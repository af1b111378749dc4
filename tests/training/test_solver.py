"""The solver's linear algebra and its minimum, against plain dense references."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import optimize
from scipy.special import expit, log_softmax, softmax

from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import read_table
from clearsum.core.monotone import remove_falls
from clearsum_training.engine.devices import computing_with
from clearsum_training.engine.positions import locate_rows
from clearsum_training.engine.sample import Sample
from clearsum_training.losses.likelihoods import LogisticLoss, SoftmaxLoss, SquaredLoss
from clearsum_training.solver import products
from clearsum_training.solver.blocks import Block, Term
from clearsum_training.solver.design import Design
from clearsum_training.solver.matrices import precision_root, take_turns
from clearsum_training.solver.monotone import converge_monotone
from clearsum_training.solver.penalised_fit import FAR, PenalisedFit

A = NumericFeature(name="a", knots=(0, 0.2, 0.3, 0.6, 0.8, 1), pair_knots=(0, 0.3, 1))
B = NumericFeature(name="b", knots=(0, 0.5, 0.7, 1), pair_knots=(0, 0.5, 1), special=(-9,))
C = CategoricalFeature(name="c", levels=("x", "y", "z"), rare=(), pair_levels=2)
COMPONENTS = [(0,), (1,), (2,), (0, 1), (0, 2), (0, 1, 2)]


class Problem:
    """Random rows, blocks of random functions, and their design matrix written out in full."""

    def __init__(self, device, loss, features=(A, B, C), components=COMPONENTS, width=4, rows=2500):
        self.random = random = np.random.default_rng(0)
        self.features, self.components, self.loss = features, components, loss
        self.values = np.column_stack([*random.random((2, rows)), random.integers(3, size=rows)])
        self.values[random.random(rows) < 0.1, 0] = np.nan
        self.values[random.random(rows) < 0.1, 1] = -9
        self.weights, self.device = random.uniform(0.5, 1.5, rows), device
        self.blocks = [self._block(component, width) for component in components]
        columns = [self.read(block.component, block.functions) for block in self.blocks]
        self.matrix = np.column_stack([np.ones(rows), *columns])

    def _block(self, component, width):
        functions = self.random.normal(size=(np.prod(self.shape(component)), width))
        terms = [Term("trend", functions[:, :1], 0.5), Term("bends", functions[:, 1:], 0.002)]
        return Block(component, terms, self.loss.outputs)

    def shape(self, component):
        return [self.features[each].axis(len(component)).size for each in component]

    def read(self, component, table):
        axes = [self.features[each].axis(len(component)) for each in component]
        shaped = table.reshape(*self.shape(component), -1)
        return read_table(shaped, axes, self.values[:, component])

    def tensor(self, array):
        return torch.tensor(array, dtype=torch.float32, device=self.device)

    def sample(self, target):
        positions, _ = locate_rows(self.features, self.values, self.weights, self.device)
        folds = torch.zeros(len(target), dtype=torch.long, device=self.device)
        target, weights = self.tensor(target), self.tensor(self.weights)
        return Sample(positions, target, weights, folds, groups=None, bags=1, loss=self.loss)

    def design(self):
        return Design(self.features, self.components, self.sample(np.zeros(len(self.values))))

    def columns(self):
        return self.design().columns([block.functions for block in self.blocks])

    def fit(self, target):
        fit = PenalisedFit(self.features, self.sample(target), self.loss.outputs)
        fit.blocks = self.blocks
        fit.linearise()
        return fit

    def random_scores(self):
        return self.matrix @ self.random.normal(0, 0.3, (self.matrix.shape[1], self.loss.outputs))


def assert_close(actual, expected, share=1e-4):
    actual = actual.cpu().numpy() if isinstance(actual, torch.Tensor) else actual
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


def test_columns_are_the_design_matrix(device):
    problem = Problem(device, SquaredLoss(), width=11)
    assert_close(problem.columns().read(slice(300, 2100)), problem.matrix[300:2100])
    # A block may be asked for none of its functions.
    some = [each.functions[:, : 3 * (place % 2)] for place, each in enumerate(problem.blocks)]
    expected = problem.matrix[:, [0, 12, 13, 14, 34, 35, 36, 56, 57, 58]]
    assert_close(problem.design().columns(some).read(slice(0, 2500)), expected)


@pytest.fixture(params=["one thread", "shared chunks", "own rows"])
def sharing(request, monkeypatch):
    """Each way in which the CPU's threads divide the products, with several chunks for each."""
    monkeypatch.setattr(products, "VALUES_AT_ONCE", {"cpu": 1, "cuda": 1})
    monkeypatch.setattr(products, "FEWEST_OWN_ROWS", 1 if request.param == "own rows" else 10**6)
    with computing_with(1 if request.param == "one thread" else 2):
        yield


@pytest.mark.parametrize(("outputs", "width", "rows"), [(1, 4, 2500), (3, 50, 2100)])
def test_the_hessian_across_chunks_and_panels(device, sharing, outputs, width, rows):
    problem = Problem(device, SquaredLoss(), width=width)
    curvature, matrix = problem.random.uniform(0.1, 1, (rows, outputs)), problem.matrix[:rows]
    expected = np.stack([matrix.T * each @ matrix for each in curvature.T])
    assert_close(products.hessian(problem.columns(), problem.tensor(curvature)), expected)


@pytest.mark.parametrize(
    ("outputs", "scale", "are_left_out"), [(2, 0.01, 1), (2, 9, 0), (1, 0.01, 0)]
)
def test_only_a_class_with_little_curvature_leaves_out_its_lightest_rows(
    device, outputs, scale, are_left_out
):
    problem = Problem(device, SquaredLoss())
    is_light = np.zeros((2500, outputs), bool)
    is_light[:1500, 0] = True
    curvature = scale * np.where(is_light, 0.02, 1)
    counted = np.where(is_light & bool(are_left_out), 0, curvature)
    expected = np.stack([problem.matrix.T * each @ problem.matrix for each in counted.T])
    assert_close(products.hessian(problem.columns(), problem.tensor(curvature)), expected)


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_candidates_information_is_what_the_old_columns_leave(device, sharing, outputs):
    old, new = Problem(device, SquaredLoss()), Problem(device, SquaredLoss(), width=5)
    widths, curvature = [1, 5, 5, 12, 7], old.random.uniform(0.1, 1, (2500, outputs))
    hessian = products.hessian(old.columns(), old.tensor(curvature))
    root = precision_root(hessian, np.full(25, 0.002))
    found = products.unexplained_information(
        new.columns(), widths, old.columns(), root, old.tensor(curvature)
    )
    blocks = np.split(new.matrix[:, 1:], np.cumsum(widths)[:-1], axis=1)
    for information, block in zip(found, blocks, strict=True):
        for own, weights in zip(information, curvature.T, strict=True):
            overlap = old.matrix.T * weights @ block
            precision = old.matrix.T * weights @ old.matrix + np.eye(25) / 0.002
            expected = block.T * weights @ block - overlap.T @ np.linalg.solve(precision, overlap)
            assert_close(own, expected, 2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_each_turn_allows_for_the_latest_variances_of_all_other_blocks(device, seed):
    random = np.random.default_rng(seed)
    rows, pull = random.normal(size=(2, 90, 60)), random.normal(size=(2, 60, 1))
    hessian = rows.swapaxes(1, 2) @ rows
    blocks = np.split(random.permutation(60), np.sort(random.choice(59, 8, replace=False)) + 1)
    variances, later = random.random((2, 60)) * (random.random((2, 60)) < 0.6)
    latest, turns = variances.copy(), []

    def turn(place, likelihood):
        own, others = blocks[place], np.setdiff1d(np.flatnonzero(latest), blocks[place])
        across = hessian[:, own][:, :, others]
        precision = hessian[:, others][:, :, others] + np.diag(1 / latest[others])
        taken = across @ np.linalg.inv(precision)
        information = hessian[:, own][:, :, own] - taken @ across.swapaxes(1, 2)
        assert_close(likelihood.information, information, 1e-9)
        assert_close(likelihood.pull, (pull[:, own] - taken @ pull[:, others])[..., 0], 1e-9)
        turns.append(place)
        latest[own] = later[own]
        return later[own]

    tensors = (torch.tensor(each, device=device) for each in (hessian, pull))
    take_turns(*tensors, blocks, variances, turn)
    assert turns == list(range(9))
    np.testing.assert_array_equal(variances, later)


def test_scores_and_sums_by_cell_are_the_matrix_and_its_transpose(device):
    problem = Problem(device, SquaredLoss())
    design, random = problem.design(), problem.random
    cells = [problem.read(each.component, np.eye(len(each.functions))) for each in problem.blocks]
    tables = [random.normal(size=(each.shape[1], 3)) for each in cells]
    contributions = [each @ table for each, table in zip(cells, tables, strict=True)]
    assert_close(design.scores(tables, 3), sum(contributions))
    values = random.normal(size=(len(problem.values), 2))
    for place, sums in enumerate(design.by_cell(problem.tensor(values))):
        assert_close(sums, cells[place].T @ values)
        assert_close(design.contribution(place, tables[place]), contributions[place])


def test_squared_loss_gives_the_ridge_solution_its_covariance_and_the_noise(device):
    problem = Problem(device, SquaredLoss())
    target = problem.random_scores()[:, 0] + problem.random.normal(0, 0.5 / problem.weights**0.5)
    fit = problem.fit(target)
    for _ in range(4):  # Each call estimates the noise afresh, for the next.
        fit.converge(30)
    weighted = problem.matrix.T * problem.weights / fit.noise
    covariance = np.linalg.inv(weighted @ problem.matrix + np.diag(1 / fit.variances))
    assert_close(fit.coefficients[0], covariance @ weighted @ target, 2e-3)
    assert_close(fit.covariance()[0], covariance, 2e-3)
    assert fit.noise == pytest.approx(0.25, rel=0.1)


def of_each_class(scores):
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores


def fit_of_classes(problem, sharpness):
    """Return a fit that has taken no step, its objective written plainly, and its minimum."""
    matrix, weights, outputs = problem.matrix, problem.weights, problem.loss.outputs
    true_scores = of_each_class(sharpness * problem.random_scores())
    target = (true_scores + problem.random.gumbel(size=true_scores.shape)).argmax(1)
    observed, fit = np.eye(true_scores.shape[1])[target], problem.fit(target)

    def objective(flat):
        coefficients = flat.reshape(outputs, -1)
        scores = of_each_class(matrix @ coefficients.T)
        loss = -weights @ (observed * log_softmax(scores, axis=1)).sum(1)
        errors = weights[:, None] * (softmax(scores, axis=1) - observed)[:, -outputs:]
        gradient = errors.T @ matrix + coefficients / fit.variances
        return loss + (coefficients**2 / fit.variances).sum() / 2, gradient.ravel()

    best = optimize.minimize(objective, np.zeros(fit.coefficients.size), jac=True, method="BFGS")
    return fit, objective, best


@pytest.mark.parametrize("classes", [2, 4])
def test_classes_reach_the_minimum_of_the_stated_objective(device, classes):
    problem = Problem(device, LogisticLoss() if classes == 2 else SoftmaxLoss(classes))
    fit, objective, best = fit_of_classes(problem, sharpness=1)
    fit.converge(30)
    assert objective(fit.coefficients.ravel())[0] == pytest.approx(best.fun, abs=0.02)
    found, wanted = (
        softmax(of_each_class(problem.matrix @ each.reshape(fit.outputs, -1).T), axis=1)
        for each in (fit.coefficients, best.x)
    )
    np.testing.assert_allclose(found, wanted, atol=0.01)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("spread", [3, 300])
def test_a_fit_recovers_from_scores_that_are_confidently_wrong(device, classes, spread):
    """Dropping a component from a model of well separated classes leaves such scores."""
    problem = Problem(device, LogisticLoss() if classes == 2 else SoftmaxLoss(classes))
    for block in problem.blocks:
        block.terms[0].variance = block.terms[1].variance = 1e4
    fit, objective, best = fit_of_classes(problem, sharpness=5)
    fit.move_to(problem.random.normal(0, spread, fit.coefficients.shape))
    fit.linearise()
    fit.converge(6)
    assert objective(fit.coefficients.ravel())[0] < best.fun + 3 * FAR
    # Evidence is read from this Hessian. It may be a few steps old, but not a damped one.
    assert_close(fit.hessian, products.hessian(fit.columns(), fit.curvature).cpu().numpy(), 0.15)
    fit.linearise()
    fit.converge(30)
    assert objective(fit.coefficients.ravel())[0] < best.fun + 1
    assert not fit.ran_out_of_steps


def rises(problem):
    """Return each step along a's knots, at every slot of b and c, as rows of the design matrix."""
    others = np.meshgrid([*B.knots, -9, np.nan], [0, 1, 2, -1, np.nan], A.knots, indexing="ij")
    problem.values = np.column_stack([others[each].ravel() for each in (2, 0, 1)])
    columns = [problem.read(block.component, block.functions) for block in problem.blocks]
    matrix = np.column_stack([np.ones(len(problem.values)), *columns])
    steps = np.diff(matrix.reshape(-1, len(A.knots), matrix.shape[1]), axis=1)
    return np.unique(steps.reshape(-1, matrix.shape[1]), axis=0) * problem.features[0].monotone


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("loss", [SquaredLoss, LogisticLoss])
def test_the_monotone_fit_is_the_constrained_minimum(device, direction, loss):
    features = replace(A, monotone=direction), B, C
    problem = Problem(device, loss(), features, COMPONENTS[:5], width=12)
    a, b, _ = np.nan_to_num(problem.values, nan=0.5).T
    scores = direction * (2 * a + np.sin(9 * a) - 4 * a * (b > 0.7))
    noisy = scores + problem.random.logistic(size=len(a))
    target = noisy if loss is SquaredLoss else noisy > 0
    for block in problem.blocks:
        block.terms[1].variance = 0.1
    fit = problem.fit(target)
    fit.converge(30)
    fit.converge(30)
    matrix, weights, constraints = problem.matrix, problem.weights / fit.noise, rises(problem)
    assert (constraints @ fit.coefficients[0]).min() < -0.05

    def objective(coefficients):
        scores = matrix @ coefficients
        if loss is SquaredLoss:
            losses, errors = (scores - target) ** 2 / 2, scores - target
        else:
            losses, errors = np.logaddexp(0, scores) - target * scores, expit(scores) - target
        value = weights @ losses + (coefficients**2 / fit.variances).sum() / 2
        return value / 1000, (weights * errors @ matrix + coefficients / fit.variances) / 1000

    best = optimize.minimize(
        objective,
        np.zeros(matrix.shape[1]),
        jac=True,
        method="SLSQP",
        constraints=optimize.LinearConstraint(constraints, lb=0),
        options={"ftol": 1e-10, "maxiter": 500},
    )
    converge_monotone(fit)
    assert best.success and (constraints @ fit.coefficients[0]).min() > -1e-4
    assert 1000 * objective(fit.coefficients[0])[0] == pytest.approx(1000 * best.fun, abs=0.05)


@pytest.mark.parametrize("components", [COMPONENTS[:5], [(0, 1), (0, 2)], [(0, 1, 2)]])
def test_removing_falls_makes_any_tables_monotone_and_then_changes_nothing(components):
    features = replace(A, monotone=-1), B, C
    problem = Problem("cpu", SquaredLoss(), features, components, width=1)
    tables = {block.component: block.functions for block in problem.blocks}
    assert rises(problem).sum(1).min() < -0.1
    remove_falls(features, tables)
    for block in problem.blocks:
        block.functions = tables[block.component]
    assert rises(problem).sum(1).min() > -1e-12
    remove_falls(features, tables)
    for block in problem.blocks:
        np.testing.assert_allclose(tables[block.component], block.functions, atol=1e-12)
