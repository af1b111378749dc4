"""The training core: from encoded rows to centred tables. It needs only torch, NumPy and Numba."""
