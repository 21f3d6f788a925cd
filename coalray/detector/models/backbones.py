"""What TMRC-SSD sees with: the paper's M-DenseNet (section 3.1), or a pretrained timm model.

Both give maps at strides 4, 8 and 16. A timm model adds one at stride 32.
"""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coalray.config.settings import NetworkSettings
from coalray.training.pretrained import Weights, feature_network

_STRIDES = 4, 8, 16, 32
_SMALL_MAP = 100


def conv_bn_relu(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    return nn.Sequential(*conv_bn(inputs, outputs, kernel, stride, dilation), nn.ReLU(inplace=True))


def conv_bn(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def _halve() -> nn.MaxPool2d:
    return nn.MaxPool2d(2, ceil_mode=True)


class Stem(nn.Module):
    """A strided 3x3, a convolution branch beside a max-pool, concatenation, 1x1: 300 to 75."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.entry = conv_bn_relu(3, width, 3, stride=2)
        self.branch = nn.Sequential(
            conv_bn_relu(width, width // 2), conv_bn_relu(width // 2, width, 3, stride=2)
        )
        self.pool = _halve()
        self.merge = conv_bn_relu(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.entry(x)
        return self.merge(torch.cat([self.branch(x), self.pool(x)], dim=1))


class DenseLayer(nn.Module):
    """A 1x1 bottleneck and a 3x3, whose k maps join all that came before."""

    def __init__(self, inputs: int, growth: int) -> None:
        super().__init__()
        self.grow = nn.Sequential(
            conv_bn_relu(inputs, 4 * growth), conv_bn_relu(4 * growth, growth, 3)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.grow(x)], dim=1)


class Backbone(nn.Module):
    widths: list[int]
    """The channels of each map that `forward` gives."""
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


class MDenseNet(Backbone):
    """Table 1. A stage is a dense block and a 1x1 transition with no compression (theta = 1)."""

    def __init__(self, growth: int, layers: tuple[int, int, int, int]) -> None:
        super().__init__()
        width, widths = 2 * growth, []
        self.stem = Stem(width)
        self.stages = nn.ModuleList()
        for count in layers:
            block = [DenseLayer(width + index * growth, growth) for index in range(count)]
            width += count * growth
            self.stages.append(nn.Sequential(*block, conv_bn_relu(width, width)))
            widths.append(width)
        self.pool = _halve()
        self.widths = [widths[0], widths[1], widths[3]]

    def forward(self, x: Tensor) -> list[Tensor]:
        stage1 = self.stages[0](self.stem(x))  # (B, 256, 75, 75)
        stage2 = self.stages[1](self.pool(stage1))  # (B, 512, 38, 38)
        stage3 = self.stages[2](self.pool(stage2))  # (B, 768, 19, 19)
        return [stage1, stage2, self.stages[3](stage3)]  # (B, 1024, 19, 19)


class _WideDepthwise(nn.Conv2d):
    """On a CPU, its gradient takes six times as long in bfloat16, and most of a step."""

    @staticmethod
    def suits(module: nn.Module) -> bool:
        if type(module) is not nn.Conv2d or module.groups == 1 or not module.weight.requires_grad:
            return False
        return module.kernel_size[0] > 3 or module.stride[0] > 1

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):
            return super().forward(x)
        wide, weight = x.float(), self.weight
        if x.shape[2] * x.shape[3] <= _SMALL_MAP:  # where channels-last is five times slower too
            wide, weight = wide.contiguous(), weight.flatten().view(weight.shape)
        with torch.autocast("cpu", enabled=False):
            filtered = self._conv_forward(wide, weight, self.bias)
        return filtered.to(x.dtype).contiguous(memory_format=torch.channels_last)


class TimmBackbone(Backbone):
    def __init__(self, name: str, weights: Weights | None) -> None:
        super().__init__()
        self.features = feature_network(name, weights, _STRIDES)
        info, config = self.features.feature_info, self.features.pretrained_cfg
        self.widths, self.mean, self.std = info.channels(), config["mean"], config["std"]
        # The layers up to stride 4 see edges and colours, the same in any photo, and cost a third
        # of a step. They keep their pretrained weights and statistics.
        last = info.module_name()[0].replace(".", "_") + "_"
        modules = [(f"{path.replace('.', '_')}_", m) for path, m in self.features.named_modules()]
        end = max((n for n, (path, _) in enumerate(modules) if path.startswith(last)), default=0)
        self._frozen = [module for _, module in modules[1 : end + 1]]
        for module in self._frozen:
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)
        for module in filter(_WideDepthwise.suits, self.features.modules()):
            module.__class__ = _WideDepthwise
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:
            module.training = False
        return self

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = []
        for stride, found in zip(_STRIDES, self.features(x), strict=True):
            # Some networks round an odd side down, where the neck rounds it up.
            down, across = (-(-int(x.shape[n]) // stride) - int(found.shape[n]) for n in (2, 3))
            maps.append(
                F.pad(found, (0, across, 0, down), "replicate") if across or down else found
            )
        return maps


def build_backbone(settings: NetworkSettings, weights: Weights | None) -> Backbone:
    if settings.pretrained:
        return TimmBackbone(settings.backbone, weights)
    return MDenseNet(settings.growth, settings.dense_layers)
