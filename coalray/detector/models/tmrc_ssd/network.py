"""TMRC-SSD (section 3.4, Figure 8). Shapes in comments are the paper's, at 300x300."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from coalray.config.settings import NetworkSettings
from coalray.detector.models.backbones import build_backbone, conv_bn_relu
from coalray.detector.models.heads import AnchorHeads, Heads, PointHeads
from coalray.detector.models.tmrc_ssd.modules import AFM, CLFF, MDCS, ResidualBlock
from coalray.training.pretrained import Weights


class Extras(nn.Module):
    """conv7 to conv11, each with an MDCS: 19, 10, 5, 3 and 1 across. Points end at conv9."""

    def __init__(self, backbone_widths: list[int], settings: NetworkSettings) -> None:
        super().__init__()
        widths = settings.extra_widths
        # A pretrained backbone has a stride-32 map of its own, too good to throw away.
        self.deep = len(backbone_widths) > 3
        entries = [
            conv_bn_relu(backbone_widths[2], widths[0]),
            conv_bn_relu(backbone_widths[3], widths[1]) if self.deep else _reduction(*widths[:2]),
            _reduction(*widths[1:3]),
        ]
        if settings.head == "anchors":
            entries.append(_reduction(*widths[2:4]))
            entries.append(nn.Sequential(nn.AdaptiveAvgPool2d(1), conv_bn_relu(*widths[3:])))
        self.convs = nn.ModuleList(
            nn.Sequential(entry, MDCS(width) if settings.mdcs else nn.Identity())
            for entry, width in zip(entries, widths, strict=True)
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


@torch.no_grad()
def _start_near_identity(network: nn.Module) -> None:
    """So that the backbone's features reach the heads from the first step."""
    for module in network.modules():
        if isinstance(module, MDCS | ResidualBlock):
            *_, closing = (part for part in module.modules() if isinstance(part, nn.BatchNorm2d))
            closing.weight.fill_(0.1)
        elif isinstance(module, AFM):
            weight = module.deconv.weight
            weight.mul_(0.1).add_(0.2 * torch.eye(*weight.shape[:2])[..., None, None])


class TMRCSSD(nn.Module):
    heads: Heads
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
        fused = settings.fusion_widths if settings.clff else ()
        self.clff = nn.ModuleList(CLFF(widths[n : n + 3], width) for n, width in enumerate(fused))
        self.afm = nn.ModuleList(AFM(*pair) for pair in pairwise(fused if settings.afm else ()))
        read = [*fused, *widths[1 + len(fused) :]]
        if settings.head == "anchors":
            self.heads = AnchorHeads(read, classes, size, settings.anchor_scales)
        else:
            self.heads = PointHeads(read[:3], classes, size)
            _start_near_identity(self)
        self.register_buffer("mean", 255 * torch.tensor(self.backbone.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(self.backbone.std).view(3, 1, 1))

    def pyramid(self, images: Tensor) -> list[Tensor]:
        """The maps that the heads read: 38, 19, 10, 5, 3 and 1 across. Points read three."""
        stages = self.backbone((images - self.mean) / self.std)
        maps = [*stages[:2], *self.extras(stages)]  # 75, 38, 19, 10, 5, 3, 1
        fused = [clff(*maps[index : index + 3]) for index, clff in enumerate(self.clff)]
        for index in reversed(range(len(self.afm))):
            fused[index] = self.afm[index](fused[index], fused[index + 1])
        return (fused + maps[1 + len(fused) :])[: len(self.heads.blocks)]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 3, H, W) from 0 to 255, to offsets (B, 8732, 4) and logits (B, 8732, 1 + classes)."""
        return self.heads(self.pyramid(images))

    def detect(self, photos: Tensor) -> tuple[Tensor, Tensor]:
        """(B, H, W, 3) bytes to boxes, as shares of the input, and each class's confidence."""
        return self.heads.decode(*self(photos.permute(0, 3, 1, 2).float()))
