"""Score with compiled loops in place of the graph, once they have given the graph's bits."""

import warnings
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from clearsum.arrays import Floats
from clearsum.compiled.layout import AXES, lay_out_components, lay_out_features
from clearsum.compiled.loops import BLOCK, write_loops
from clearsum.compiled.machine_code import Arguments, CompiledFunction
from clearsum.format.model_file import IR_VERSION, OPSET, ModelFile
from clearsum.format.probes import FEWEST_PROBE_ROWS, probe_rows
from clearsum.format.v1.graph import INVERSE_LINKS
from clearsum.scoring.session import INPUT, OFFSET, Session, output_name

LINK_ROWS = 2**14
# The loops depend only on the orders of a model's components, so most models share them.
_functions: dict[tuple[int, ...], CompiledFunction] = {}


class Kernel:
    def __init__(self, file: ModelFile) -> None:
        self._formula = formula = file.formula
        self._orders, components = lay_out_components(formula)
        arrays = lay_out_features(formula.features) | components
        self._model: Arguments = {
            "features": len(formula.features),
            "outputs": len(formula.intercept),
            "highest_order": max(self._orders),
            **{name: np.ascontiguousarray(array) for name, array in arrays.items()},
        }
        # An exponential's last bit depends on who works it out, so ONNX Runtime still does.
        operator, self._mean = INVERSE_LINKS[file.metadata.link]
        self._inverse_link = Session(_one_operator(operator, self._mean), rows_in_a_run=LINK_ROWS)

    def run(self, inputs: dict[str, Floats], outputs: dict[str, Floats]) -> None:
        """Fill the arrays in `outputs`, as `Session.run` does. It must hold the score."""
        formula = self._formula
        values = np.require(inputs[INPUT], np.float64, ["ALIGNED"])
        shape = len(values), len(formula.components), len(formula.intercept)
        # Contributions that nobody wants are all written to one place.
        nowhere = np.lib.stride_tricks.as_strided(np.empty(1), shape, (0, 0, 0))
        contributions = outputs.get("contributions", nowhere)
        # The loops check nothing, and would go past an array's end.
        if values.shape[1:] != (len(formula.features),) or contributions.shape != shape:
            raise ValueError("the arrays do not have the model's shapes")
        if len(values) < BLOCK:
            raise ValueError(f"the kernel needs at least {BLOCK} rows")
        totals = np.empty((len(values), len(formula.intercept)), order="F")
        self._call(
            {
                "rows": len(values),
                "values": values,
                **_steps(values, "value_row", "value_feature"),
                "totals": totals,
                "contributions": contributions,
                **_steps(
                    contributions,
                    "contribution_row",
                    "contribution_component",
                    "contribution_output",
                ),
                # Room for one block's work. Each call has its own, so threads can share a kernel.
                "row_values": np.empty(BLOCK),
                "row_segments": np.empty(BLOCK, np.int64),
                "row_slots": np.empty((len(formula.features), AXES, BLOCK), np.int64),
                "row_fractions": np.empty((len(formula.features), AXES, BLOCK)),
            }
        )
        if OFFSET in inputs:
            totals += inputs[OFFSET]
        np.add(totals, formula.intercept, out=outputs["score"])
        self._inverse_link.run({INPUT: outputs["score"]}, {self._mean: outputs[self._mean]})

    def _call(self, batch: Arguments) -> None:
        arguments = {**self._model, **batch}
        if self._orders not in _functions:
            function = CompiledFunction(partial(write_loops, self._orders), arguments)
            _functions.setdefault(self._orders, function)
        _functions[self._orders](arguments)


def checked_kernel(file: ModelFile, session: Session) -> Kernel | None:
    """Return None, with a warning, if it cannot run here or differs from the session in any bit."""
    kernel, rows = Kernel(file), probe_rows(file.formula.features)
    try:
        parts = np.array_split(rows, len(rows) // FEWEST_PROBE_ROWS)
        if all(_results(kernel, file, part) == _results(session, file, part) for part in parts):
            return kernel
        cause = "the compiled kernel's results differ from the graph's"
    except OSError:
        cause = "this system does not let Clearsum compile its kernel"
    warnings.warn(f"{cause}, so ONNX Runtime scores large batches too", stacklevel=2)
    return None


def _results(scorer: Kernel | Session, file: ModelFile, rows: Floats) -> list[bytes]:
    metadata, inputs = file.metadata, {INPUT: rows}
    if metadata.offsets:
        inputs[OFFSET] = np.linspace(-1, 1, len(rows))[:, None]
    score, mean = np.empty((2, len(rows), metadata.outputs))
    contributions = np.empty((len(rows), len(metadata.components), metadata.outputs))
    outputs = {"score": score, output_name(metadata.link): mean, "contributions": contributions}
    scorer.run(inputs, outputs)
    return [each.tobytes() for each in outputs.values()]


def _steps(array: Floats, *names: str) -> dict[str, int]:
    """Name the distance, in elements, from one entry to the next along each axis."""
    return {name: step // array.itemsize for name, step in zip(names, array.strides, strict=True)}


def _one_operator(operator: str, output: str) -> bytes:
    given, result = (
        helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", "outputs"])
        for name in (INPUT, output)
    )
    node = helper.make_node(operator, [INPUT], [output])
    model = helper.make_model(
        helper.make_graph([node], operator, [given], [result]),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    return bytes(model.SerializeToString())
