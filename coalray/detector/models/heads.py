"""The heads that predict boxes from feature maps: with SSD's anchors, or anchor-free."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from coalray.detector.anchors import decode
from coalray.detector.losses.gfl import gfl_loss
from coalray.detector.losses.multibox import multibox_loss
from coalray.detector.models.layers import ResidualBlock
from coalray.detector.outputs import DecodedOutputs, Losses, RawOutputs
from coalray.detector.points import BINS, decode_sides, grid_points
from coalray.detector.targets import Targets
from coalray.inference.postprocessing import Postprocessing

BACKGROUND_PRIOR = 5.0
"""Background starts this many logits ahead of the classes, which saves a few hundred steps."""
_DISTANCE_PRIOR = -0.35
"""Each distance bin starts this many logits from the last, for boxes about five strides wide."""

Block = Callable[[int], nn.Module]
"""Builds a module that keeps a map's number of channels, which it is given."""


class Heads(nn.Module, ABC):
    """For each feature map, a block and a prediction layer. TMRC-SSD's blocks are residual."""

    postprocessing: ClassVar[Postprocessing]

    def __init__(
        self,
        layers: Sequence[nn.Conv2d],
        box_values: int,
        class_values: int,
        block: Block = ResidualBlock,
    ) -> None:
        """Take layers that give, for each candidate, its box's values and then its classes'."""
        super().__init__()
        self.blocks = nn.ModuleList(block(layer.in_channels) for layer in layers)
        self.layers = nn.ModuleList(layers)
        self._value_counts = [box_values, class_values]

    def forward(self, maps: Sequence[Tensor]) -> RawOutputs:
        """Predict the candidates in float32, ordered by map, row, column and anchor."""
        features = [block(x) for block, x in zip(self.blocks, maps, strict=True)]
        predictions = [
            layer(x).permute(0, 2, 3, 1) for layer, x in zip(self.layers, features, strict=True)
        ]
        joined = torch.cat([x.flatten(1) for x in predictions], dim=1).float()
        candidates = joined.view(joined.shape[0], -1, sum(self._value_counts))
        box_logits, class_logits = candidates.split(self._value_counts, dim=2)
        return RawOutputs(box_logits, class_logits, features)

    def merge_classes(self, own: Tensor, other: Tensor, sources: Sequence[int | None]) -> Tensor:
        """Return a prediction layer's weight or bias from a head that has other classes."""
        return merge_class_rows(own, other, sources, groups=len(own) // sum(self._value_counts))

    @abstractmethod
    def decode(self, outputs: RawOutputs) -> DecodedOutputs: ...

    @abstractmethod
    def loss(self, outputs: RawOutputs, targets: Targets) -> Losses: ...


def merge_class_rows(
    own: Tensor, other: Tensor, sources: Sequence[int | None], groups: int
) -> Tensor:
    """Return a layer's weight or bias, from the same layer of a network that has other classes.

    The rows come in groups, such as one for each anchor. Each has those that all classes share, and
    then one for each class. A class with no source keeps its own row.
    """
    merged = own.clone(memory_format=torch.contiguous_format).unflatten(0, (groups, -1))
    theirs = other.unflatten(0, (groups, -1))
    common = merged.shape[1] - len(sources)
    merged[:, :common] = theirs[:, :common]
    for index, source in enumerate(sources):
        if source is not None:
            merged[:, common + index] = theirs[:, common + source]
    return merged.flatten(0, 1)


def prediction_layer(channels: int, kernel: int, bias: Tensor) -> nn.Conv2d:
    layer = nn.Conv2d(channels, len(bias), kernel, padding=kernel // 2)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias = nn.Parameter(bias.clone())
    return layer


class AnchorHeads(Heads):
    """SSD's heads on six maps. An anchor has four offsets, and logits with background first."""

    postprocessing = Postprocessing(box_voting=False)
    anchors: Tensor

    def __init__(
        self,
        widths: Sequence[int],
        class_count: int,
        anchors: Tensor,
        anchors_per_cell: Sequence[int],
        block: Block = ResidualBlock,
    ) -> None:
        class_bias = torch.zeros(1 + class_count)
        class_bias[0] = BACKGROUND_PRIOR
        bias = torch.cat([torch.zeros(4), class_bias])
        layers = [
            prediction_layer(width, kernel=3, bias=bias.tile(count))
            for width, count in zip(widths, anchors_per_cell, strict=True)
        ]
        super().__init__(layers, box_values=4, class_values=1 + class_count, block=block)
        self.register_buffer("anchors", anchors, persistent=False)

    def decode(self, outputs: RawOutputs) -> DecodedOutputs:
        return DecodedOutputs(
            boxes=decode(outputs.box_logits, self.anchors),
            scores=outputs.class_logits.softmax(dim=-1)[..., 1:],
        )

    def loss(self, outputs: RawOutputs, targets: Targets) -> Losses:
        return multibox_loss(outputs, self.anchors, targets)


class PointHeads(Heads):
    """Anchor-free heads on three maps. A cell has distances to four sides, and class logits."""

    postprocessing = Postprocessing(box_voting=True)
    points: Tensor
    size: Tensor

    def __init__(self, widths: Sequence[int], class_count: int, size: tuple[int, int]) -> None:
        box_bias = (_DISTANCE_PRIOR * torch.arange(BINS)).tile(4)
        class_bias = torch.full([class_count], -BACKGROUND_PRIOR)
        bias = torch.cat([box_bias, class_bias])
        layers = [prediction_layer(width, kernel=1, bias=bias) for width in widths]
        super().__init__(layers, box_values=4 * BINS, class_values=class_count)
        self.register_buffer("points", grid_points(*size), persistent=False)
        self.register_buffer("size", torch.tensor(size, dtype=torch.float32), persistent=False)

    def decode(self, outputs: RawOutputs) -> DecodedOutputs:
        side_logits = outputs.box_logits.reshape(outputs.box_logits.shape[0], -1, 4, BINS)
        return DecodedOutputs(
            boxes=decode_sides(side_logits, self.points) / self.size.repeat(2),
            scores=outputs.class_logits.sigmoid(),
        )

    def loss(self, outputs: RawOutputs, targets: Targets) -> Losses:
        return gfl_loss(outputs, self.points, targets, self.size)
