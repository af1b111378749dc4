"""The compiled kernel gives the graph's bits, or is not used."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clearsum
from clearsum.compiled import kernel, machine_code
from clearsum.compiled.kernel import Kernel
from clearsum.compiled.loops import BLOCK
from clearsum.format.model_file import parse, read_model_file, serialize
from clearsum.format.probes import probe_rows
from clearsum.model import LARGE_BATCH_CONTRIBUTIONS
from support import ROOT, metadata_for, random_formula

STORED = sorted(
    [*ROOT.glob("tests/fixtures/format-*/*.onnx"), *ROOT.glob("tests/example_models/*.onnx")]
)


@pytest.fixture
def kernel_rows(monkeypatch):
    """The length of each batch that a kernel scores."""
    lengths, run = [], Kernel.run

    def counting(self, inputs, outputs):
        run(self, inputs, outputs)
        lengths.append(len(outputs["score"]))

    monkeypatch.setattr(Kernel, "run", counting)
    return lengths


def large_batch(model):
    """Awkward rows, with any exposure and offset. The last block is not whole."""
    rows = LARGE_BATCH_CONTRIBUTIONS // len(model.metadata.components) + BLOCK // 2 + 1
    values = np.resize(probe_rows(model.metadata.features), (rows, len(model.features)))
    offsets = np.random.default_rng(0).uniform(0.1, 3, (rows, len(model.metadata.offsets)))
    return np.hstack([values, offsets])


def bits(result):
    return [each.tobytes() for each in (result.score, result.mean, result.contributions)]


def by_graph(file, inputs, **options):
    return clearsum.Model(file, "graph", graph_only=True).explain_encoded(inputs, **options)


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 3]),
    st.integers(0, 6),
    st.lists(st.floats(), min_size=1, max_size=50),
)
def test_any_float_in_any_model_gets_the_graphs_bits(seed, outputs, pairs, numbers):
    formula = random_formula(np.random.default_rng(seed), outputs, pairs=pairs)
    # The sign of a zero is a bit too.
    tables = tuple(np.where(np.abs(each) < seed % 3, each * 0, each) for each in formula.tables)
    formula = replace(formula, tables=tables)
    file = parse(serialize(formula, metadata_for(formula)))
    rows = np.vstack([probe_rows(formula.features), np.repeat([numbers], 4, axis=0).T])
    session = clearsum.Model(file, "graph").session
    assert kernel._results(Kernel(file), file, rows) == kernel._results(session, file, rows)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_scores_a_large_batch_as_its_graph_does(path, kernel_rows):
    model = clearsum.load(path)
    inputs = large_batch(model)
    assert bits(model.explain_encoded(inputs)) == bits(by_graph(model.file, inputs))
    assert kernel_rows.count(len(inputs)) == 1


@pytest.mark.parametrize("options", [{"by_column": True}, {"contributions": False}, {}])
@pytest.mark.parametrize("arrange", [np.asfortranarray, np.flipud])
def test_arrays_may_lie_in_any_order(model_folder, kernel_rows, options, arrange):
    model = clearsum.load(model_folder / "multiclass.onnx")
    inputs = arrange(large_batch(model))
    result = model.explain_encoded(inputs, **options)
    assert bits(result) == bits(by_graph(model.file, inputs, **options))
    assert kernel_rows[-1] == len(inputs)


def test_a_row_has_the_same_bits_alone_where_the_graph_scores_it(model_path, kernel_rows):
    model = clearsum.load(model_path)
    inputs = large_batch(model)
    whole = model.explain_encoded(inputs)
    for row in (0, 1, BLOCK, len(inputs) - 1):
        assert bits(model.explain_encoded(inputs[[row]])) == bits(whole[row])
    assert kernel_rows[-1] == len(inputs)


def test_threads_share_a_kernel(model_folder):
    model = clearsum.load(model_folder / "binary.onnx")
    batches = [np.roll(large_batch(model), shift, axis=0) for shift in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for inputs, result in zip(batches, pool.map(model.explain_encoded, batches), strict=True):
            assert bits(result) == bits(by_graph(model.file, inputs))


def test_a_graph_that_differs_from_its_tables_by_a_bit_is_still_what_scores(model_folder):
    file = read_model_file(model_folder / "binary.onnx")
    tables = [*file.formula.tables[:-1], np.nextafter(file.formula.tables[-1], 9)]
    model = clearsum.Model(replace(file, formula=replace(file.formula, tables=tables)), "odd")
    inputs = large_batch(model)
    with pytest.warns(UserWarning, match="differ from the graph's"):
        assert bits(model.explain_encoded(inputs)) == bits(by_graph(file, inputs))


def test_the_graph_scores_where_generated_code_may_not_run(model_folder, monkeypatch):
    def refuse(text):
        raise PermissionError

    monkeypatch.setattr(machine_code, "_compile", refuse)
    monkeypatch.setattr(kernel, "_functions", {})
    model = clearsum.load(model_folder / "binary.onnx")
    inputs = large_batch(model)
    with pytest.warns(UserWarning, match="does not let Clearsum compile"):
        assert bits(model.explain_encoded(inputs)) == bits(by_graph(model.file, inputs))


@pytest.mark.parametrize("cut", [np.s_[:, 1:], np.s_[: BLOCK - 1]])
def test_arrays_that_the_loops_would_overrun_are_refused(model_folder, cut):
    file = read_model_file(model_folder / "binary.onnx")
    with pytest.raises(ValueError, match=r"shapes|at least"):
        kernel._results(Kernel(file), file, probe_rows(file.formula.features)[cut])
