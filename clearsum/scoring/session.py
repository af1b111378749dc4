"""Run a model's graph in ONNX Runtime, on the device that was asked for or not at all."""

import io
import re
from contextlib import redirect_stdout
from functools import cache
from typing import Literal

import numpy as np
import onnxruntime

from clearsum.arrays import Floats
from clearsum.core.tasks import Link
from clearsum.errors import ClearsumError, ModelFileError

Device = Literal["cpu", "cuda"]

# The inputs of the graph, in every format version.
INPUT, OFFSET = "features", "offset"

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
# On the CPU, a run's intermediate values should stay in the cache.
ROWS_IN_A_RUN = {"cpu": 1000, "cuda": 65536}
# The inverse link rounds differently on rows left over after the last full vector.
ROWS_IN_A_VECTOR = 4
FATAL_ONLY = 4


def output_name(link: Link) -> str:
    """Return the name of the output that has passed through the inverse link."""
    return "prediction" if link in ("identity", "log") else "probability"


class Session:
    def __init__(self, content: bytes, device: Device = "cpu", rows_in_a_run: int = 0) -> None:
        if device not in PROVIDERS:
            raise ClearsumError(f"the device must be cpu or cuda, not {device!r}")
        if PROVIDERS[device] not in onnxruntime.get_available_providers():
            raise ClearsumError("the device cuda needs onnxruntime-gpu, which is not installed")
        options = onnxruntime.SessionOptions()
        # The operators are too small to share out; callers run whole blocks on threads instead.
        options.intra_op_num_threads = 1
        options.log_severity_level = FATAL_ONLY
        # This level folds constants. Higher ones fuse arithmetic, which could change the bits.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        if device == "cuda":
            _load_cuda_libraries()
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        self.device, self.provider = device, PROVIDERS[device]
        self._rows_in_a_run = rows_in_a_run or ROWS_IN_A_RUN[device]
        try:
            self.runtime = onnxruntime.InferenceSession(
                content, options, providers=[PROVIDERS[device]], enable_fallback=False
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            if device == "cuda":
                raise _no_cuda(str(error)) from error
            raise ModelFileError(f"ONNX Runtime cannot load the model: {error}") from error
        if device == "cuda":
            _check_is_on_cuda(self.runtime)

    def run(self, inputs: dict[str, Floats], outputs: dict[str, Floats]) -> None:
        """Fill the arrays in `outputs`. Both are keyed by the graph's names."""
        for first in range(0, len(inputs[INPUT]), self._rows_in_a_run):
            rows = slice(first, first + self._rows_in_a_run)
            feed = {name: _padded(values[rows]) for name, values in inputs.items()}
            results = self.runtime.run(list(outputs), feed)
            for output, result in zip(outputs.values(), results, strict=True):
                output[rows] = result[: len(output) - first]


def _padded(block: Floats) -> Floats:
    padded = np.zeros((len(block) + -len(block) % ROWS_IN_A_VECTOR, block.shape[1]))
    padded[: len(block)] = block
    return padded


@cache
def _load_cuda_libraries() -> str:
    """Those that pip installs are not on the loader's path. Return any complaint about them."""
    with redirect_stdout(io.StringIO()) as printed:  # Or it would mix with a command's results.
        onnxruntime.preload_dlls()
    return printed.getvalue()


def _check_is_on_cuda(runtime: onnxruntime.InferenceSession) -> None:
    """Without raising, ONNX Runtime gives the CPU whatever CUDA cannot run, or the whole graph."""
    if runtime.get_providers()[0] != PROVIDERS["cuda"]:
        raise _no_cuda(_load_cuda_libraries())
    if elsewhere := {
        node.op_type
        for part in runtime.get_provider_graph_assignment_info()
        if part.ep_name != PROVIDERS["cuda"]
        for node in part.get_nodes()
    }:
        raise ClearsumError(
            f"the device cuda was asked for, but ONNX Runtime {onnxruntime.__version__} would run "
            f"{', '.join(sorted(elsewhere))} on the CPU; upgrade it, or use the device cpu"
        )


def _no_cuda(cause: str) -> ClearsumError:
    # The rest of what ONNX Runtime says is the names of its C++ templates.
    gist = re.search(r"(CU[A-Z]+ failure|Failed to load) [^;\n]*[^;\s]", cause)
    return ClearsumError(
        "the device cuda was asked for, but ONNX Runtime cannot start its CUDA provider; it needs "
        "an NVIDIA GPU, its driver, and the libraries of the extra clearsum[cuda]"
        + (f" ({gist[0]})" if gist else "")
    )
