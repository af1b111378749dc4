"""What a fit holds on the device, and that it gives all of it back."""

import gc

import numpy as np
import pytest
import torch

from clearsum_training.engine.batches import Batches
from clearsum_training.engine.capture import EAGER_RUNS, CapturedStep
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.positions import locate_rows
from clearsum_training.engine.sample import deal_rows
from clearsum_training.kernels.table_read import add_into_tables
from clearsum_training.selection.gated_fit import GatedFit
from clearsum_training.selection.start import Start
from clearsum_training.specification import FitContext, FitOptions, Validation
from core_fits import QUICK, fitted, no_collecting, planted, quick_recipe

pytestmark = pytest.mark.usefixtures("unchecked")

SMALL = planted("binary", rows=400, validation=Validation("file"))


def dealt(given, device, context):
    positions, _ = locate_rows(given.features, given.values, given.weights, device)
    return deal_rows(positions, given.target, given.weights, given.loss, Validation(), context)[0]


def peak_of(work):
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    work()
    return torch.cuda.max_memory_allocated() - before


def test_a_fit_frees_its_memory_without_waiting_for_the_collector(gpu):
    fitted(SMALL, "cuda")  # cuBLAS keeps a workspace from its first use.
    before = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    with no_collecting():
        result = fitted(SMALL, "cuda")
        assert result.members and torch.cuda.memory_allocated() == before[0]
    assert torch.cuda.memory_reserved() <= before[1]


def test_an_interrupted_fit_frees_its_memory_though_the_error_is_kept(simulation, monkeypatch):
    step = GatedFit.step

    def stop_after_a_replay(gated, penalty):
        step(gated, penalty)
        if simulation.replays:
            raise KeyboardInterrupt

    monkeypatch.setattr(GatedFit, "step", stop_after_a_replay)
    with no_collecting():
        with pytest.raises(KeyboardInterrupt) as kept:
            fitted(SMALL, "cuda")
        assert kept.traceback and simulation.allocated == len(simulation.graphs) == 0


def test_no_dead_graph_is_collected_during_a_capture(gpu):
    total, step = torch.zeros((), device=gpu), CapturedStep(uses_graph=True)

    def count():
        total.add_(1)
        if gc.isenabled():  # As any allocation in Python may.
            gc.collect(0)

    for _ in range(EAGER_RUNS):
        step(count)
    gc.collect(0)
    cycle = [torch.cuda.CUDAGraph()]
    cycle.append(cycle)
    del cycle
    step(count)
    assert total.item() == EAGER_RUNS + 1 and gc.isenabled()


def test_more_rows_cost_the_gated_fit_nothing_for_each_bag(gpu):
    classes, context = 5, FitContext(FitOptions(depth=2, bags=16), QUICK)

    def peak(rows):
        given = planted("multiclass", rows, classes=classes)
        sample, layout = dealt(given, gpu, context), Layout(given.features, [(0,), (1,)])
        zeros = sample.target.new_zeros
        start = Start(layout, zeros(layout.cells, classes), zeros(classes), zeros(rows, classes), 1)
        screened = torch.ones(1, sample.bags, dtype=torch.bool, device=gpu)
        return peak_of(lambda: GatedFit(start, [(0, 1)], screened, set(), sample, context).step(1))

    # One tensor of rows × classes × bags would take 16 numbers for each row and class.
    assert (peak(18_000) - peak(9_000)) / (9_000 * classes * 4) < 8


def test_rows_past_the_search_cost_a_few_numbers_for_each_feature_and_class(gpu):
    classes, features = 5, 4

    def peak(rows):
        given = planted("multiclass", rows, classes=classes)
        recipe = quick_recipe(search_scores=300 * classes)
        return peak_of(lambda: fitted(given, "cuda", recipe, candidate_pairs=0))

    assert (peak(40_000) - peak(20_000)) / (20_000 * 4) < 5 * features + 14 * classes


@pytest.mark.parametrize("batch_rows", [1000, 300, 7])
def test_batches_spread_each_row_once(device, batch_rows):
    given = planted("multiclass", rows=502)
    sample = dealt(given, device, FitContext(FitOptions()))
    index = Layout(given.features, [(0,), (1, 3)]).index(sample.positions)
    values = torch.from_numpy(np.random.default_rng(0).random((502, 3, 1), np.float32)).to(device)
    weights = sample.bag_weights(slice(None))
    expected = add_into_tables(values * (weights / weights.sum(0))[:, None], index)
    actual = Batches(sample, index, batch_rows).means_by_cell(values)
    torch.testing.assert_close(actual.cpu(), expected.cpu())
