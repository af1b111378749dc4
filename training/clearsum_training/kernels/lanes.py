# mypy: ignore-errors
# Numba's extension interface is untyped, and its functions are typed by their return values.
"""A vector of eight float32 lanes for Numba, whose plain loops over bags do not vectorise.

Vectors support + - * / with each other and with numbers.
"""

import operator

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 8

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)


class _VectorType(types.Type):
    def __init__(self):
        super().__init__(name="float32x8")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager, numba_type):
        super().__init__(manager, numba_type, _FLOATS)


def _as_vector(context, builder, value, numba_type):
    if numba_type == _vector:
        return value
    number = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS([0] * WIDTH))


def _address(context, builder, signature, arguments, unit=_FLOATS):
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    address = builder.gep(builder.bitcast(data, unit.as_pointer()), [index])
    return builder.bitcast(address, _FLOATS.as_pointer())


def _holds_vectors(array):
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_, array, index):
    """Return the `index`th group of eight floats in a contiguous array. Bounds are not checked."""

    def emit(context, builder, signature, arguments):
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_vector(array, index), emit) if _holds_vectors(array) else None


@intrinsic
def store(_, array, index, value):
    def emit(context, builder, signature, arguments):
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return (types.void(array, index, _vector), emit) if _holds_vectors(array) else None


@intrinsic
def add_to(_, array, index, value):
    def emit(context, builder, signature, arguments):
        address = _address(context, builder, signature, arguments)
        total = builder.fadd(builder.load(address, align=4), arguments[2], flags=("contract",))
        builder.store(total, address, align=4)

    return (types.void(array, index, _vector), emit) if _holds_vectors(array) else None


@intrinsic
def store_from(_, array, first, value):
    """As `store`, but `first` counts single floats, so the group may start anywhere."""

    def emit(context, builder, signature, arguments):
        address = _address(context, builder, signature, arguments, unit=ir.FloatType())
        builder.store(arguments[2], address, align=4)

    return (types.void(array, first, _vector), emit) if _holds_vectors(array) else None


@intrinsic
def splat(_, number):
    def emit(context, builder, signature, arguments):
        return _as_vector(context, builder, arguments[0], signature.args[0])

    return _vector(number), emit


def _define_operator(function, instruction):
    """Numba's `overload` would compile a function for each use, which adds up to half a second."""

    @templates.infer_global(function)
    class Typing(templates.AbstractTemplate):
        def generic(self, arguments, _):
            return _vector(*arguments) if _vector in arguments else None

    @lower_builtin(function, _VectorType, _VectorType)
    @lower_builtin(function, _VectorType, types.Number)
    @lower_builtin(function, types.Number, _VectorType)
    def emit(context, builder, signature, arguments):
        typed = zip(arguments, signature.args, strict=True)
        vectors = [_as_vector(context, builder, *each) for each in typed]
        return getattr(builder, instruction)(*vectors, flags=("contract",))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def maximum(_, left, right):
    def emit(context, builder, signature, arguments):
        typed = zip(arguments, signature.args, strict=True)
        first, second = (_as_vector(context, builder, *each) for each in typed)
        return builder.select(builder.fcmp_ordered(">", first, second), first, second)

    return _vector(left, right), emit


@intrinsic
def _round(_, value):
    def emit(context, builder, signature, arguments):
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        rint = cgutils.get_or_insert_function(builder.module, kind, f"llvm.rint.v{WIDTH}f32")
        return builder.call(rint, arguments)

    return _vector(_vector), emit


@intrinsic
def _power_of_two(_, whole):
    """Build 2 ** whole from its exponent bits."""

    def emit(context, builder, signature, arguments):
        biased = builder.add(builder.fptosi(arguments[0], _INTS), _INTS([127] * WIDTH))
        return builder.bitcast(builder.shl(biased, _INTS([23] * WIDTH)), _FLOATS)

    return _vector(_vector), emit


@njit(inline="always")
def sigmoid(value):
    """The logistic function, to about 1e-6. LLVM would compute exp one lane at a time."""
    # Holding the input within ±15 keeps products of path probabilities clear of subnormals.
    exponent = maximum(0.0 - maximum(value, -15.0), -15.0)
    whole = _round(exponent * 1.4426950409)
    rest = exponent - whole * 0.6931471806
    series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (1 / 6 + rest * (1 / 24 + rest * (1 / 120)))))
    return 1.0 / (1.0 + series * _power_of_two(whole))
