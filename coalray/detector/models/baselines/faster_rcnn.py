"""Faster R-CNN (Ren et al., 2015), on ResNet-101 as in the appendix of He et al. (2016).

Shapes name B images, R regions and C classes.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import box_convert, roi_align

from coalray.config.detector import NetworkSettings
from coalray.detector.anchors import decode
from coalray.detector.losses.rcnn import offsets_of_class, proposal_loss, region_loss
from coalray.detector.models.backbones import TimmBackbone
from coalray.detector.models.base import Network, scaled_width
from coalray.detector.models.baselines.rpn import RPN, STRIDE, rank, take_boxes
from coalray.detector.models.heads import merge_class_rows
from coalray.detector.models.layers import conv_bn, crop_like
from coalray.detector.outputs import DecodedOutputs, Losses, RawOutputs
from coalray.detector.targets import BACKGROUND, Targets
from coalray.inference.postprocessing import Postprocessing
from coalray.training.timm_models import Weights

_PUBLISHED_BACKBONE = "resnet101"
_RPN_WIDTH, _FC_WIDTH = 512, 1024
_CONV5_CROP, _FC_CROP = 14, 7
_MAX_TRUE_FRACTION = 0.25
"""The true boxes join the proposals in training, as up to this fraction of the regions."""
_VALUES = 5
"""A region has four offsets and a logit, for the background and for each class."""
_BACKGROUND_PRIOR = 3.0
"""A region's background starts this many logits ahead of its classes."""


class FasterRCNN(Network):
    """An RPN proposes regions on one map at stride 16, and a head classifies a crop of each.

    On ResNet-101 it is as published: the map is conv4, and the head is conv5. On another backbone
    the last stage is added to the map, and the head is two fully connected layers.
    """

    chooses_candidates = True
    postprocessing = Postprocessing(nms_iou=0.3, box_voting=False)
    pixels: Tensor
    """The input's width and height, twice."""

    def __init__(
        self,
        settings: NetworkSettings,
        class_count: int,
        size: tuple[int, int],
        backbone_weights: Weights | None = None,
    ) -> None:
        super().__init__(settings, size, backbone_weights)
        self._proposals = settings.proposals
        inputs, rpn_width = self._widths_by_stride(), scaled_width(_RPN_WIDTH, settings)
        self.merge: _Merge | None = None
        if settings.backbone_model == _PUBLISHED_BACKBONE:
            head_width = cast(TimmBackbone, self.backbone).split_off_conv5()
            map_width, self._crop = inputs[16], _CONV5_CROP
            self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        else:
            map_width, self._crop = rpn_width, _FC_CROP
            head_width = scaled_width(_FC_WIDTH, settings)
            self.merge = _Merge(inputs[16], inputs[32], map_width)
            self.head = _fully_connected(map_width * _FC_CROP**2, head_width)
        self.rpn = RPN(map_width, rpn_width, size, settings.smallest_anchor)
        self.predictor = _predictor(head_width, class_count)
        self.register_buffer("pixels", torch.tensor(size).tile(2).float(), persistent=False)

    def losses(self, images: Tensor, targets: Targets) -> Losses:
        features = self._features(images)
        anchor_outputs = self.rpn(features)
        # Every other proposal stands in for the paper's random 128, and needs no random numbers.
        proposals = self.rpn.propose(anchor_outputs, self._proposals)[:, ::2]
        regions = _with_true_boxes(proposals, targets)
        region_outputs = self._classify(features, regions)
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 is too coarse for boxes.
            first = proposal_loss(anchor_outputs, self.rpn.anchors, targets)
            second = region_loss(region_outputs, box_convert(regions, "xyxy", "cxcywh"), targets)
        return Losses(
            first.confidence + second.confidence, first.localisation + second.localisation
        )

    def detect(self, images: Tensor) -> DecodedOutputs:
        """Give each region one box, which is that of its likeliest class."""
        features = self._features(images)
        regions = self.rpn.propose(self.rpn(features), self._proposals)
        outputs = self._classify(features, regions)
        scores = outputs.class_logits.softmax(dim=2)[..., 1:]
        offsets = offsets_of_class(outputs.box_logits, 1 + scores.argmax(dim=2))
        return DecodedOutputs(decode(offsets, box_convert(regions, "xyxy", "cxcywh")), scores)

    def start_from(self, weights: Weights, class_sources: Sequence[int | None]) -> None:
        merged = {
            name: merge_class_rows(own, weights[name], class_sources, groups=_VALUES)
            for name, own in self.predictor.state_dict(prefix="predictor.").items()
        }
        self.load_state_dict(weights | merged)

    def _features(self, images: Tensor) -> Tensor:
        maps = self._maps_by_stride(images)
        return self.merge(maps[16], maps[32]) if self.merge else maps[16]

    def _classify(self, features: Tensor, regions: Tensor) -> RawOutputs:
        """Predict offsets (B, R, 4, 1 + C) and logits (B, R, 1 + C) for regions (B, R, 4)."""
        image_indices = torch.ones_like(regions[..., :1]).cumsum(dim=0) - 1
        rois = torch.cat([image_indices, regions * self.pixels], dim=2).flatten(0, 1)
        crops = roi_align(
            features.float(), rois, self._crop, 1 / STRIDE, sampling_ratio=1, aligned=True
        )
        if not self.merge:
            crops = self.backbone.conv5(crops)
        values = self.predictor(self.head(crops)).float()
        values = values.view(regions.shape[0], regions.shape[1], _VALUES, -1)
        return RawOutputs(box_logits=values[:, :, :4], class_logits=values[:, :, 4])


class _Merge(nn.Module):
    """Adds a backbone's map at stride 32 to its map at stride 16, so that no stage goes unused."""

    def __init__(self, inputs: int, coarser_inputs: int, width: int) -> None:
        super().__init__()
        self.detail = conv_bn(inputs, width, 3)
        self.context = conv_bn(coarser_inputs, width)

    def forward(self, x: Tensor, coarser: Tensor) -> Tensor:
        upsampled = F.interpolate(self.context(coarser), scale_factor=2)
        return F.relu(self.detail(x) + crop_like(upsampled, x))


def _fully_connected(inputs: int, width: int) -> nn.Sequential:
    """Build two layers, each normalised so that it can take the other architectures' rate."""
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(inputs, width),
        nn.LayerNorm(width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.LayerNorm(width),
        nn.ReLU(),
    )


@torch.no_grad()
def _predictor(inputs: int, class_count: int) -> nn.Linear:
    layer = nn.Linear(inputs, _VALUES * (1 + class_count))
    offset_weights, class_weights = layer.weight.split([4 * (1 + class_count), 1 + class_count])
    offset_weights.normal_(std=0.001)
    class_weights.normal_(std=0.01)
    layer.bias.zero_().view(_VALUES, -1)[4, BACKGROUND] = _BACKGROUND_PRIOR
    return layer


def _with_true_boxes(proposals: Tensor, targets: Targets) -> Tensor:
    """Put objects' own boxes in place of the last proposals, so the head has some to learn from."""
    count = proposals.shape[1]
    is_object = targets.labels > BACKGROUND
    joins = is_object & (is_object.cumsum(dim=1) <= _MAX_TRUE_FRACTION * count)
    priorities = F.pad(torch.where(joins, 1, -1), (count, 0))
    return take_boxes(torch.cat([proposals, targets.boxes], dim=1), rank(priorities, count))
