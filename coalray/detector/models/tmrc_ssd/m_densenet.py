"""M-DenseNet, TMRC-SSD's backbone (section 3.1). Shapes are the paper's, for a 300x300 input."""

import torch
from torch import Tensor, nn

from coalray.detector.models.backbones import Backbone
from coalray.detector.models.layers import conv_bn_relu


class Stem(nn.Module):
    """A strided 3x3, then convolutions beside a max-pool, joined by a 1x1. It takes 300 to 75."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.entry = conv_bn_relu(3, width, 3, stride=2)
        self.branch = nn.Sequential(
            conv_bn_relu(width, width // 2), conv_bn_relu(width // 2, width, 3, stride=2)
        )
        self.pool = nn.MaxPool2d(2, ceil_mode=True)
        self.merge = conv_bn_relu(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.entry(x)
        return self.merge(torch.cat([self.branch(x), self.pool(x)], dim=1))


class DenseLayer(nn.Module):
    """A 1x1 bottleneck and a 3x3, whose `growth` channels are appended to the input's."""

    def __init__(self, inputs: int, growth: int) -> None:
        super().__init__()
        self.grow = nn.Sequential(
            conv_bn_relu(inputs, 4 * growth), conv_bn_relu(4 * growth, growth, 3)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.grow(x)], dim=1)


class MDenseNet(Backbone):
    """The network of Table 1. A stage is a dense block and a 1x1 transition with theta = 1."""

    def __init__(self, growth: int, layers: tuple[int, int, int, int]) -> None:
        super().__init__()
        width = 2 * growth
        self.stem = Stem(width)
        self.stages = nn.ModuleList()
        stage_widths = []
        for count in layers:
            block = [DenseLayer(width + index * growth, growth) for index in range(count)]
            width += count * growth
            self.stages.append(nn.Sequential(*block, conv_bn_relu(width, width)))
            stage_widths.append(width)
        self.pool = nn.MaxPool2d(2, ceil_mode=True)
        self.widths = [stage_widths[0], stage_widths[1], stage_widths[3]]

    def forward(self, x: Tensor) -> list[Tensor]:
        stage1 = self.stages[0](self.stem(x))  # (B, 256, 75, 75)
        stage2 = self.stages[1](self.pool(stage1))  # (B, 512, 38, 38)
        stage3 = self.stages[2](self.pool(stage2))  # (B, 768, 19, 19)
        stage4 = self.stages[3](stage3)  # (B, 1024, 19, 19)
        return [stage1, stage2, stage4]
