"""Layers that make any PyTorch model monotone in chosen inputs. docs/layers.md describes them."""

from clearsum_training.layers.calibration import Calibration
from clearsum_training.layers.lattice import HierarchicalLattice

__all__ = ["Calibration", "HierarchicalLattice"]
