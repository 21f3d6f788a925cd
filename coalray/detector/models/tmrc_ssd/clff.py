"""CLFF, cross-layer feature fusion (section 3.3.1, Figure 5)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coalray.detector.models.layers import conv_bn_relu


class CLFF(nn.Module):
    """Fuses three neighbouring maps into one of the middle map's height and width.

    The paper resizes the maps, passes each through a 3x3, and sums them. That equals one 3x3 over
    their concatenation.
    """

    def __init__(self, inputs: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.fuse = conv_bn_relu(sum(inputs), outputs, 3)

    def forward(self, finer: Tensor, middle: Tensor, coarser: Tensor) -> Tensor:
        downsampled = F.max_pool2d(finer, 2, ceil_mode=True)
        upsampled = F.interpolate(coarser, size=middle.shape[2:], mode="nearest")
        return self.fuse(torch.cat([downsampled, middle, upsampled], dim=1))
