"""YOLOv3 (Redmon and Farhadi, 2018), and its small variant YOLOv3-tiny."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coalray.config.detector import NetworkSettings
from coalray.detector.anchors import Shape, tile_anchors
from coalray.detector.losses.yolo import decode_yolo, yolo_loss
from coalray.detector.models.base import OneStageNetwork, scaled_width
from coalray.detector.models.heads import BACKGROUND_PRIOR, Heads, prediction_layer
from coalray.detector.models.layers import conv_bn_leaky, crop_like
from coalray.detector.outputs import DecodedOutputs, Losses, RawOutputs
from coalray.detector.targets import Targets
from coalray.inference.postprocessing import Postprocessing
from coalray.training.timm_models import Weights


class _Scale(NamedTuple):
    """One of the scales at which YOLOv3 predicts (section 2.3)."""

    stride: int
    width: int
    """The channels of its 1x1 layers. Its 3x3 layers have twice as many."""
    trunk: tuple[int, ...]
    """The kernels of the layers whose output the next finer scale reads too."""
    anchors: tuple[Shape, ...]
    """Their sizes are in pixels, as clustered on COCO."""


class YOLOv3(OneStageNetwork):
    """Predicts at three scales. Each finer one joins the backbone's map to the coarser trunk's."""

    scales: ClassVar[Sequence[_Scale]] = (
        _Scale(32, 512, trunk=(1, 3, 1, 3, 1), anchors=((116, 90), (156, 198), (373, 326))),
        _Scale(16, 256, trunk=(1, 3, 1, 3, 1), anchors=((30, 61), (62, 45), (59, 119))),
        _Scale(8, 128, trunk=(1, 3, 1, 3, 1), anchors=((10, 13), (16, 30), (33, 23))),
    )

    def __init__(
        self,
        settings: NetworkSettings,
        class_count: int,
        size: tuple[int, int],
        backbone_weights: Weights | None = None,
    ) -> None:
        super().__init__(settings, size, backbone_weights)
        self.routes, self.trunks, self.branches = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        head_widths, channels = [], 0
        for index, scale in enumerate(self.scales):
            width = scaled_width(scale.width, settings)
            if index > 0:
                self.routes.append(conv_bn_leaky(channels, width))
                channels = width
            channels += self._widths_by_stride()[scale.stride]
            trunk = nn.Sequential()
            for kernel in scale.trunk:
                outputs = width if kernel == 1 else 2 * width
                trunk.append(conv_bn_leaky(channels, outputs, kernel))
                channels = outputs
            self.trunks.append(trunk)
            self.branches.append(conv_bn_leaky(channels, 2 * width, 3))
            head_widths.append(2 * width)
        self.heads = _YOLOHeads(head_widths, class_count, size, self.scales)

    def pyramid(self, images: Tensor) -> list[Tensor]:
        stages = self._maps_by_stride(images)
        trunks: list[Tensor] = []
        for index, scale in enumerate(self.scales):
            x = stages[scale.stride]
            if index > 0:
                upsampled = F.interpolate(self.routes[index - 1](trunks[-1]), scale_factor=2)
                x = torch.cat([crop_like(upsampled, x), x], dim=1)
            trunks.append(self.trunks[index](x))
        return [branch(x) for branch, x in zip(self.branches, trunks, strict=True)]


class YOLOv3Tiny(YOLOv3):
    """Predicts at two scales, with one layer of trunk between them."""

    scales = (
        _Scale(32, 256, trunk=(1,), anchors=((81, 82), (135, 169), (344, 319))),
        _Scale(16, 128, trunk=(), anchors=((10, 14), (23, 27), (37, 58))),
    )


class _YOLOHeads(Heads):
    """An anchor has four values for its box, its objectness, and a logit for each class."""

    postprocessing = Postprocessing(box_voting=False)
    anchors: Tensor
    cells: Tensor

    def __init__(
        self,
        widths: Sequence[int],
        class_count: int,
        size: tuple[int, int],
        scales: Sequence[_Scale],
    ) -> None:
        class_bias = torch.full([class_count], -math.log(class_count))
        bias = torch.cat([torch.zeros(4), torch.tensor([-BACKGROUND_PRIOR]), class_bias])
        layers, anchors, cells = [], [], []
        for width, scale in zip(widths, scales, strict=True):
            layers.append(prediction_layer(width, kernel=1, bias=bias.tile(len(scale.anchors))))
            anchors.append(tile_anchors(size, scale.stride, scale.anchors))
            cells.append((scale.stride / torch.tensor(size)).expand(len(anchors[-1]), 2))
        super().__init__(layers, box_values=4, class_values=1 + class_count, block=nn.Identity)
        self.register_buffer("anchors", torch.cat(anchors), persistent=False)
        self.register_buffer("cells", torch.cat(cells), persistent=False)

    def decode(self, outputs: RawOutputs) -> DecodedOutputs:
        probabilities = outputs.class_logits.sigmoid()
        return DecodedOutputs(
            boxes=decode_yolo(outputs.box_logits, self.anchors, self.cells),
            scores=probabilities[..., :1] * probabilities[..., 1:],
        )

    def loss(self, outputs: RawOutputs, targets: Targets) -> Losses:
        return yolo_loss(outputs, self.anchors, self.cells, targets)
