"""The multibox loss (section 3.5), batched over images and boxes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from coalray.detector.anchors import decode, encode
from coalray.detector.targets import BACKGROUND, IGNORED, Targets

_MATCH_IOU = 0.5
_NEGATIVES_PER_POSITIVE = 3


def match(anchors: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Each anchor's label and the index of its box, both (B, anchors).

    An anchor takes the box that it overlaps most, from an IoU of 0.5. Every box also takes its
    best anchor, however poor. Anchors that lie mostly in an ignored region take no side.
    """
    corners, boxes = decode(torch.zeros_like(anchors), anchors), targets.boxes[:, :, None]
    across, down = (
        torch.minimum(boxes[..., axis + 2], corners[:, axis + 2])
        - torch.maximum(boxes[..., axis], corners[:, axis])
        for axis in (0, 1)
    )
    shared = across.clamp(min=0) * down.clamp(min=0)  # (B, M, anchors)
    anchor_area, box_area = anchors[:, 2:].prod(-1), (boxes[..., 2:] - boxes[..., :2]).prod(-1)
    is_object = (targets.labels > BACKGROUND)[..., None]
    iou = shared / (anchor_area + box_area - shared) * is_object
    iou = iou.scatter_add(2, iou.argmax(dim=2, keepdim=True), is_object.to(iou.dtype))
    best, index = iou.max(dim=1)
    is_ignored = (targets.labels == IGNORED)[..., None]
    excused = (is_ignored & (shared > _MATCH_IOU * anchor_area)).any(dim=1)
    unmatched = torch.where(excused, IGNORED, BACKGROUND)
    return torch.where(best >= _MATCH_IOU, targets.labels.gather(1, index), unmatched), index


def multibox_loss(
    offsets: Tensor, logits: Tensor, anchors: Tensor, targets: Targets
) -> tuple[Tensor, Tensor]:
    """The two terms of Eq. 4, L_conf / N and L_loc / N."""
    labels, index = match(anchors, targets)
    positive = labels > BACKGROUND
    count = positive.sum().clamp(min=1)

    wanted = encode(targets.boxes.gather(1, index[..., None].expand(-1, -1, 4)), anchors)
    wanted = torch.where(positive[..., None], wanted, offsets.detach())
    localisation = F.smooth_l1_loss(offsets, wanted, reduction="sum")  # Eqs. 5 and 8

    errors = F.cross_entropy(logits.mT, labels.clamp(min=BACKGROUND), reduction="none")  # Eq. 10
    hardest = (errors * (labels == BACKGROUND)).sort(dim=1, descending=True).values
    # A photo of a clear belt has no positives, and must still teach what is not an object.
    quota = _NEGATIVES_PER_POSITIVE * positive.sum(dim=1, keepdim=True).clamp(min=1)
    mined = torch.arange(hardest.shape[1], device=hardest.device) < quota
    confidence = (errors * positive).sum() + (hardest * mined).sum()  # Eq. 9
    return confidence / count, localisation / count
