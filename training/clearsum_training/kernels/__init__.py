"""The operations that training spends its time in, each for the CPU and for CUDA.

All tables of a model lie end to end in one float32 tensor of shape [cells, outputs, bags].
The CPU's kernels for tables and trees work on eight bags at a time, as one vector. Each output
element is summed by one thread in a fixed order, so results do not depend on scheduling.
"""
