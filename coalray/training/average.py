"""A running average of weights, which is smoother than the weights themselves."""

import copy
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)


class WeightAverage(Generic[M]):
    """Its half-life is a share of the steps so far, so the random start never lingers."""

    def __init__(self, source: M, share: float) -> None:
        self.model = copy.deepcopy(source).eval().requires_grad_(False)
        self._share = share
        self._averaged, self._live = _floats(self.model), _floats(source)

    @torch.no_grad()
    def update(self, step: int) -> None:
        half_life = self._share * step
        kept = 0.5 ** (1 / half_life) if half_life else 0.0
        torch._foreach_lerp_(self._averaged, self._live, 1 - kept)


def _floats(model: nn.Module) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
