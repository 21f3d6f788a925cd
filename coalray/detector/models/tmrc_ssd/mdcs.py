"""MDCS, the multi-branch dilated convolution structure (section 3.2, Figure 4)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coalray.detector.models.layers import conv_bn, conv_bn_relu

_DILATIONS = (1, 2, 3, 5)


class MDCS(nn.Module):
    """Widens the receptive field of a map (B, C, H, W), and keeps its shape.

    Four branches of C/4 channels, each with its own dilation, are joined and added to the input.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(_branch(channels, dilation) for dilation in _DILATIONS)
        self.merge = conv_bn(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        joined = torch.cat([branch(x) for branch in self.branches], dim=1)
        return F.relu(x + self.merge(joined))


def _branch(channels: int, dilation: int) -> nn.Sequential:
    quarter = channels // 4
    layers = [conv_bn_relu(channels, quarter)]
    if dilation > 1:
        layers.append(conv_bn_relu(quarter, quarter, 3))
    layers.append(conv_bn_relu(quarter, quarter, 3, dilation=dilation))
    return nn.Sequential(*layers)
