from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clearsum.core.formula import is_allowed
from clearsum_training.engine.layout import Layout
from clearsum_training.selection.gated_fit import GatedFit
from clearsum_training.selection.gates import CLOSED, Gates, entropy, pair_gate, smooth_step
from clearsum_training.selection.ranking import fill_budget
from clearsum_training.selection.start import Start
from support import fit_context, prepared, sample_of


def test_smooth_step_follows_the_paper():
    t, width = torch.linspace(-1, 1, 41), 2.0
    cubic = -2 * t**3 / width**3 + 3 * t / (2 * width) + 0.5
    torch.testing.assert_close(smooth_step(t, width), cubic)
    assert smooth_step(torch.tensor([-1.0, -7.0, 1.0, 7.0]), width).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("hierarchy", "expected"), [("none", 0.5), ("weak", 0.26), ("strong", 0.04)]
)
def test_q_functions(hierarchy, expected):
    assert float(pair_gate(*torch.tensor([0.2, 0.4, 0.5]), hierarchy)) == pytest.approx(expected)


def test_the_penalty_prices_pairs_by_alpha_and_half_open_gates_by_entropy():
    gates = Gates(
        [(0,), (1,), (0, 1)], torch.ones(3, 1, dtype=torch.bool), fit_context(pair_penalty=3)
    )
    own = torch.tensor([[1.0], [0.0], [0.5]])
    assert float(gates.penalty(own, 2.0, 0.0)) == pytest.approx(2 * (1 + 3 * 0.5))
    assert float(gates.penalty(own, 2.0, 1.0)) == pytest.approx(5 + 6 * np.log(2), abs=1e-3)
    assert entropy(own).argmax() == 2


@given(
    ranked=st.permutations([*((each,) for each in range(5)), *combinations(range(5), 2)]),
    budget=st.integers(1, 15),
    hierarchy=st.sampled_from(["strong", "weak", "none"]),
)
def test_a_budget_is_filled_exactly_and_keeps_the_hierarchy(ranked, budget, hierarchy):
    chosen = fill_budget(ranked, budget, hierarchy)
    mains = {each[0] for each in chosen if len(each) == 1}
    assert len(chosen) <= budget
    assert len(chosen) >= budget - (hierarchy == "strong") * 2
    assert all(is_allowed(each, mains, hierarchy) for each in chosen)


def gated_fit(frame, device):
    data = prepared(frame, target="amount", ignore=["approved", "grade"])
    sample = sample_of(data, device)
    layout = Layout(data.features, [(each,) for each in range(5)])
    intercept = sample.intercept()[:, 0]
    tables = torch.zeros(layout.cells, 1, device=device)
    mains = Start(layout, tables, intercept, intercept.expand(len(sample), 1), noise=1.0)
    pairs = list(combinations(range(5), 2))
    screened = torch.ones(len(pairs), 8, dtype=torch.bool, device=device)
    return GatedFit(mains, pairs, screened, frozenset(), sample, fit_context())


def test_closed_components_leave_with_their_optimiser_state(frame, device):
    gated = gated_fit(frame, device)
    for _ in range(5):
        gated.step(1e-4)
    gated.gates.parameter.value.data[3] = CLOSED
    kept = (gated.gates.values()[1] > 0).any(1)
    assert (~kept).sum() == 5  # The main effect, and by the strong hierarchy its four pairs.
    tables = gated.layout.split(gated.shapes.tables())
    routing, leaves = gated.shapes.parameters
    routing_rows = len(routing.momentum)

    gated.keep(kept)
    assert all(3 not in component for component in gated.layout.components)
    for parameter in (leaves, gated.gates.parameter):
        assert len(parameter.value) == len(parameter.momentum) == len(parameter.second_moment) == 10
    assert len(routing.momentum) < routing_rows
    survivors = [table for table, stays in zip(tables, kept, strict=True) if stays]
    torch.testing.assert_close(gated.layout.split(gated.shapes.tables()), survivors)
    gated.step(1e-4)
    assert gated.shapes.tables().isfinite().all() and gated.factors().isfinite().all()
