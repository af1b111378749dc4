"""Dense algebra in place, on views of every layout, against NumPy; and its threads."""

import threading
import weakref

import numpy as np
import pytest
import torch

from clearsum_training.engine.devices import computing_with
from clearsum_training.kernels import dense
from clearsum_training.kernels.threads import map_on_threads, thread_count
from core_fits import no_collecting

CPU = torch.device("cpu")
SEEDS = range(40)


@pytest.fixture(autouse=True)
def many_threads(monkeypatch):
    """Even small matrices are cut into parts, for more threads than may be at hand."""
    monkeypatch.setattr(dense, "LEAST_WORK", 1)
    monkeypatch.setattr(dense, "PANEL", 4)
    monkeypatch.setattr(dense, "thread_count", lambda: 3)


class Views:
    """Random views into larger tensors, whose borders must stay as they are."""

    def __init__(self, seed, device):
        self.random, self.device, self.wholes = np.random.default_rng(seed), device, []
        self.dtype = torch.float32 if seed % 2 else torch.float64
        self.count, *self.sizes = self.random.choice([1, 1, 2, 3, 9], 4)

    def normal(self, rows, columns):
        return self.random.normal(size=(self.count, rows, columns))

    def of(self, values):
        is_turned = self.random.random() < 0.5
        stored = values.swapaxes(1, 2) if is_turned else values
        padded = np.pad(stored, ((0, 0), (1, 1), (1, 1)), constant_values=7)
        self.wholes.append(torch.tensor(padded.copy(), dtype=self.dtype, device=self.device))
        view = self.wholes[-1][:, 1:-1, 1:-1]
        return view.mT if is_turned else view

    def check(self, view, expected, part=np.asarray):
        np.testing.assert_allclose(part(view.cpu().numpy()), part(expected), rtol=1e-4, atol=1e-4)
        for whole in (each.cpu().numpy() for each in self.wholes):
            assert (whole[:, [0, -1]] == 7).all()
            assert (whole[:, :, [0, -1]] == 7).all()


def test_products(device):
    for views in (Views(seed, device) for seed in SEEDS):
        rows, inner, columns = views.sizes
        left, right = views.normal(rows, inner), views.normal(inner, columns)
        start, square = views.normal(rows, columns), views.normal(columns, columns)
        dense.add_product(total := views.of(start), views.of(left), views.of(right), -1)
        views.check(total, start - left @ right)
        dense.add_gram(total := views.of(square), views.of(right), -1)
        views.check(total, square - right.swapaxes(1, 2) @ right, np.triu)


def test_factors_solutions_and_inverses_read_only_one_triangle(device):
    for views in (Views(seed, device) for seed in SEEDS):
        width, columns, _ = views.sizes
        rows, right = views.normal(20, width), views.normal(width, columns)
        matrix = rows.swapaxes(1, 2) @ rows
        lower = np.linalg.cholesky(matrix)
        dense.factor(root := views.of(np.triu(matrix) + np.tril(views.normal(width, width), -1)))
        views.check(root, lower.swapaxes(1, 2), np.triu)
        dense.solve(root.mT, solution := views.of(right), upper=False)
        views.check(solution, np.linalg.solve(lower, right))
        dense.solve(root, solution, upper=True)
        views.check(solution, np.linalg.solve(matrix, right))
        dense.invert_factored(root)
        views.check(root, np.linalg.inv(matrix), np.triu)


def test_a_product_of_no_rows_adds_nothing(device):
    total, rows = torch.ones(1, 3, 3, device=device), torch.ones(1, 0, 3, device=device)
    dense.add_gram(total, rows)
    dense.add_product(total, rows.mT, rows)
    assert (total == 1).all()


def test_what_blas_cannot_take_is_refused():
    square = torch.eye(4)[None]
    with pytest.raises(np.linalg.LinAlgError):
        dense.factor(-square)
    for other in (square.double(), square[:, :3], torch.ones(1, 8, 8)[:, ::2, ::2]):
        with pytest.raises(ValueError, match="do not match"):
            dense.add_product(square.clone(), square, other)


def test_threads_keep_the_order_share_no_further_and_pass_on_errors():
    with computing_with(2):
        threads = thread_count()
        found = map_on_threads(lambda x: (x, thread_count(), threading.get_ident()), range(5), CPU)
        assert [each[:2] for each in found] == [(x, 1) for x in range(5)]
        assert len({each[2] for each in found}) == threads
        with pytest.raises(ZeroDivisionError):
            map_on_threads(lambda x: 1 / x, [1, 0], CPU)
        assert thread_count() == threads


def test_shared_work_is_freed_without_waiting_for_the_collector():
    with computing_with(2), no_collecting():
        for _ in range(2):  # Compiling leaves cycles of its own.
            items = torch.ones(2)
            map_on_threads(torch.neg, items, CPU)
        held = weakref.ref(items)
        del items
        assert held() is None
