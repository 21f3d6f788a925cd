"""The modules that TMRC-SSD adds to SSD: MDCS, CLFF, AFM and the residual block."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coalray.detector.models.backbones import conv_bn, conv_bn_relu


class MDCS(nn.Module):
    """Multi-branch dilated convolution structure (section 3.2, Figure 4).

    Four branches of C/4 channels, with dilations 1, 2, 3 and 5, are joined and added to the input.
    """

    DILATIONS = (1, 2, 3, 5)

    def __init__(self, channels: int) -> None:
        super().__init__()
        quarter = channels // 4
        self.branches = nn.ModuleList(
            nn.Sequential(
                conv_bn_relu(channels, quarter),
                *([conv_bn_relu(quarter, quarter, 3)] if dilation > 1 else []),
                conv_bn_relu(quarter, quarter, 3, dilation=dilation),
            )
            for dilation in self.DILATIONS
        )
        self.merge = conv_bn(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.merge(torch.cat([branch(x) for branch in self.branches], dim=1)))


class CLFF(nn.Module):
    """Cross-layer feature fusion (section 3.3.1, Figure 5).

    Three neighbouring maps are brought to the middle one's size, pass a 3x3 each, and are summed.
    That is one 3x3 over the three together.
    """

    def __init__(self, inputs: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.fuse = conv_bn_relu(sum(inputs), outputs, 3)

    def forward(self, finer: Tensor, middle: Tensor, coarser: Tensor) -> Tensor:
        down = F.max_pool2d(finer, 2, ceil_mode=True)
        up = F.interpolate(coarser, size=middle.shape[2:], mode="nearest")
        return self.fuse(torch.cat([down, middle, up], dim=1))


class AFM(nn.Module):
    """Attention fusion module (section 3.3.2, Figure 6).

    The coarser CLFF map is deconvolved and added, and squeeze-excitation weighs the channels.
    """

    def __init__(self, channels: int, coarser_channels: int) -> None:
        super().__init__()
        self.deconv = nn.ConvTranspose2d(coarser_channels, channels, 2, stride=2, bias=False)
        self.norm = nn.BatchNorm2d(channels)
        squeezed = max(8, channels // 16)
        self.excite = nn.Sequential(
            nn.Conv2d(channels, squeezed, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(squeezed, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor, coarser: Tensor) -> Tensor:
        up = self.norm(self.deconv(coarser))[..., : x.shape[2], : x.shape[3]]  # 10 gives 20, for 19
        fused = F.relu(x + up)
        weights: Tensor = self.excite(fused.mean(dim=(2, 3), keepdim=True))
        return fused * weights


class ResidualBlock(nn.Module):
    """Stands before each prediction layer (section 3.3.3, Figure 7)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = max(1, channels // 2)
        self.body = nn.Sequential(
            conv_bn_relu(channels, half), conv_bn_relu(half, half, 3), conv_bn(half, channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.body(x))
