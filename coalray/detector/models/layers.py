"""The small blocks that backbones, necks and heads are built from."""

from torch import Tensor, nn
from torch.nn import functional as F


def conv_bn(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def conv_bn_relu(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    return nn.Sequential(*conv_bn(inputs, outputs, kernel, stride, dilation), nn.ReLU(inplace=True))


def conv_bn_leaky(inputs: int, outputs: int, kernel: int = 1) -> nn.Sequential:
    """Build the layer that Darknet and YOLOv3 are made of."""
    return nn.Sequential(*conv_bn(inputs, outputs, kernel), nn.LeakyReLU(0.1, inplace=True))


def crop_like(upsampled: Tensor, x: Tensor) -> Tensor:
    """Cut a map to the size of `x`. Doubling overshoots an odd side: 10 cells give 20, not 19."""
    return upsampled[..., : x.shape[2], : x.shape[3]]


class ResidualBlock(nn.Module):
    """The bottleneck before each prediction layer (TMRC-SSD, section 3.3.3, Figure 7)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = max(1, channels // 2)
        self.body = nn.Sequential(
            conv_bn_relu(channels, half), conv_bn_relu(half, half, 3), conv_bn(half, channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.body(x))
