"""The whole of TMRC-SSD (section 3.4, Figure 8). Sizes are the paper's, for a 300x300 input."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from coalray.config.detector import NetworkSettings
from coalray.detector.anchors import ANCHORS_PER_CELL, default_boxes
from coalray.detector.losses.gfl import assign, gfl_loss
from coalray.detector.losses.masks import mask_loss, sample_masks
from coalray.detector.models.base import OneStageNetwork
from coalray.detector.models.blendmask import BlendMask
from coalray.detector.models.heads import AnchorHeads, PointHeads
from coalray.detector.models.layers import ResidualBlock, conv_bn_relu
from coalray.detector.models.tmrc_ssd.afm import AFM
from coalray.detector.models.tmrc_ssd.clff import CLFF
from coalray.detector.models.tmrc_ssd.mdcs import MDCS
from coalray.detector.outputs import (
    DecodedOutputs,
    DecodedOutputsWithMasks,
    Losses,
    LossesWithMask,
    RawOutputs,
)
from coalray.detector.points import STRIDES
from coalray.detector.targets import Targets
from coalray.inference.postprocessing import Postprocessing
from coalray.training.timm_models import Weights

_BRANCH_GAIN = 0.1
"""With the anchor-free heads, each added branch starts at this fraction of its usual size."""
_UPSAMPLING_GAIN = 0.2
"""An AFM's deconvolution then starts as nearest-neighbour upsampling times this, plus noise."""


class TMRCSSD(OneStageNetwork):
    """A backbone, extra layers with MDCS, a neck of CLFF and AFM, heads, and perhaps BlendMask."""

    masks: BlendMask | None

    def __init__(
        self,
        settings: NetworkSettings,
        class_count: int,
        size: tuple[int, int],
        backbone_weights: Weights | None = None,
    ) -> None:
        super().__init__(settings, size, backbone_weights)
        self.extras = Extras(self.backbone.widths, settings)

        widths = [*self.backbone.widths[:2], *settings.extra_widths]
        fused_widths = settings.fusion_widths if settings.clff else ()
        self.clff = nn.ModuleList(
            CLFF(widths[index : index + 3], width) for index, width in enumerate(fused_widths)
        )
        self.afm = nn.ModuleList()
        if settings.afm:
            self.afm.extend(AFM(finer, coarser) for finer, coarser in pairwise(fused_widths))

        head_widths = [*fused_widths, *widths[1 + len(fused_widths) :]]
        self.masks = None
        if settings.head == "anchors":
            anchors = default_boxes(*size, settings.anchor_scales)
            self.heads = AnchorHeads(head_widths, class_count, anchors, ANCHORS_PER_CELL)
        else:
            head_widths = head_widths[: len(STRIDES)]
            self.heads = PointHeads(head_widths, class_count, size)
            _initialise_near_identity(self)
            if settings.masks:
                self.masks = BlendMask(settings, self.backbone.widths[0], head_widths)

    @property
    def postprocessing(self) -> Postprocessing:
        if self.masks is None:
            return self.heads.postprocessing
        return self.heads.postprocessing.model_copy(update={"mask_size": self.masks.mask_size})

    def pyramid(self, images: Tensor) -> list[Tensor]:
        """Compute the maps that the heads read, 38, 19, 10, 5, 3 and 1 cells across.

        The anchor-free heads read only the first three.
        """
        return self._neck(self._stages(images))

    def _neck(self, stages: list[Tensor]) -> list[Tensor]:
        maps = [*stages[:2], *self.extras(stages)]  # 75, 38, 19, 10, 5, 3 and 1 cells across
        fused = [clff(*maps[index : index + 3]) for index, clff in enumerate(self.clff)]
        for index in reversed(range(len(self.afm))):
            fused[index] = self.afm[index](fused[index], fused[index + 1])
        # Each fused map stands in for the middle one of its three. No head reads the finest map.
        unfused = maps[1 + len(fused) :]
        return (fused + unfused)[: len(self.heads.blocks)]

    def _forward_with_bases(self, images: Tensor, masks: BlendMask) -> tuple[RawOutputs, Tensor]:
        stages = self._stages(images)
        pyramid = self._neck(stages)
        return self.heads(pyramid), masks.bottom(stages[0], pyramid[0])

    def losses(self, images: Tensor, targets: Targets) -> Losses | LossesWithMask:
        if self.masks is None:
            return super().losses(images, targets)
        return self._losses_with_mask(images, targets, self.masks)

    def _losses_with_mask(
        self, images: Tensor, targets: Targets, masks: BlendMask
    ) -> LossesWithMask:
        if targets.masks is None:
            raise ValueError("a network with a mask head needs targets with masks")
        outputs, bases = self._forward_with_bases(images, masks)
        heads = cast(PointHeads, self.heads)
        with torch.autocast(images.device.type, enabled=False):
            assignment = assign(outputs, heads.points, targets, heads.size)
            box_losses = gfl_loss(outputs, heads.points, targets, heads.size, assignment)
            samples = sample_masks(assignment, targets.boxes * heads.size.tile(2), targets.masks)
            attention = masks.top.at(outputs.features, samples.candidates)
            return LossesWithMask(*box_losses, mask=mask_loss(bases, attention, samples))

    def detect(self, images: Tensor) -> DecodedOutputs | DecodedOutputsWithMasks:
        if self.masks is None:
            return super().detect(images)
        outputs, bases = self._forward_with_bases(images, self.masks)
        attention = self.masks.top(outputs.features)
        return DecodedOutputsWithMasks(*self.heads.decode(outputs), bases, attention)

    def start_from(self, weights: Weights, class_sources: Sequence[int | None]) -> None:
        own_masks = _mask_head(self.state_dict())
        their_masks = _mask_head(weights)
        if _shapes(own_masks) != _shapes(their_masks):
            without_masks = {name: weights[name] for name in weights if name not in their_masks}
            weights = without_masks | own_masks
        super().start_from(weights, class_sources)

    def fuse_for_export(self) -> None:
        # The exporter folds BatchNorm into convolutions by itself, but not into deconvolutions.
        for module in self.afm:
            cast(AFM, module).fuse_batch_norm()


def _mask_head(weights: Weights) -> dict[str, Tensor]:
    return {name: weight for name, weight in weights.items() if name.startswith("masks.")}


def _shapes(weights: Weights) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in weights.items()}


class Extras(nn.Module):
    """SSD's extra layers conv7 to conv11, each followed by an MDCS.

    Their maps are 19, 10, 5, 3 and 1 cells across. With the anchor-free heads they end at conv9.
    """

    def __init__(self, backbone_widths: list[int], settings: NetworkSettings) -> None:
        super().__init__()
        widths = settings.extra_widths
        # A pretrained backbone has its own map at stride 32, which conv8 reads in place of conv7.
        self.has_stride_32 = len(backbone_widths) > 3
        layers = [conv_bn_relu(backbone_widths[2], widths[0])]
        if self.has_stride_32:
            layers.append(conv_bn_relu(backbone_widths[3], widths[1]))
        else:
            layers.append(_downsample(widths[0], widths[1]))
        layers.append(_downsample(widths[1], widths[2]))
        if settings.head == "anchors":
            layers.append(_downsample(widths[2], widths[3]))
            layers.append(
                nn.Sequential(nn.AdaptiveAvgPool2d(1), conv_bn_relu(widths[3], widths[4]))
            )
        self.convs = nn.ModuleList(
            nn.Sequential(layer, MDCS(width) if settings.mdcs else nn.Identity())
            for layer, width in zip(layers, widths, strict=True)
        )

    def forward(self, stages: list[Tensor]) -> list[Tensor]:
        conv7, conv8, *later_convs = self.convs
        maps = [conv7(stages[2])]
        maps.append(conv8(stages[3] if self.has_stride_32 else maps[0]))
        for conv in later_convs:
            maps.append(conv(maps[-1]))
        return maps


def _downsample(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        conv_bn_relu(inputs, outputs // 2), conv_bn_relu(outputs // 2, outputs, 3, stride=2)
    )


@torch.no_grad()
def _initialise_near_identity(network: nn.Module) -> None:
    """Damp the added branches, so that the backbone's features reach the heads from the start."""
    for module in network.modules():
        if isinstance(module, MDCS | ResidualBlock):
            norms = [part for part in module.modules() if isinstance(part, nn.BatchNorm2d)]
            norms[-1].weight.fill_(_BRANCH_GAIN)
        elif isinstance(module, AFM):
            weight = module.deconv.weight
            nearest_upsampling = torch.eye(*weight.shape[:2])[..., None, None]
            weight.mul_(_BRANCH_GAIN).add_(_UPSAMPLING_GAIN * nearest_upsampling)
