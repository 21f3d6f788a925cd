"""The exponential moving average (EMA) of a network's weights, which a training delivers."""

import copy
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

M = TypeVar("M", bound=nn.Module)


class EMA(Generic[M]):
    """An EMA whose half-life is a fraction of the steps taken so far.

    This is the ramp-up of StyleGAN2-ADA (Karras et al., 2020). The random initial weights are soon
    forgotten, however short the training. A fraction of 0 makes the average a plain copy.
    """

    def __init__(self, source: M, half_life_fraction: float) -> None:
        self.model = copy.deepcopy(source).eval().requires_grad_(False)
        self._half_life_fraction = half_life_fraction
        self._averaged, self._live = _float_tensors(self.model), _float_tensors(source)

    @torch.no_grad()
    def update(self, step: int) -> None:
        half_life = self._half_life_fraction * step
        decay = 0.5 ** (1 / half_life) if half_life else 0.0
        get_ema_multi_avg_fn(decay)(self._averaged, self._live, step)


def _float_tensors(model: nn.Module) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
