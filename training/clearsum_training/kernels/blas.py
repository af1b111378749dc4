"""SciPy's BLAS and LAPACK, in place on views of tensors, and without the interpreter's lock.

PyTorch's builds for x86 use MKL, which is two or three times slower on AMD's processors, and
PyTorch has no symmetric product. SciPy's own wrappers copy every view, and hold the lock.

Each function takes batches of matrices, [count, rows, columns], whose rows or columns are
contiguous. It returns one call for each matrix, for any thread to make. BLAS reads by columns, so
it sees a matrix that is stored by rows as its transpose.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from numba.extending import get_cython_function_address
from numpy.linalg import LinAlgError
from torch import Tensor

Call = Callable[[], None]

_KINDS = {torch.float32: ("s", ctypes.c_float), torch.float64: ("d", ctypes.c_double)}


def product_calls(total: Tensor, left: Tensor, right: Tensor, sign: int) -> list[Call]:
    """total += sign · left·right"""
    (_, rows, inner), columns = left.shape, right.shape[2]
    _check(total.shape[1:] == (rows, columns) and right.shape[1] == inner)
    if _is_by_rows(total):
        left, right, rows, columns = right, left, columns, rows
    turns = [b"N" if _is_by_rows(each) == _is_by_rows(total) else b"T" for each in (left, right)]
    return _calls("gemm", *turns, rows, columns, inner, float(sign), left, right, 1.0, total)


def gram_calls(total: Tensor, rows: Tensor, sign: int) -> list[Call]:
    """The upper triangle of total += sign · rowsᵀ·rows"""
    _, length, width = rows.shape
    _check(total.shape[1:] == (width, width))
    turn = b"N" if _is_by_rows(rows) else b"T"
    return _calls("syrk", _half(total, True), turn, width, length, float(sign), rows, 1.0, total)


def solve_calls(triangle: Tensor, right: Tensor, upper: bool) -> list[Call]:
    """right = triangle⁻¹·right"""
    _, rows, columns = right.shape
    _check(triangle.shape[1:] == (rows, rows))
    half = _half(triangle, upper)
    if columns == 1:  # The routine for matrices would first copy the triangle.
        turn = b"T" if _is_by_rows(triangle) else b"N"
        return _calls("trsv", half, turn, b"N", rows, triangle, right)
    side, shape = (b"R", (columns, rows)) if _is_by_rows(right) else (b"L", (rows, columns))
    turn = b"N" if _is_by_rows(triangle) == _is_by_rows(right) else b"T"
    return _calls("trsm", side, half, turn, b"N", *shape, 1.0, triangle, right)


def lapack_calls(name: str, matrices: Tensor) -> list[Call]:
    """For `potrf` and `potri`, which replace the upper triangle."""
    _check(matrices.shape[1] == matrices.shape[2])

    def checked(call: Callable[..., None]) -> None:
        failure = ctypes.c_int64()
        call(ctypes.byref(failure))
        if failure.value:
            raise LinAlgError("the matrix is not positive definite")

    calls = _calls(name, _half(matrices, True), matrices.shape[1], matrices, library="lapack")
    return [partial(checked, call) for call in calls]


def _calls(
    name: str, *arguments: bytes | int | float | Tensor, library: str = "blas"
) -> list[Call]:
    """A matrix is passed as its address, followed by the distance between its rows or columns."""
    first, *others = (each for each in arguments if isinstance(each, Tensor))
    count, dtype = first.shape[0], first.dtype
    _check(all(each.dtype == dtype and each.shape[0] == count and each.is_cpu for each in others))
    prefix, real = _KINDS[dtype]
    passed: list[Any] = []
    addresses = []
    for each in arguments:
        if isinstance(each, Tensor):
            addresses.append((len(passed), each.data_ptr(), each.stride(0) * dtype.itemsize))
            passed += [None, ctypes.byref(ctypes.c_int64(_leading(each)))]
        elif isinstance(each, bytes):
            passed.append(each)
        else:  # An int64 reads as the same int32, whichever of them this BLAS takes.
            number = ctypes.c_int64(each) if isinstance(each, int) else real(each)
            passed.append(ctypes.byref(number))
    routine, calls = _routine(library, prefix + name), []
    for matrix in range(count):
        for place, start, step in addresses:
            passed[place] = ctypes.c_void_p(start + matrix * step)
        calls.append(partial(routine, *passed))
    return list(calls)


@cache
def _routine(library: str, name: str) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None)(address)


def _is_by_rows(matrices: Tensor) -> bool:
    return matrices.shape[2] == 1 or matrices.stride(2) == 1


def _leading(matrices: Tensor) -> int:
    """The stride of an axis of length 1 means nothing, so it cannot be passed on."""
    (_, rows, columns), (_, down, across) = matrices.shape, matrices.stride()
    if _is_by_rows(matrices):
        return max(columns, 1, down if rows > 1 else 0)
    _check(rows == 1 or down == 1)
    return max(rows, 1, across)


def _half(matrices: Tensor, upper: bool) -> bytes:
    return b"L" if upper == _is_by_rows(matrices) else b"U"


def _check(fits: bool) -> None:
    """BLAS checks no bounds."""
    if not fits:
        raise ValueError("the matrices do not match in shape, type or layout")
