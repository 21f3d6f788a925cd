"""Layers of mobile networks, rewritten so that a CPU trains them faster with the same results.

PyTorch's CPU library has quick kernels for only some depthwise gradients, and the rest would take
a quarter of a step. Here each is put together from the quick ones.
"""

from typing import Any

import torch
from timm.models.mobilenetv3 import SqueezeExcite  # type: ignore[attr-defined]
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

_MAX_QUICK_WIDTH = 3
"""The gradient of a depthwise kernel is quick up to this many columns."""


def speed_up_on_cpu(network: nn.Module) -> None:
    """Swap the layers' classes in place, which keeps their weights and their names."""
    for module in network.modules():
        if _Depthwise.can_replace(module):
            module.__class__ = _Depthwise
        elif type(module) is SqueezeExcite:
            module.__class__ = _SqueezeExcite


class _Depthwise(nn.Conv2d):
    @staticmethod
    def can_replace(module: nn.Module) -> bool:
        if type(module) is not nn.Conv2d or module.padding_mode != "zeros":
            return False
        kernel, stride = module.kernel_size[0], module.stride[0]
        is_depthwise = 1 < module.groups == module.in_channels == module.out_channels
        is_plain = (
            module.bias is None
            and kernel % 2 == 1
            and module.kernel_size == (kernel, kernel)
            and module.stride == (stride, stride)
            and module.padding == (kernel // 2, kernel // 2)
            and module.dilation == (1, 1)
        )
        return is_depthwise and is_plain and (kernel > _MAX_QUICK_WIDTH or stride > 1)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):
            return super().forward(x)
        weight = self.weight.to(x.dtype)
        output: Tensor = _DepthwiseConvolution.apply(x, weight, self.stride[0])
        return output


class _DepthwiseConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return F.conv2d(x, weight, None, stride, weight.shape[2] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight = ctx.saved_tensors
        gradient = gradient.to(x.dtype).contiguous(memory_format=torch.channels_last)
        return (
            _input_gradient(gradient, x, weight, ctx.stride),
            _weight_gradient(gradient, x, weight, ctx.stride),
            None,
        )


def _input_gradient(gradient: Tensor, x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Spread the gradient over the input's cells, and convolve it with the flipped kernel."""
    spread = gradient
    if stride > 1:
        spread = torch.zeros_like(x)
        spread[:, :, ::stride, ::stride] = gradient
    return F.conv2d(spread, weight.flip(2, 3), padding=weight.shape[2] // 2, groups=len(weight))


def _weight_gradient(gradient: Tensor, x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Take the kernel a few columns at a time, each against the input shifted to match."""
    channels, _, kernel, _ = weight.shape
    padding = kernel // 2
    padded, parts = F.pad(x, (padding, padding)), []
    for first in range(0, kernel, _MAX_QUICK_WIDTH):
        columns = min(_MAX_QUICK_WIDTH, kernel - first)
        shifted = padded[..., first : first + x.shape[3] + columns - 1]
        part = conv2d_weight(
            shifted, (channels, 1, kernel, columns), gradient, stride, (padding, 0), groups=channels
        )
        parts.append(part)
    return torch.cat(parts, dim=3)


class _SqueezeExcite(SqueezeExcite):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):
            output: Tensor = super().forward(x)
            return output
        # The gradient of `mean` is a new tensor in another layout, which is slow to add to.
        means = x.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3])
        gates: Tensor = self.gate(self.conv_expand(self.act1(self.conv_reduce(means))))
        return x * gates
