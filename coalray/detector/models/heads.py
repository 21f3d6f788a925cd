"""From the pyramid's maps to boxes: with SSD's anchors as published, or from points."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from coalray.detector.anchors import PER_CELL, decode, default_boxes
from coalray.detector.losses.multibox import multibox_loss
from coalray.detector.losses.task_aligned import BINS, aligned_loss, boxes_at
from coalray.detector.models.tmrc_ssd.modules import ResidualBlock
from coalray.detector.targets import Targets

_BACKGROUND_PRIOR = 5.0
"""Nearly every place is background. Saying so from the start spares a few hundred steps."""
_STRIDES = 8, 16, 32


class Heads(nn.Module, ABC):
    """A residual block before each prediction layer (section 3.3.3)."""

    def __init__(self, layers: Sequence[nn.Conv2d], places: int, classes: int) -> None:
        """places, classes: how many of a guess's values say where it is, and what."""
        super().__init__()
        self.blocks = nn.ModuleList(ResidualBlock(layer.in_channels) for layer in layers)
        self.layers = nn.ModuleList(layers)
        self._split = [places, classes]

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """(B, guesses, places) and (B, guesses, classes), by map, row, column and anchor."""
        outputs = [
            layer(block(x)).permute(0, 2, 3, 1)
            for block, layer, x in zip(self.blocks, self.layers, maps, strict=True)
        ]
        joined = torch.cat([x.flatten(1) for x in outputs], dim=1).float()
        where, what = joined.view(joined.shape[0], -1, sum(self._split)).split(self._split, dim=2)
        return where, what

    @abstractmethod
    def decode(self, where: Tensor, what: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes, as shares of the input, and each class's confidence."""

    @abstractmethod
    def loss(self, where: Tensor, what: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
        """Confidence and localisation."""


def _prediction(channels: int, kernel: int, bias: Tensor) -> nn.Conv2d:
    layer = nn.Conv2d(channels, len(bias), kernel, padding=kernel // 2)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias = nn.Parameter(bias)
    return layer


class AnchorHeads(Heads):
    """On six maps, each anchor's four offsets and its logits, background first."""

    anchors: Tensor

    def __init__(
        self, widths: Sequence[int], classes: int, size: tuple[int, int], scales: Sequence[float]
    ) -> None:
        bias = torch.tensor([0.0] * 4 + [_BACKGROUND_PRIOR] + [0.0] * classes)
        layers = [_prediction(w, 3, bias.tile(n)) for w, n in zip(widths, PER_CELL, strict=True)]
        super().__init__(layers, 4, 1 + classes)
        self.register_buffer("anchors", default_boxes(*size, scales), persistent=False)

    def decode(self, where: Tensor, what: Tensor) -> tuple[Tensor, Tensor]:
        return decode(where, self.anchors), what.softmax(dim=-1)[..., 1:]

    def loss(self, where: Tensor, what: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
        return multibox_loss(where, what, self.anchors, targets)


class PointHeads(Heads):
    """On three maps, each cell's distance to its box's four sides, and a logit for each class."""

    points: Tensor
    size: Tensor

    def __init__(self, widths: Sequence[int], classes: int, size: tuple[int, int]) -> None:
        near_first = (-0.35 * torch.arange(BINS)).tile(4)  # boxes start about five strides wide
        bias = torch.cat([near_first, torch.full([classes], -_BACKGROUND_PRIOR)])
        super().__init__([_prediction(w, 1, bias.clone()) for w in widths], 4 * BINS, classes)
        points = [
            ((column + 0.5) * stride, (row + 0.5) * stride, stride)
            for stride in _STRIDES
            for row in range(math.ceil(size[1] / stride))
            for column in range(math.ceil(size[0] / stride))
        ]
        self.register_buffer("points", torch.tensor(points), persistent=False)
        self.register_buffer("size", torch.tensor(size, dtype=torch.float32), persistent=False)

    def decode(self, where: Tensor, what: Tensor) -> tuple[Tensor, Tensor]:
        sides = where.reshape(where.shape[0], -1, 4, BINS)
        return boxes_at(self.points, sides) / self.size.repeat(2), what.sigmoid()

    def loss(self, where: Tensor, what: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
        return aligned_loss(where, what, self.points, targets, self.size)
