"""Fit sparse, hierarchical additive models in PyTorch, and export them to ONNX."""
