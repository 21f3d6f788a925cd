"""TMRC-SSD (section 3.4, Figure 8). Shapes in comments are the paper's, at 300x300."""

import torch
from torch import Tensor, nn

from coalray.config.settings import NetworkSettings
from coalray.detector.anchors import PER_CELL, decode, default_boxes
from coalray.detector.backbones import build_backbone, conv_bn_relu
from coalray.detector.modules import AFM, CLFF, MDCS, ResidualBlock
from coalray.training.pretrained import Weights

_FUSED_MAPS = 4
_BACKGROUND_PRIOR = 5.0
"""Nearly every anchor is background. Saying so from the start spares a few hundred steps."""


class Extras(nn.Module):
    """conv7 to conv11, each with an MDCS: 19, 10, 5, 3 and 1 across."""

    def __init__(self, backbone_widths: list[int], settings: NetworkSettings) -> None:
        super().__init__()
        w7, w8, w9, w10, w11 = settings.extra_widths
        # A pretrained backbone has a stride-32 map of its own, too good to throw away.
        self.deep = len(backbone_widths) > 3
        entries = [
            conv_bn_relu(backbone_widths[2], w7),
            conv_bn_relu(backbone_widths[3], w8) if self.deep else _reduction(w7, w8),
            _reduction(w8, w9),
            _reduction(w9, w10),
            nn.Sequential(nn.AdaptiveAvgPool2d(1), conv_bn_relu(w10, w11)),
        ]
        self.convs = nn.ModuleList(
            nn.Sequential(entry, MDCS(width) if settings.mdcs else nn.Identity())
            for entry, width in zip(entries, settings.extra_widths, strict=True)
        )

    def forward(self, stages: list[Tensor]) -> list[Tensor]:
        maps = [self.convs[0](stages[2])]
        maps.append(self.convs[1](stages[3] if self.deep else maps[0]))
        for index in range(2, len(self.convs)):
            maps.append(self.convs[index](maps[-1]))
        return maps


def _reduction(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        conv_bn_relu(inputs, outputs // 2), conv_bn_relu(outputs // 2, outputs, 3, stride=2)
    )


class Head(nn.Module):
    """A residual block, then each anchor's four offsets and its logits, background first."""

    def __init__(self, channels: int, anchors: int, classes: int) -> None:
        super().__init__()
        self.values = 4 + 1 + classes
        self.residual = ResidualBlock(channels)
        self.predict = nn.Conv2d(channels, anchors * self.values, 3, padding=1)
        nn.init.normal_(self.predict.weight, std=0.01)
        bias = torch.zeros(anchors, self.values)
        bias[:, 4] = _BACKGROUND_PRIOR
        self.predict.bias = nn.Parameter(bias.flatten())

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.predict(self.residual(x))
        return outputs.permute(0, 2, 3, 1).reshape(x.shape[0], -1, self.values)


class TMRCSSD(nn.Module):
    anchors: Tensor
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        settings: NetworkSettings,
        classes: int,
        size: tuple[int, int],
        backbone_weights: Weights | None = None,
    ) -> None:
        """size: the input's width and height."""
        super().__init__()
        self.size = size
        self.backbone = build_backbone(settings, backbone_weights)
        self.extras = Extras(self.backbone.widths, settings)
        widths = [*self.backbone.widths[:2], *settings.extra_widths]
        fused = _FUSED_MAPS if settings.clff else 0
        self.clff = nn.ModuleList(
            CLFF(widths[index : index + 3], settings.fusion_width) for index in range(fused)
        )
        self.afm = nn.ModuleList(
            AFM(settings.fusion_width) for _ in range(fused - 1 if settings.afm else 0)
        )
        head_widths = [settings.fusion_width] * fused + widths[1 + fused :]
        self.heads = nn.ModuleList(
            Head(width, anchors, classes)
            for width, anchors in zip(head_widths, PER_CELL, strict=True)
        )
        self.register_buffer("anchors", default_boxes(*size, settings.anchor_scales))
        self.register_buffer("mean", 255 * torch.tensor(self.backbone.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(self.backbone.std).view(3, 1, 1))

    def pyramid(self, images: Tensor) -> list[Tensor]:
        """The six maps that the heads read: 38, 19, 10, 5, 3 and 1 across."""
        stages = self.backbone((images - self.mean) / self.std)
        maps = [*stages[:2], *self.extras(stages)]  # 75, 38, 19, 10, 5, 3, 1
        fused = [clff(*maps[index : index + 3]) for index, clff in enumerate(self.clff)]
        for index in reversed(range(len(self.afm))):
            fused[index] = self.afm[index](fused[index], fused[index + 1])
        return fused + maps[1 + len(fused) :]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 3, H, W) from 0 to 255, to offsets (B, 8732, 4) and logits (B, 8732, 1 + classes)."""
        maps = self.pyramid(images)
        outputs = torch.cat([head(x) for head, x in zip(self.heads, maps, strict=True)], dim=1)
        return outputs[..., :4].float(), outputs[..., 4:].float()

    def detect(self, photos: Tensor) -> tuple[Tensor, Tensor]:
        """(B, H, W, 3) bytes to boxes, as shares of the photo, and each class's probability."""
        offsets, logits = self(photos.permute(0, 3, 1, 2).float())
        return decode(offsets, self.anchors), logits.softmax(dim=-1)[..., 1:]
