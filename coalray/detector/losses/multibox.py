"""SSD's multibox loss with hard negative mining (Liu et al., 2016).

Equation numbers are those of the TMRC-SSD paper's section 3.5. Shapes name B images, M rows of
targets and N anchors.
"""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_area, box_convert

from coalray.detector.anchors import encode
from coalray.detector.boxes import overlap
from coalray.detector.outputs import Losses, RawOutputs
from coalray.detector.targets import BACKGROUND, IGNORED, Targets

_MATCH_IOU = 0.5
_IGNORED_FRACTION = 0.5
"""An unmatched anchor is ignored if more than this fraction of it lies in an ignored region."""
_NEGATIVES_PER_POSITIVE = 3


def multibox_loss(outputs: RawOutputs, anchors: Tensor, targets: Targets) -> Losses:
    """Compute the two terms of Eq. 4, each divided by the number of positive anchors."""
    labels, box_indices = match_anchors(anchors, targets)
    positive = labels > BACKGROUND
    positive_count = positive.sum().clamp(min=1)

    # An anchor without an object gets its own prediction as its target, which costs nothing.
    offsets = outputs.box_logits
    matched_boxes = targets.boxes.gather(1, box_indices[..., None].expand(-1, -1, 4))
    target_offsets = encode(matched_boxes, anchors)
    target_offsets = torch.where(positive[..., None], target_offsets, offsets.detach())
    localisation = F.smooth_l1_loss(offsets, target_offsets, reduction="sum")  # Eqs. 5 and 8

    target_classes = labels.clamp(min=BACKGROUND)
    errors = F.cross_entropy(outputs.class_logits.mT, target_classes, reduction="none")  # Eq. 10
    negative_loss = _hard_negative_mining(errors, labels)
    confidence = (errors * positive).sum() + negative_loss  # Eq. 9
    return Losses(confidence / positive_count, localisation / positive_count)


def match_anchors(anchors: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Return each anchor's label and the index of its box, both (B, N).

    An anchor takes the box that it overlaps most, if their IoU is at least 0.5. Every box also
    takes its best anchor, however little they overlap.
    """
    boxes = targets.boxes[:, :, None]
    intersection = overlap(boxes, box_convert(anchors, "cxcywh", "xyxy")).intersection  # (B, M, N)
    # Anchors of one shape often tie for a box. Areas taken from their corners, as `box_iou` takes
    # them, would break those ties by rounding errors.
    anchor_areas = anchors[:, 2] * anchors[:, 3]
    is_object = (targets.labels > BACKGROUND)[..., None]
    iou = intersection / (anchor_areas + box_area(boxes) - intersection) * is_object

    # Adding 1 to the IoU of a box's best anchor lifts it over the threshold and over other boxes.
    best_anchors = iou.argmax(dim=2, keepdim=True)
    iou = iou.scatter_add(2, best_anchors, is_object.to(iou.dtype))
    best_iou, box_indices = iou.max(dim=1)

    is_ignored = (targets.labels == IGNORED)[..., None]
    ignore_mask = (is_ignored & (intersection > _IGNORED_FRACTION * anchor_areas)).any(dim=1)
    unmatched_labels = torch.where(ignore_mask, IGNORED, BACKGROUND)
    matched_labels = targets.labels.gather(1, box_indices)
    return torch.where(best_iou >= _MATCH_IOU, matched_labels, unmatched_labels), box_indices


def _hard_negative_mining(errors: Tensor, labels: Tensor) -> Tensor:
    """Sum the largest errors on background anchors: in each image, three for each positive."""
    descending = (errors * (labels == BACKGROUND)).sort(dim=1, descending=True).values
    # A photo of a clear belt has no positives, and must still teach what is not an object.
    positives = (labels > BACKGROUND).sum(dim=1, keepdim=True).clamp(min=1)
    ranks = torch.arange(descending.shape[1], device=descending.device)
    is_hard = ranks < _NEGATIVES_PER_POSITIVE * positives
    return (descending * is_hard).sum()
