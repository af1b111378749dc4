"""Run a fit on the right device, and leave that device as it was found.

With `auto`, the user did not ask for a GPU, so whatever goes wrong there, the CPU takes over. With
`cuda`, the fit ends on the GPU or with an error.
"""

import os
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch

from clearsum.errors import ClearsumError
from clearsum_training.engine.devices import choose_device
from clearsum_training.engine.progress import Progress
from clearsum_training.gpu_check import UnusableGpu, cause_of, check_gpu
from clearsum_training.kernels.gpu_paths import using
from clearsum_training.pipeline import FitInput, FitResult, fit
from clearsum_training.specification import FitContext

# A process can capture only one CUDA graph at a time, so its threads' fits take turns.
_gpu_turn = threading.Lock()


def fit_on(
    wanted: str,
    given: FitInput,
    context: FitContext,
    progress: Progress,
    warn: Callable[[str], None],
) -> FitResult:
    """`wanted` is auto, cpu or cuda. `warn` hears at once of each step down to a slower path."""
    device = choose_device(wanted, given.values.size * given.loss.outputs)
    if device.type == "cpu":
        return fit(given, context, device, progress)
    try:
        with _using_gpu(), using(check_gpu(given, context.options, device, warn)):
            return fit(given, context, device, progress)
    except ClearsumError:  # The input is at fault, and would be on any device.
        raise
    except UnusableGpu as error:
        trouble = str(error)
        if wanted == "cuda":
            raise ClearsumError(f"{trouble}; pass --device cpu") from error
    except torch.OutOfMemoryError as error:
        trouble = "the GPU ran out of memory"
        if wanted == "cuda":
            raise ClearsumError(
                f"{trouble}; lower candidate_pairs, max_components or bags, train on fewer rows "
                "or features, or pass --device cpu"
            ) from error
    except Exception as error:
        trouble = f"the fit failed on the GPU ({cause_of(error)})"
        if wanted == "cuda":
            raise
    warn(f"{trouble}, so the fit runs on the CPU")
    # With its chance drawn afresh, this is the very fit that `cpu` would have given.
    return fit(given, FitContext(context.options, context.recipe), torch.device("cpu"), progress)


@contextmanager
def _using_gpu() -> Iterator[None]:
    with _gpu_turn:
        # A caller may have allowed TF32, whose ten bits would leave the Hessian indefinite.
        products = torch.backends.cuda.matmul
        precision, products.fp32_precision = products.fp32_precision, "ieee"
        try:
            yield
        except BaseException as error:
            _drop_tensors(error)
            raise
        finally:
            products.fp32_precision = precision
            with suppress(RuntimeError):  # After some faults, every call to the device raises.
                torch.cuda.empty_cache()


def _drop_tensors(error: BaseException | None) -> None:
    """An error keeps all that its frames hold, and a notebook keeps its last error."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _forget_turn() -> None:
    """The thread whose turn it was does not exist in a forked process."""
    global _gpu_turn
    _gpu_turn = threading.Lock()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_forget_turn)
