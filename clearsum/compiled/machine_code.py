"""Write a function's loops in Python, and have LLVM compile them for this processor.

The Python runs once, to write the function down: `a + b` adds an instruction, and the body of
`with code.loop(n) as row:` is written once and run n times. No flag lets LLVM reorder or fuse
arithmetic, so each operation rounds just as it does in any other program.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

INT, FLOAT = ir.IntType(64), ir.DoubleType()
FLOAT_BYTES = 8
# The floats in a vector, on all of which one instruction works.
LANES = 4
ELEMENTS = {np.dtype(np.int64): INT, np.dtype(np.float64): FLOAT}

# What a function takes, by name. An array is known to it only by the address of its first element.
Arguments = Mapping[str, int | NDArray[Any]]

_compiling = threading.Lock()
if sys.platform != "win32":
    # A fork waits for the compiler. Otherwise its child would find LLVM's lock held for ever.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


@dataclass(frozen=True)
class Value:
    """A number, a vector of `LANES` numbers or an array, as the compiled function will have it."""

    builder: Any
    raw: Any

    def __add__(self, other: "Operand") -> "Value":
        return self._arithmetic("add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self._arithmetic("sub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self._arithmetic("mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self._arithmetic("div", other)

    def __rshift__(self, other: "Operand") -> "Value":
        return self._new(self.builder.lshr(self.raw, self._like(other)))

    def __abs__(self) -> "Value":
        return self.at_least(self * -1)

    def at_least(self, bound: "Operand") -> "Value":
        """NaN becomes the bound."""
        is_within = self._compare(">", bound)
        return self._new(self.builder.select(is_within, self.raw, self._like(bound)))

    def at_most(self, bound: "Operand") -> "Value":
        is_within = self._compare("<", bound)
        return self._new(self.builder.select(is_within, self.raw, self._like(bound)))

    def reaches(self, other: "Operand") -> "Value":
        """Return 1 if this number is at least `other`, and 0 if it is less or either is NaN."""
        return self._new(self.builder.zext(self._compare(">=", other), INT))

    def truncated(self) -> "Value":
        return self._new(self.builder.fptosi(self.raw, INT))

    def lanes(self) -> list["Value"]:
        """Return the numbers of a vector."""
        return [self._new(self.builder.extract_element(self.raw, INT(at))) for at in range(LANES)]

    # The rest are for arrays. Nothing checks that a place lies within one.

    def __getitem__(self, place: "Value | int") -> "Value":
        return self._new(self.builder.load(self.starting_at(place).raw))

    def __setitem__(self, place: "Value | int", value: "Value") -> None:
        self.builder.store(value.raw, self.starting_at(place).raw)

    def starting_at(self, place: "Value | int") -> "Value":
        index = place.raw if isinstance(place, Value) else INT(place)
        return self._new(self.builder.gep(self.raw, [index]))

    def vector_at(self, place: "Value | int", length: int = LANES) -> "Value":
        return self._new(self.builder.load(self._vector_address(place, length), align=FLOAT_BYTES))

    def set_vector_at(self, place: "Value", vector: "Value") -> None:
        self.builder.store(vector.raw, self._vector_address(place, LANES), align=FLOAT_BYTES)

    def _vector_address(self, place: "Value | int", length: int) -> Any:
        kind = ir.VectorType(FLOAT, length).as_pointer()
        return self.builder.bitcast(self.starting_at(place).raw, kind)

    def _arithmetic(self, name: str, other: "Operand") -> "Value":
        instruction = getattr(self.builder, name if self.raw.type == INT else f"f{name}")
        return self._new(instruction(self.raw, self._like(other)))

    def _compare(self, sign: str, other: "Operand") -> Any:
        compare = self.builder.icmp_signed if self.raw.type == INT else self.builder.fcmp_ordered
        return compare(sign, self.raw, self._like(other))

    def _like(self, other: "Operand") -> Any:
        return other.raw if isinstance(other, Value) else self.raw.type(other)

    def _new(self, raw: Any) -> "Value":
        return Value(self.builder, raw)


Operand = Value | float


class Code:
    """A function that is being written. Its arguments are its attributes."""

    def __init__(self, function: Any, names: list[str]) -> None:
        self._builder = ir.IRBuilder(function.append_basic_block())
        self._arguments = dict(zip(names, function.args, strict=True))

    def __getattr__(self, name: str) -> Value:
        return Value(self._builder, self._arguments[name])

    def vector(self, floats: Sequence[Value | float]) -> Value:
        raw = ir.VectorType(FLOAT, LANES)(ir.Undefined)
        for lane, each in enumerate(floats):
            number = each.raw if isinstance(each, Value) else FLOAT(each)
            raw = self._builder.insert_element(raw, number, INT(lane))
        return Value(self._builder, raw)

    def pairs_at(self, arrays: Sequence[Value], place: int) -> tuple[Value, Value]:
        """Given an array for each lane, return vectors of their floats at `place` and the next.

        This takes half the reads of making each vector by itself.
        """

        def shuffle(left: Any, right: Any, *picks: int) -> Any:
            mask = ir.VectorType(ir.IntType(32), LANES)(list(picks))
            return self._builder.shuffle_vector(left, right, mask)

        a, b, c, d = (each.vector_at(place, 2).raw for each in arrays)
        ac, bd = shuffle(a, c, 0, 1, 2, 3), shuffle(b, d, 0, 1, 2, 3)
        firsts, seconds = shuffle(ac, bd, 0, 4, 2, 6), shuffle(ac, bd, 1, 5, 3, 7)
        return Value(self._builder, firsts), Value(self._builder, seconds)

    @contextmanager
    def loop(self, stop: Value | int, start: Value | None = None, step: int = 1) -> Iterator[Value]:
        """Count as `range(start, stop, step)` does."""
        builder, before = self._builder, self._builder.block
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        counter = builder.phi(INT)
        counter.add_incoming(INT(0) if start is None else start.raw, before)
        end = stop.raw if isinstance(stop, Value) else INT(stop)
        builder.cbranch(builder.icmp_signed("<", counter, end), body, after)
        builder.position_at_end(body)
        yield Value(builder, counter)
        counter.add_incoming(builder.add(counter, INT(step)), builder.block)
        builder.branch(test)
        builder.position_at_end(after)

    def finish(self) -> None:
        self._builder.ret_void()


class CompiledFunction:
    """It takes arguments with the names and types of `examples`. Other threads run beside it."""

    def __init__(self, write: Callable[[Code], None], examples: Arguments) -> None:
        self._names = list(examples)
        kinds = [
            INT if isinstance(each, int) else ELEMENTS[each.dtype].as_pointer()
            for each in examples.values()
        ]
        module = ir.Module()
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), "run")
        write(code := Code(function, self._names))
        code.finish()
        with _compiling:
            address = _compile(str(module)).get_function_address("run")
        c_kinds = [ctypes.c_int64 if each == INT else ctypes.c_void_p for each in kinds]
        self._run = ctypes.CFUNCTYPE(None, *c_kinds)(address)

    def __call__(self, arguments: Arguments) -> None:
        in_order = (arguments[name] for name in self._names)
        self._run(*(each if isinstance(each, int) else each.ctypes.data for each in in_order))


@cache
def _compile(text: str) -> Any:
    """Return the engine that holds the code. The cache keeps it for as long as the process lives.

    Raise OSError if the system does not let a process run code that it has made.
    """
    llvm.check_jit_execution()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # A context of its own, since Numba may be using the global one on another thread.
    module = llvm.parse_assembly(text, llvm.create_context())
    module.verify()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system.
        features = ""
    machine = target.create_target_machine(features=features, jit=True)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine
