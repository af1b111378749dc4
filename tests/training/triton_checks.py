"""Run by test_triton.py in a process of its own: Triton picks its interpreter on import."""

import sys

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from clearsum.format.probes import probe_rows
from clearsum_training.engine.layout import Layout
from clearsum_training.kernels import table_read, table_read_triton
from core_support import index_of, random_formula


def compare():
    table_read_triton.ROWS_IN_A_PROGRAM = 128
    for seed, (rows, outputs, bags, joints) in enumerate(
        [(200, 1, 8, []), (1, 3, 3, []), (70, 9, 8, [(0, 1, 2)])]
    ):
        torch.manual_seed(seed)
        model = random_formula(np.random.default_rng(seed), features=3, pairs=2)
        layout = Layout(model.features, [*model.components, *joints])
        index = index_of(layout, probe_rows(model.features), "cpu").rows(slice(5, 5 + rows))
        tables, values = torch.randn(layout.cells, outputs, bags), torch.randn(rows, outputs, bags)
        for name, source in (("read", tables), ("add", values)):
            results = [
                getattr(table_read, f"{name}_with_{way}")(source, index)
                for way in ("triton", "torch")
            ]
            torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def compile_for_hopper():
    pointers = dict.fromkeys(["tables", "positions", "scores", "values"], "*fp32")
    pointers |= dict.fromkeys(["plans", "busiest"], "*i32")
    for axes, lanes in ((2, 64), (3, 16)):
        sizes = {"AXES": axes, "LANES": lanes, "ROWS": table_read_triton.ROWS}
        sizes |= {"SPAN": table_read_triton.ROWS_IN_A_PROGRAM, "BUSY": table_read_triton.TILE}
        for kernel in (table_read_triton.read_kernel, table_read_triton.add_kernel):
            constants = {name: sizes[name] for name in kernel.arg_names if name in sizes}
            signature = {
                name: "constexpr" if name in sizes else pointers.get(name, "i32")
                for name in kernel.arg_names
            }
            source = triton.compiler.ASTSource(kernel, signature, constants)
            assert "sm_90" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]


if __name__ == "__main__":
    {"compare": compare, "compile": compile_for_hopper}[sys.argv[1]]()
