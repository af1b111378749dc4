"""Call a user's loss where it works."""

from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor

# Maps scores and targets to one loss for each row.
LossFunction = Callable[[Tensor, Tensor], Tensor]


class OwnLoss:
    """A loss may hold tensors, such as class weights, and then works only on their device, and
    perhaps only in their precision. Yet it is called from both the CPU and the fit's device.

    So the first call from each device finds a place where it works, nearest first. From then on
    its arguments are taken there, and its result is brought back.
    """

    def __init__(self, function: LossFunction) -> None:
        self.__name__ = getattr(function, "__name__", type(function).__name__)
        self._function = function
        self._places: dict[torch.device, tuple[torch.device, torch.dtype]] = {}

    def __call__(self, scores: Tensor, target: Tensor) -> Tensor:
        if scores.device in self._places:
            return self._call_at(*self._places[scores.device], scores, target)
        devices = [scores.device]
        if scores.is_cuda or torch.cuda.is_available():
            devices.append(torch.device("cpu" if scores.is_cuda else "cuda"))
        for place in product(devices, (torch.float64, torch.float32)):
            try:
                losses = self._call_at(*place, scores, target)
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, TypeError):
                continue
            self._places[scores.device] = place
            return losses
        return self._function(scores, target)  # It works nowhere, so let it say why.

    def _call_at(
        self, device: torch.device, precision: torch.dtype, scores: Tensor, target: Tensor
    ) -> Tensor:
        target = target.to(device, precision if target.is_floating_point() else None)
        losses = self._function(scores.to(device, precision), target)
        return losses.to(scores) if isinstance(losses, Tensor) else losses
