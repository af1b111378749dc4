"""Pass tensors to the CPU kernels and back."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clearsum_training.kernels.lanes import WIDTH

Singles = NDArray[np.float32]


def uses_numba(tensor: Tensor) -> bool:
    return not tensor.is_cuda


def to_lanes(tensor: Tensor) -> Singles:
    """View a tensor as a contiguous array whose last axis, the bags, fills whole vectors."""
    if spare := -tensor.shape[-1] % WIDTH:
        tensor = torch.nn.functional.pad(tensor, (0, spare))
    return tensor.detach().contiguous().numpy()


def from_lanes(array: Singles, bags: int) -> Tensor:
    return torch.from_numpy(array)[..., :bags]
