"""A GPU that exists only in Python, so that CUDA's rules are tested on any machine.

Inside `simulated_gpu()`, the device "cuda" works. Its tensors hold real numbers, on the CPU, and
refuse what a GPU's would. Its graphs record a step's operators, and replay them on the same memory
without the step's Python. It counts the bytes that its tensors hold.

It says nothing of speed, of streams, or of the kernels that CUDA and Triton would really run.

To PyTorch's C++, these tensors are on the meta device, which every build has. `_Names` turns "cuda"
into "meta" on the way in, and `_Operators` then gives each operator the real numbers.
"""

import weakref
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from clearsum_training.kernels import table_read
from clearsum_training.kernels.table_index import TableIndex

aten = torch.ops.aten
CPU, CUDA, META = torch.device("cpu"), torch.device("cuda", 0), torch.device("meta")
COPIES = {aten._to_copy, aten.copy_}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# Beside the pointwise operators, these take a CPU tensor with no dimensions, as a number.
TAKE_A_NUMBER = {aten.fill_, aten.masked_fill, aten.masked_fill_, aten.where, *INDEXING}
# The host has to wait for these, for a value, for the size of the result, or to raise an error.
WAITING = {
    aten._local_scalar_dense, aten.equal, aten.allclose, aten.is_nonzero, aten.nonzero,
    aten.bincount, aten.masked_select, aten._unique2, aten.unique_dim, aten.unique_consecutive,
    aten._linalg_check_errors, aten._linalg_eigh, aten._linalg_svd, aten.cholesky_inverse,
}  # fmt: skip
PRODUCTS = {aten.mm, aten.bmm, aten.mv, aten.dot, aten.addmm, aten.baddbmm, aten.baddbmm_}


class DeviceFault(RuntimeError):
    """What CUDA would refuse, or would get wrong without a word."""


class _Memory:
    """One allocation, which lasts as long as any tensor that views it."""

    def __init__(self, gpu, size):
        self.gpu, self.size, self.is_in_graph = gpu, size, gpu.capturing is not None
        gpu.allocated += size
        if gpu.allocated > gpu.capacity:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        gpu.peak = max(gpu.peak, gpu.allocated)
        if self.is_in_graph:
            gpu.capturing.peak = max(gpu.capturing.peak, gpu.allocated)

    def __del__(self):
        self.gpu.allocated -= self.size


class GpuTensor(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cuda, is_meta = True, False

    @staticmethod
    def __new__(cls, numbers, memory):
        tensor = Tensor._make_wrapper_subclass(
            cls, numbers.shape, numbers.stride(), numbers.storage_offset(),
            dtype=numbers.dtype, device=META,
        )  # fmt: skip
        tensor.numbers, tensor.memory = numbers, memory
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        raise DeviceFault("the simulated GPU is no longer there")

    @property
    def device(self):
        # PyTorch's own Python functions run with `_Names` set aside, so they get its result.
        return CUDA if torch._C._len_torch_function_stack() else META

    def __repr__(self):
        return f"GpuTensor({self.numbers})"

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self):
        raise TypeError("can't convert a cuda:0 tensor to numpy; copy it to the host first")


class Graph:
    """Stands in for `torch.cuda.CUDAGraph`. As there, capturing a step changes no tensor."""

    def __init__(self, gpu):
        self.gpu, self.calls, self.borrowed, self.overwritten = gpu, [], weakref.WeakSet(), []
        gpu.graphs.add(self)

    @contextmanager
    def capture(self, **_):
        gpu, self.peak = self.gpu, self.gpu.allocated
        gpu.capturing, self.is_aborted, self.lent = self, False, []
        try:
            yield
        finally:
            gpu.capturing = None
            with gpu.on_the_host():
                for numbers, before in reversed(self.overwritten):
                    numbers.copy_(before)
            self.overwritten.clear()
        if self.is_aborted:
            raise DeviceFault("a graph was freed during another's capture")
        self.pool = _Memory(gpu, max(self.peak - gpu.allocated, 0))

    def note_inputs(self, tensors, written):
        for each in tensors:
            if not each.memory.is_in_graph and each.memory not in self.borrowed:
                self.borrowed.add(each.memory)
                self.lent.append(weakref.ref(each.memory))
        self.overwritten += [(each.numbers, each.numbers.clone()) for each in written]

    def replay(self):
        if any(each() is None for each in self.lent):
            raise DeviceFault("a graph was replayed on memory that has been freed")
        self.gpu.replays += 1
        with self.gpu.on_the_host():
            for operator, args, kwargs, outputs in self.calls:
                for old, new in zip(outputs, _tensors([operator(*args, **kwargs)]), strict=True):
                    if old is not new:
                        old.copy_(new)

    def __del__(self):
        if self.gpu.capturing is not None:
            self.gpu.capturing.is_aborted = True


class Gpu:
    """Tests may lower `capacity`, in bytes, and may read the counts."""

    def __init__(self):
        self.allocated = self.peak = self.reserved = self.replays = self.launches = 0
        self.capacity, self.capturing = float("inf"), None
        self.graphs, self._memories = weakref.WeakSet(), weakref.WeakValueDictionary()

    @contextmanager
    def on_the_host(self):
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
            yield

    def run(self, operator, args, kwargs):
        tensors = _tensors([*args, *kwargs.values()])
        on_gpu = [each for each in tensors if type(each) is GpuTensor]
        wanted = kwargs.get("device")
        if not on_gpu and wanted != META:
            return operator(*args, **kwargs)
        name, is_pointwise, is_view, changes_shape, writes = _describe(operator)
        written = [
            each
            for place, keyword in writes
            for each in _tensors([args[place] if place < len(args) else kwargs.get(keyword)])
        ]
        leaves = wanted == CPU or (name is aten.copy_ and type(args[0]) is not GpuTensor)
        crosses = len(on_gpu) < len(tensors) and _check_mixture(
            name, is_pointwise, args, tensors, written
        )
        if name in PRODUCTS and not tensors[0].is_floating_point():
            raise DeviceFault(f"{name} is not implemented for integers on CUDA")
        if self.capturing and (leaves or crosses or _waits(name, args, kwargs)):
            raise DeviceFault(f"{name} reads from or copies to the host during a capture")
        if changes_shape:
            return self._reshape(operator, args, kwargs)
        if self.capturing and not is_view:
            self.capturing.note_inputs(on_gpu, written)
        own_args = self._numbers(args)
        own_kwargs = {key: self._numbers(each) for key, each in kwargs.items()}
        if wanted == META:
            own_kwargs["device"] = CPU
        result = operator(*own_args, **own_kwargs)
        if self.capturing and not is_view:
            self.capturing.calls.append((operator, own_args, own_kwargs, _tensors([result])))
        if written and result is not None:
            return written[0] if len(written) == 1 else tuple(written)
        return result if leaves else self._tensor(result)

    def launch(self, kernel):
        """Make a function of CPU tensors into a kernel, which a graph can record."""

        def launched(*args):
            if any(type(each) is not GpuTensor for each in _tensors(args)):
                raise DeviceFault("a kernel was given a tensor on the CPU")
            self.launches += 1
            with self.on_the_host():
                result = kernel(*(numbers := self._numbers(args))).contiguous()
                if self.capturing:
                    self.capturing.note_inputs(_tensors(args), [])
                    self.capturing.calls.append((kernel, numbers, {}, [result]))
                return self._tensor(result)

        return launched

    def _reshape(self, operator, args, kwargs):
        """Such as `squeeze_`. A graph may hold the old view of the numbers, so that stays."""
        tensor = args[0]
        tensor.numbers = operator(aten.alias(tensor.numbers), *args[1:], **kwargs)
        with torch._C._DisableTorchDispatch():
            operator(*args, **kwargs)
        return tensor

    def _numbers(self, value):
        if type(value) is GpuTensor:
            return value.numbers
        if isinstance(value, list | tuple):
            return [self._numbers(each) for each in value]
        # A graph keeps the value that a number had when it was captured.
        return value.clone() if self.capturing and isinstance(value, Tensor) else value

    def _tensor(self, value):
        if isinstance(value, list | tuple):
            return type(value)(self._tensor(each) for each in value)
        if not isinstance(value, Tensor):
            return value
        storage = value.untyped_storage()
        if (memory := self._memories.get(storage._cdata)) is None:
            memory = self._memories[storage._cdata] = _Memory(self, storage.nbytes())
            self.reserved = max(self.reserved, self.allocated)
        return GpuTensor(value, memory)


def _tensors(values):
    found = []
    for each in values:
        if isinstance(each, Tensor):
            found.append(each)
        elif isinstance(each, list | tuple):
            found += _tensors(each)
    return found


@cache
def _describe(operator):
    name, arguments = operator.overloadpacket, operator._schema.arguments
    writes = [
        (place, each.name)
        for place, each in enumerate(arguments)
        if each.alias_info and each.alias_info.is_write
    ]
    is_view = operator.is_view or name is aten._unsafe_view
    tags = operator.tags
    return name, torch.Tag.pointwise in tags, is_view, torch.Tag.inplace_view in tags, writes


def _check_mixture(name, is_pointwise, args, tensors, written):
    """Raise unless CUDA takes these tensors together. Return whether any has to be copied."""
    on_cpu = [each for each in tensors if type(each) is not GpuTensor]
    if any(each.is_meta for each in on_cpu):
        raise AssertionError(f"the simulation has lost the numbers of a tensor for {name}")
    if name in COPIES:
        return True
    if is_pointwise or name in TAKE_A_NUMBER:
        is_output = [*written, *([] if is_pointwise else [args[0]])]
        on_cpu = [e for e in on_cpu if e.dim() or any(e is other for other in is_output)]
    indices = _tensors(args[1]) if name in INDEXING else []
    if not all(any(each is index for index in indices) for each in on_cpu):
        raise DeviceFault(f"{name} expected all tensors on one device, but found cuda:0 and cpu")
    return bool(on_cpu)


def _waits(name, args, kwargs):
    if name in INDEXING:
        return any(each.dtype == torch.bool for each in _tensors(args[1]))
    return name in WAITING or (name is aten.repeat_interleave and "output_size" not in kwargs)


class _Operators(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    @classmethod
    def _should_skip_dynamo(cls):  # Or the first operator would spend seconds importing it.
        return False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return self.gpu.run(operator, args, kwargs or {})


class _Names(TorchFunctionMode):
    """PyTorch drops Python's numbers on their way to the meta device, so they go by the CPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and _is_cuda(kwargs.get("device")):
            wants_gradient = kwargs.pop("requires_grad", False)
            tensor = function(*args, **kwargs | {"device": CPU}).to(META)
            return tensor.requires_grad_() if wants_gradient else tensor
        if function is Tensor.new_tensor and type(args[0]) is GpuTensor:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(META)
        if function is Tensor.cuda:
            return args[0].to(META)
        if function in (Tensor.__getitem__, Tensor.__setitem__) and type(args[0]) is GpuTensor:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = [torch.tensor(e) if isinstance(e, list | np.ndarray) else e for e in index]
            args = args[0], tuple(index), *args[2:]
        elif function is Tensor.to:
            args = [META if _is_cuda(each) else each for each in args]
        if _is_cuda(kwargs.get("device")):
            kwargs = kwargs | {"device": META}
        return function(*args, **kwargs)


def _is_cuda(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


def _index(positions, plans, cells):
    starts, axes, strides = np.split(plans.long().numpy(), [1, 1 + plans.shape[1] // 2], axis=1)
    starts, axes, strides = map(np.ascontiguousarray, (starts[:, 0], axes, strides))
    return TableIndex(positions, starts, axes, strides, strides > 0, cells)


def _read(tables, positions, plans):
    return table_read.read_tables(tables, _index(positions, plans, len(tables)))


def _add(values, positions, plans, busiest, cells):
    """Atomic sums come in any order, so their last digits are shaken."""
    sums = table_read.add_into_tables(values, _index(positions, plans, cells))
    return sums * (1 + 2e-7 * torch.randn(sums.shape, generator=_shaking))


_shaking = torch.Generator()


@contextmanager
def simulated_gpu():
    """Yield the `Gpu`. The CPU's kernels stand in for Triton's, which have tests of their own."""
    from clearsum_training.engine import capture
    from clearsum_training.kernels import table_read_triton

    gpu, stream = Gpu(), SimpleNamespace(wait_stream=lambda other: None)
    run_backward = torch.autograd._engine_run_backward

    def backward_with_names(*args, **kwargs):
        with _Names():
            return run_backward(*args, **kwargs)

    def synchronize(*_):
        if gpu.capturing:
            raise DeviceFault("the host waited for the device during a capture")

    cuda = {
        "is_available": lambda: True,
        "current_device": lambda: 0,
        "get_device_name": lambda *_: "a simulated GPU",
        "manual_seed_all": lambda seed: None,
        "is_current_stream_capturing": lambda: gpu.capturing is not None,
        "synchronize": synchronize,
        "Stream": lambda *_: stream,
        "current_stream": lambda: stream,
        "stream": nullcontext,
        "CUDAGraph": lambda: Graph(gpu),
        "graph": Graph.capture,
        "memory_allocated": lambda: gpu.allocated,
        "max_memory_allocated": lambda: gpu.peak,
        "reset_peak_memory_stats": lambda: setattr(gpu, "peak", gpu.allocated),
        "memory_reserved": lambda: gpu.reserved,
        "empty_cache": lambda: setattr(gpu, "reserved", gpu.allocated),
    }
    _shaking.manual_seed(0)
    with ExitStack() as stack:
        for each in (
            patch.multiple(torch.cuda, **cuda),
            # Or the optimisers of a CUDA build would ask the real driver about streams.
            patch.object(torch.accelerator, "current_accelerator", lambda *_, **__: None),
            patch.multiple(table_read_triton, read=gpu.launch(_read), add=gpu.launch(_add)),
            patch.object(capture, "_side_stream", cuda["Stream"]),
            patch.object(torch.autograd, "_engine_run_backward", backward_with_names),
            _Operators(gpu),
            _Names(),
        ):
            stack.enter_context(each)
        yield gpu
